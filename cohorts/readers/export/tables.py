"""An export's tables read together: its sheets of results, its tables of patients, and its stays."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ....common.errors import DrawlessError
from ...cleaning import is_blank
from ...data_settings import DataSettings
from ...draws import DAY
from ..arrow import pc, runs
from ..databases.tables import each
from ..files import File, naming, source_files
from ..sheets import open_sheets
from . import patients, qualifiers
from .columns import ColumnMap, map_columns, require_mapped
from .missing_ids import require_patients_identified
from .names import NameMatcher
from .result_sheet import ResultSheet, read_result_sheet


def find(files: Sequence[File]) -> list[File]:
    """Choose the shallowest tables: a folder below them may hold anything, such as a run's decisions."""
    tables = [file for file in files if not file.name.endswith(".txt")] or files
    depth = min((len(file.path.parts) for file in tables), default=0)
    return [file for file in files if len(file.path.parts) == depth]


class Export(NamedTuple):
    """All that was read of an export."""

    sheets: list[ResultSheet]
    stays: pd.DataFrame
    stay_of: patients.StayOf
    stay: list[np.ndarray]
    """For each sheet, its rows' stays."""
    problems: list[np.ndarray]
    """For each sheet, its results' problems, as indices into `qualifiers.PROBLEMS`."""
    patient_tables: list[tuple[ColumnMap, pd.DataFrame]]
    """Each table of patients, with what was read of it."""
    unused_tables: list[str]
    """The labels of the files and sheets that hold neither results nor patients."""
    facts: pd.DataFrame
    """What the rows say of each stay's patient, as `collect_demographics` gives it."""
    respelled: set[str]
    """The patients' ids for which several spellings were joined."""


def read_export(
    files: Sequence[File], settings: DataSettings, *, keep_all: bool, several: bool = False
) -> Export:
    """Read an export's tables.

    Args:
        files: The export's files.
        settings: How to read them.
        keep_all: They are for advice, so unknown tests are kept too.
        several: Rows that may be of several people under one id are for the caller to judge.
    """
    names = NameMatcher(settings)
    found = _mapped_sheets(files, names, notes=len(files) > 1)
    results = [column_map for column_map in found if not column_map.missing_column()]
    others = [column_map for column_map in found if column_map.missing_column()]
    people = [column_map for column_map in others if column_map.is_patient_table]
    with ExitStack() as opened:
        if settings.patients:
            people = _mapped_sheets(source_files(settings.patients, opened), names, notes=False)[:1]
        with naming(settings.path or ""):
            require_mapped(names, [column_map.sheet.header for column_map in found + people])
        if not results:
            if not others:
                raise DrawlessError(f"{settings.path}: no table")
            nearest = max(others, key=lambda column_map: len(column_map.roles) + len(column_map.labs))
            raise DrawlessError(f"{nearest.sheet.label}: {nearest.missing_column()}")
        patient_tables = {table.sheet.label: patients.read_patients(table) for table in people}

    sheets = [read_result_sheet(table, names, settings.day_first, keep_all=keep_all) for table in results]
    if len({sheet.times.clock for sheet in sheets if len(sheet.rows)}) > 1:
        raise DrawlessError(f"{settings.path}: its tables mix hours, local times and times with a zone")
    dated = any(sheet.times.clock != "elapsed" for sheet in sheets if len(sheet.rows))
    rows = pa.concat_tables(sheet.rows.drop_columns("time") for sheet in sheets)
    # The results of a draw mostly follow one another, so its stay and its patient are found once.
    rows, run = runs(rows.append_column("at", pa.array(np.concatenate([s.times.seconds for s in sheets]))))
    rows, joined = patients.with_one_spelling(rows, settings.path)
    with naming(settings.path or ""):
        stays, stay_of = patients.find_stays(rows, rows["at"].to_numpy())
        stay = stay_of(rows, rows["at"].to_numpy())
        by_sheet = np.split(stay[run], np.cumsum([len(sheet.rows) for sheet in sheets])[:-1])
        # A cohort without ids is refused in any case.
        if names.columns.get("patient_id") != "" and (keep_all or all(sheet.has_ids for sheet in sheets)):
            require_patients_identified(sheets, by_sheet, names.measures)
        facts = patients.collect_demographics(
            stays, stay, rows, patient_tables, settings.day_first, dated=dated
        )
        stays = patients.with_demographics(stays, facts)
        if not several:
            patients.require_one_person_each(facts, stays, joined, dated=dated, across_stays=keep_all)
    unused = [table.sheet.label for table in others if table.sheet.label not in patient_tables]
    read = [(table, patient_tables[table.sheet.label]) for table in people]
    problems = _problems(sheets, by_sheet, dated=dated)
    return Export(sheets, stays, stay_of, by_sheet, problems, read, unused, facts, joined)


def _mapped_sheets(files: Sequence[File], names: NameMatcher, *, notes: bool) -> list[ColumnMap]:
    """Open each sheet and map its columns. With `notes`, an unreadable text file is taken for a note."""
    sheets = []
    for file in files:
        try:
            sheets += open_sheets(file, names.header_score)
        except DrawlessError:
            if not (notes and file.name.endswith(".txt")):
                raise
    return [map_columns(sheet, names) for sheet in sheets]


def _problems(sheets: list[ResultSheet], stays: list[np.ndarray], *, dated: bool) -> list[np.ndarray]:
    """Add to each sheet's problems the results that a row of any sheet corrects or withdraws."""
    problems = [sheet.results["problem"].to_numpy() for sheet in sheets]
    status = np.concatenate([sheet.results["status"].to_numpy() for sheet in sheets])
    if (status == qualifiers.Status.FINAL).all():
        return problems
    problem, rows = np.concatenate(problems), [sheet.results["row"].to_numpy() for sheet in sheets]
    stay = np.concatenate([of_row[row] for of_row, row in zip(stays, rows, strict=True)])
    seconds = np.concatenate([sheet.times.seconds[row] for sheet, row in zip(sheets, rows, strict=True)])
    # With dates alone, a correction may be of any of the day's results, so none gives way to it.
    if dated and not np.nansum(seconds % DAY):
        return problems
    moment = stay + 1j * np.nan_to_num(seconds)
    is_near = pd.Series(moment).isin(moment[status != qualifiers.Status.FINAL]).to_numpy()
    is_blood = np.isin(problem, [qualifiers.NONE, qualifiers.VOID])
    near = np.flatnonzero(is_near & is_blood & (stay >= 0) & ~np.isnan(seconds))
    results = pa.concat_tables(sheet.results.select(["test", "text", "status", "issued"]) for sheet in sheets)
    results = results.take(near)
    compared = results.to_pandas().assign(stay=stay[near], seconds=seconds[near])
    compared["test"] = pc.utf8_lower(results["test"].fill_null("")).to_pandas()
    problem[near[qualifiers.revised(compared)]] = qualifiers.REVISED
    return np.split(problem, np.cumsum(list(map(len, problems)))[:-1])


def require_times(sheet: ResultSheet, tolerated: float) -> None:
    """Refuse a sheet in which more than a share of the times are written but cannot be read."""
    lost = sheet.rows["time"].filter(np.isnan(sheet.times.seconds))
    unreadable = lost.filter(~each(lost, is_blank, bool))
    if len(unreadable) > tolerated * len(sheet.rows):
        written = str(unreadable[0])
        # Several words are a note in the column of times, which may name the patient.
        is_note = len(re.findall(r"[^\W\d]{3,}", written)) > 1
        which = "a time that is written in words" if is_note else f"the time {written[:40]!r}"
        raise DrawlessError(f"{sheet.label}: cannot read {which}; write it as 2024-02-01 06:30")
