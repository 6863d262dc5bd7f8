"""What a patient's next draw orders: from a list of names, or from a table's column."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...cohorts import DataSettings
from ...cohorts.cleaning import is_blank
from ...cohorts.cohort import may_start_episode
from ...cohorts.draws import DAY
from ...cohorts.identity import id_key
from ...cohorts.measures import CHEMISTRY, OTHER_BLOOD_TEST, plain_name
from ...cohorts.panels import labs_named, panel_key
from ...cohorts.readers.export import find
from ...cohorts.readers.export.blocks import trimmed
from ...cohorts.readers.export.columns import map_columns
from ...cohorts.readers.export.names import NameMatcher
from ...cohorts.readers.files import File, source_files
from ...cohorts.readers.sheets import open_sheets
from ...common.errors import DrawlessError
from .stay import NO_ID, Stay, lab_named

ORDER_COLUMNS = ("orders", "next orders", "next order", "orders tomorrow", "tomorrow's orders")
"""The headers under which a table of results may give the next draw's orders."""
ORDER_TABLE_COLUMNS = (*ORDER_COLUMNS, "order", "ordered", "labs", "lab", "panels", "panel", "tests", "test")
"""The same for a table that holds nothing but orders."""
_SEPARATOR = re.compile(r"[,;|\n]|\s[+/]\s")
_LONGEST_NAME = 60


class Orders(NamedTuple):
    """What a draw orders.

    Attributes:
        labs: The labs and other tests, with the panels spelled out. An unknown test is as it was written.
        likely: Where no orders were given, the other blood tests of the last day, which may well come again.
    """

    labs: list[str]
    likely: list[str]


def split_names(names: Iterable[str]) -> list[str]:
    """List the names in a text such as "CBC, BMP", or those of a list, without blank ones."""
    given = _SEPARATOR.split(names) if isinstance(names, str) else names
    return list(filter(None, map(str.strip, given)))


def require_known(names: list[str], stay: Stay) -> None:
    """Refuse an order that is empty, or has a name which is no lab's and no panel's."""
    if not names:
        raise DrawlessError("name at least one lab or panel, as in K,CBC")
    for name in names:
        if not labs_named(name, stay.measures, stay.catalogue):
            lab_named(name, stay.measures)


def next_orders(stay: Stay, names: list[str] | None, *, own_labs_only: bool) -> Orders:
    """Spell out what a stay's next draw orders.

    Args:
        stay: The patient's results so far.
        names: The labs and panels that are ordered. None stands for all of the run's labs.
        own_labs_only: Whether None leaves out the labs that the patient has never had, as long as that
            leaves half of them.
    """
    if names is not None:
        return Orders(list(dict.fromkeys(lab for name in names for lab in _spelled_out(name, stay))), [])
    labs = stay.catalogue.names
    is_listed = np.isin(np.arange(len(labs)), stay.run_results.labs)
    is_listed |= np.isin(labs, [stay.run_lab(result.lab) for result in stay.unusable])
    if own_labs_only and may_start_episode(np.where(is_listed, 0, np.nan)[None], labs)[0]:
        labs = np.array(labs)[is_listed].tolist()
    return Orders(list(labs), _other_tests_of_last_day(stay))


def _spelled_out(name: str, stay: Stay) -> list[str]:
    if labs := labs_named(name, stay.measures, stay.catalogue):
        return labs
    # A blank may part two orders, as in "CBC BMP", or the words of one.
    by_word = [labs_named(word, stay.measures, stay.catalogue) for word in re.split(r"[\s+/]+", name)]
    if all(by_word):
        return [lab for labs in by_word for lab in labs]
    return [name[:_LONGEST_NAME]]


def _other_tests_of_last_day(stay: Stay) -> list[str]:
    """Name the blood tests of the stay's last 24 hours that none of the run's panels reports."""
    seconds, measure, _ = stay.entries.where(stay.measures.needs_blood[stay.entries.labs])
    last_result = stay.run_results.seconds.max(initial=-np.inf)
    names = [stay.measures.names[index] for index in np.unique(measure[seconds > last_result - DAY])]
    return [name for name in names if panel_of(name, stay) not in stay.catalogue.panels]


def panel_of(test: str, stay: Stay) -> str:
    """Name the panel that reports a test, in the run's spelling. Any other test is an order of its own."""
    limits, measures = stay.labs.limits, stay.measures
    if stay.run_lab(test) in stay.catalogue.names:
        return stay.catalogue[stay.run_lab(test)].panel
    panel = limits[test].panel if test in limits.names else None
    if test in measures.names:
        panel = panel or measures[test].comes_with
    if not panel:
        return test
    return next((own for own in stay.catalogue.panels if panel_key(own) == panel_key(panel)), panel)


def tube_of(test: str, stay: Stay) -> str:
    """Name the tube that a test is usually run on. An unknown test counts as any other blood test."""
    measures = stay.measures
    return measures[test if test in measures.names else OTHER_BLOOD_TEST].tube or CHEMISTRY


def is_headed(header: str, headers: Iterable[str]) -> bool:
    """Tell whether a column's header is one of `headers`, whatever its letter case and punctuation."""
    return plain_name(header) in map(plain_name, headers)


def read_orders(
    table: str | File, source: DataSettings, headers: Iterable[str]
) -> dict[str, list[str]] | None:
    """Read the orders for each patient from a table's column.

    Args:
        table: The table, or its path.
        source: Says how its columns are named.
        headers: What the column may be called, with the best name first.

    Returns:
        By patient's id, or "" for rows without one, the names in all their rows. None if there is no such
            column.
    """
    names, orders, is_found = NameMatcher(source), {}, False

    def header_score(row: list[str]) -> int:
        return names.header_score(row) + any(is_headed(cell, headers) for cell in row)

    with ExitStack() as opened:
        files = [table] if isinstance(table, File) else find(source_files(table, opened))
        # Beside other files, a text file may be a note.
        files = [file for file in files if not file.name.endswith(".txt")] or files
        for sheet in (sheet for file in files for sheet in open_sheets(file, header_score)):
            spelled = list(map(plain_name, sheet.header))
            found = [spelled.index(name) for name in map(plain_name, headers) if name in spelled]
            if not found:
                continue
            is_found, roles = True, map_columns(sheet, names).roles
            owner = roles.get("patient_id", roles.get("stay_id"))
            columns = {"orders": found[0]} | ({} if owner is None else {"patient_id": owner})
            for block in sheet.blocks(columns, lambda block: block):
                cells = pa.table({name: trimmed(block[name], name, sheet.label) for name in columns})
                for row in cells.group_by(list(columns), use_threads=False).aggregate([]).to_pylist():
                    if not is_blank(row["orders"]):
                        orders.setdefault(row.get("patient_id") or "", []).extend(split_names(row["orders"]))
    return orders if is_found else None


def with_orders(
    stays: dict[str, Stay], orders: Mapping[str, list[str]], empty_stay: Callable[[], Stay]
) -> None:
    """Give the stays their orders, in place. A patient who has orders but no results joins the ward."""
    patients = {id_key(patient): patient for patient in stays}
    if len(stays) == 1:
        patients[""] = next(iter(stays))
    given: dict[str, list[str]] = {}
    for written, names in orders.items():
        given.setdefault(patients.setdefault(id_key(written), written or NO_ID), []).extend(names)
    for patient, names in given.items():
        if patient not in stays:
            stays[patient] = empty_stay()
            stays[patient].problem = "there are orders, but the table has no results under this id"
        stays[patient].orders = list(dict.fromkeys(names))
