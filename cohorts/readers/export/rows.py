"""The table of one patient or of a ward, row by row, for advice. Each patient's rows are judged alone."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ....common.errors import DrawlessError
from ... import demographics
from ...catalogue import SEXES
from ...cleaning import IMPLAUSIBLE, PROBLEMS, UNKNOWN_UNIT, CleanedValues, Cleaner
from ...cohort import RACES
from ...data_settings import DataSettings, Source, as_settings
from ...draws import HOUR
from ...identity import id_key
from ...measures import OTHER_BLOOD_TEST
from ...stay_times import origin_columns
from ..files import File, source_files
from ..sheets import text
from ..times import Clock
from . import qualifiers
from .inventory import unread_names
from .patients import require_one_person_each
from .reader import other_test_batches, row_span, stay_zone_leads
from .result_sheet import ResultSheet
from .tables import Export, find, read_export, require_times


class Rows(NamedTuple):
    """Every result in a table, usable or not."""

    table: pd.DataFrame
    """One row a result, in the source's order.

    | Column | Holds |
    |---|---|
    | `patient_id`, `stay_id`, `sex`, `race`, `age`, `utc_lead`, `row_hours` | as in `Cohort.stays` |
    | `time`, `test`, `text`, `unit` | as written, but for a decimal point in `text` |
    | `seconds` | the time on `clock`; NaN if it cannot be read |
    | `lab` | our name for the lab or vital sign; "" if the test is not recognised |
    | `value` | float32, in our unit; NaN if there is a problem |
    | `problem` | why the row cannot be used, such as "no value"; "" if it can |
    """
    clock: Clock
    unread: list[str]
    """The tests, columns and files that were not recognised."""
    patients: dict[str, str]
    """Every patient's id, in the source's order, and why their rows may be of several people, or ""."""
    other_tests: pd.DataFrame
    """The `patient_id` and `seconds` of the blood tests that are not recognised."""
    names_stays: bool
    """Whether the table has ids of stays. Without them, it was cut into stays at gaps of over a week."""
    skipped_lines: int
    """How many lines of a CSV file held a single cell, and were taken for notes."""


def read_rows(source: Source, upload: File | None = None) -> Rows:
    """Read every result in a table, usable or not.

    An empty cell of a wide table is no result, and neither is a row that another corrects.

    Args:
        source: A path, or the settings that name one.
        upload: The table itself, where the path only names it in messages.

    Raises:
        DrawlessError: If the table cannot be read, or seems to be one patient's but may be of several.
    """
    settings = as_settings(source)
    with ExitStack() as opened:
        files = [upload] if upload else find(source_files(settings.path or "", opened))
        export = read_export(files, settings, keep_all=True, several=True)
    owners = _owners(export)
    patients = dict.fromkeys(pd.Series(np.concatenate(owners)).dropna().unique(), "") | _mixed_up(export)
    if len(patients) <= 1:
        if mixed_up := next(iter(patients.values()), ""):
            raise DrawlessError(f"{settings.path}: {mixed_up}")
        for sheet in export.sheets:
            require_times(sheet, 0.5)

    table = pd.concat(map(_results, export.sheets, export.stay, owners, export.problems))
    table = table.loc[table["left_out"] != qualifiers.REVISED].reset_index(drop=True)
    table = _cleaned(table, settings)
    table.loc[table["stay"] < 0, "problem"] = "outside any stay"
    table.loc[table["seconds"].isna(), "problem"] = "no time"
    table.loc[table["problem"] != "", "value"] = np.nan

    clock, starts = export.sheets[0].times.clock, export.stays["start"].to_numpy(float)
    origins = origin_columns(starts, clock, stay_zone_leads(export), settings.time_zone, times_of_day=True)
    stays = export.stays.reindex(columns=["stay_id"]).assign(
        sex=demographics.sexes(export.stays["sex"]),
        race=demographics.races(export.stays["race"]),
        age=demographics.ages(export.stays["age"]),
        utc_lead=origins["utc_lead"],
    )
    unknown = {"sex": SEXES.index("unknown"), "race": RACES.index("unknown")}
    who = stays.reindex(table.pop("stay")).fillna(unknown).astype(dict.fromkeys(unknown, np.int8))
    table = who.reset_index(drop=True).join(table)
    names_stays = any(sheet.rows["stay_id"].null_count < len(sheet.rows) for sheet in export.sheets)
    skipped_lines = sum(sheet.column_map.sheet.skipped.total() for sheet in export.sheets)
    return Rows(
        table, clock, unread_names(export), patients, _other_tests(export), names_stays, skipped_lines
    )


def _owners(export: Export) -> list[np.ndarray]:
    """Name, for each sheet, its (rows,) patients, or None. A row outside any stay still has its own id."""
    patient_of_stay = np.array([*export.stays["patient_id"], None], object)
    spellings = {id_key(patient): patient for patient in patient_of_stay[:-1]}
    owners = []
    for sheet, stay in zip(export.sheets, export.stay, strict=True):
        owner, lost = patient_of_stay[stay], np.flatnonzero(stay < 0)
        written = text(sheet.rows["patient_id"]).take(lost).to_pylist()
        owner[lost] = [name and spellings.setdefault(id_key(name), name) for name in written]
        owners.append(owner)
    return owners


def _mixed_up(export: Export) -> dict[str, str]:
    """Say, by patient, why their rows may be of several people."""
    dated = export.sheets[0].times.clock != "elapsed"

    def refusal(facts: pd.DataFrame) -> str:
        try:
            require_one_person_each(facts, export.stays, export.respelled, dated=dated, across_stays=True)
        except DrawlessError as error:
            return str(error)
        return ""

    def search(facts: pd.DataFrame) -> dict[str, str]:
        """Halve the patients until each that is refused stands alone, since a test takes long."""
        if not (why := refusal(facts)):
            return {}
        patient, names = pd.factorize(export.stays["patient_id"].to_numpy()[facts["stay"]])
        if len(names) == 1:
            return {names[0]: why}
        is_in_first_half = patient < len(names) // 2
        return search(facts.loc[is_in_first_half]) | search(facts.loc[~is_in_first_half])

    return search(export.facts)


def _results(sheet: ResultSheet, stay: np.ndarray, owner: np.ndarray, problem: np.ndarray) -> pd.DataFrame:
    """List a sheet's results in its order, from its (rows,) stays and owners and (results,) problems."""
    row_hours = np.zeros(len(owner), np.int8)
    for rows in pd.Series(owner).groupby(owner).indices.values():
        row_hours[rows] = row_span(sheet, rows) // HOUR
    row = sheet.results["row"].to_numpy()
    results = sheet.results.select(["measure", "test", "text", "unit"])
    results = results.append_column("time", text(sheet.rows["time"].take(row))).to_pandas().fillna("")
    by_row = {"patient_id": owner, "seconds": sheet.times.seconds, "stay": stay, "row_hours": row_hours}
    results = results.assign(**{name: column[row] for name, column in by_row.items()}, left_out=problem)
    return results.iloc[np.argsort(row, kind="stable")]


def _cleaned(table: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """Replace the columns `measure` and `left_out` by `lab`, `value` and `problem`."""
    measures, catalogue = settings.measures(), settings.catalogue()
    left_out = table.pop("left_out").to_numpy()
    measure = np.where(left_out == qualifiers.OTHER_TEST, -1, table.pop("measure"))
    value = np.full(len(table), np.nan, np.float32)
    problem = np.array(qualifiers.PROBLEMS, object)[left_out]
    texts, units = (table[name].to_numpy(object) for name in ("text", "unit"))

    def clean(rows: np.ndarray) -> tuple[Cleaner, CleanedValues]:
        cleaner = Cleaner(measures, catalogue, settings.units)
        written = (pa.array(column[rows], pa.string()) for column in (texts, units))
        return cleaner, cleaner(measure[rows], *written)

    kept = np.flatnonzero(left_out == qualifiers.NONE)
    _, cleaned = clean(kept)
    value[kept], problem[kept] = cleaned.value, np.array(PROBLEMS)[cleaned.problem]

    # A unit is doubted on a patient's own values, and only where one of them gives cause.
    patient = pd.factorize(table["patient_id"])[0][kept]
    gives_cause = np.isin(cleaned.problem, (IMPLAUSIBLE, UNKNOWN_UNIT)) | (cleaned.measure != measure[kept])
    rows_of = pd.Series(patient).groupby(patient).indices
    for suspect in np.unique(patient[gives_cause]):
        rows = kept[rows_of[suspect]]
        for (index, unit), why in clean(rows)[0].misfits(one_patient=True).items():
            problem[rows[(measure[rows] == index) & (units[rows] == unit) & (texts[rows] != "")]] = why
    lab = np.array([*(known.counts_as or known.name for known in measures), ""])[measure]
    return table.assign(lab=lab, value=value, problem=problem)


def _other_tests(export: Export) -> pd.DataFrame:
    found = [
        pd.DataFrame({"stay": batch.stay, "seconds": batch.seconds}).loc[batch.measure == OTHER_BLOOD_TEST]
        for sheet in export.sheets
        for batch in other_test_batches(export, sheet)
    ]
    tests = pd.concat([pd.DataFrame({"stay": np.zeros(0, int), "seconds": np.zeros(0)}), *found])
    return tests.dropna().join(export.stays["patient_id"], on="stay", how="inner").drop(columns="stay")
