"""One sheet of a hospital's own export, long or wide, as results with their times."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ....common.errors import DrawlessError
from ...cleaning import distinct, is_blank
from ...measures import plain_name
from ..arrow import Column, pc, repeated
from ..databases.tables import each
from ..files import naming
from ..sheets import text
from ..times import Times, read_times, time_unit
from . import qualifiers
from .blocks import Scan, scan_sheet
from .columns import QUALIFIERS, ColumnMap, map_columns
from .decimals import with_decimal_points
from .names import DEMOGRAPHICS, IDS, NameMatcher
from .qualifiers import Status
from .time_columns import CAVEATS, plain_words, read_time_header, written_times
from .units import ages_with_unit, without_unit_rows

# Their cells read like specimens or statuses, but are not those of the row's result.
_OF_THE_ILLNESS = ("infect", "cultur", "diagnos", "sepsis", "focus", "bleed", "admi", "discharg", "encounter")
_ROW_NUMBERS = ("", "id", "no", "nr", "num", "number", "index", "seq", "sn")
# Fewer rows than this may each be another patient's by chance.
_FEWEST_NUMBERED_ROWS = 3


@dataclass(frozen=True)
class ResultSheet:
    """A sheet of results once it has been read."""

    column_map: ColumnMap
    scan: Scan
    rows: pa.Table
    """`time` as written, and `IDS` and `DEMOGRAPHICS`, null where the sheet has none."""
    times: Times
    results: pa.Table
    """Each result's `row` of `rows`, its `measure`, `problem` and `status`, the second at which it was
    `issued`, and its `test`, `text` and `unit` as written."""
    other_seconds: np.ndarray
    """The times of `scan.other_tests`."""
    notes: dict[int, str]
    """By position, what a user must know about how a column was read."""

    @property
    def label(self) -> str:
        """What messages call the sheet."""
        return self.column_map.sheet.label

    @property
    def has_ids(self) -> bool:
        """Whether any row names its patient or stay."""
        return any(self.rows[name].null_count < len(self.rows) for name in IDS)

    @property
    def tests(self) -> list[str]:
        """The name of every test, recognised or not; in a wide table, of every column without a role."""
        if self.column_map.is_long:
            return [name for name, _ in self.scan.tests if name]
        return [name for at in self.scan.columns if (name := self.column_map.sheet.header[at])]

    @property
    def tests_may_be_names(self) -> bool:
        """Whether the tests are from a column that says only `Name`, so that no error may quote them."""
        return self.column_map.is_long and plain_name(self.column_map.header_of("lab")) == "name"


def read_result_sheet(
    column_map: ColumnMap, names: NameMatcher, day_first: bool | None, *, keep_all: bool
) -> ResultSheet:
    """Read a sheet of results. Unless `keep_all`, the rows of unrecognised tests are only counted."""
    scan = scan_sheet(column_map, names, keep_all=keep_all)
    label = column_map.sheet.label
    with naming(label):
        shown, row_numbers = _roles_shown(column_map, scan, names), _row_numbers(column_map, scan, names)
    if shown or row_numbers:
        column_map = map_columns(column_map.sheet, names, shown, row_numbers)
        scan = scan_sheet(column_map, names, keep_all=keep_all)

    with naming(label):
        table, with_units = without_unit_rows(scan.table, column_map)
        table = ages_with_unit(table, with_units)
        time_header = f"{with_units.header_of('time')} {scan.time_unit}".strip()
        written, has_date = written_times(table, time_header)
        if not has_date:
            roles = {role: at for role, at in column_map.roles.items() if role != "date"}
            column_map = replace(column_map, roles=roles)
        times = read_times(written, time_header, day_first)
        notes = _time_notes(column_map, written, times, time_header, names)
        issued = _result_times(table, column_map, times, day_first)
        if issued is not None:
            lacking = np.isnan(times.seconds) & ~np.isnan(issued.seconds)
            lacking[lacking] = each(written.filter(lacking), is_blank, bool)
            if lacking.any():
                times = Times(np.where(lacking, issued.seconds, times.seconds), issued.clock)
                notes[column_map.roles["result_time"]] = "stands in where a row has no collection time"
        other_seconds = _other_seconds(scan.other_tests, written, times, time_header, day_first)
        results = _long(table, names) if column_map.is_long else _wide(table, with_units)
        results = _qualified(results, issued, column_map)
    notes |= _qualifier_notes(table, column_map)
    absent = pa.nulls(len(table), pa.string())
    rows = {name: table[name] if name in column_map.roles else absent for name in (*IDS, *DEMOGRAPHICS)}
    scan = replace(scan, table=table.select(list(map(str, column_map.possible_ids))))
    return ResultSheet(
        column_map, scan, pa.table(rows | {"time": written}), times, results, other_seconds, notes
    )


def _roles_shown(column_map: ColumnMap, scan: Scan, names: NameMatcher) -> dict[str, int]:
    """Find operators, statuses and specimens under headers that did not give them away."""
    shown = {}
    for position in column_map.unused:
        role = qualifiers.role_shown_by(scan.columns[position].sample)
        if role is None or names.columns.get(role) is not None:
            continue
        words = plain_words(column_map.sheet.header[position])
        # In a wide table such a column may be one lab's alone.
        is_of_all = column_map.is_long or (role != "operator" and not _names_a_lab(words, names))
        if (
            is_of_all
            and not any(word in words for word in _OF_THE_ILLNESS)
            and not _has(role, column_map, scan)
        ):
            shown.setdefault(role, position)
    return shown


def _names_a_lab(words: str, names: NameMatcher) -> bool:
    return any(names.measure(word)[0] >= 0 for word in words.split())


def _has(role: str, column_map: ColumnMap, scan: Scan) -> bool:
    """Tell whether a column has this role, and is not one of codes or numbers that say nothing."""
    if role not in column_map.roles:
        return False
    return any(qualifiers.understood(role, scan.table[role].unique()[:1000].to_pylist()))


def _row_numbers(column_map: ColumnMap, scan: Scan, names: NameMatcher) -> list[int]:
    """Find the columns, such as `id` or `No`, that might name patients but only number the rows."""
    table = scan.table
    header = column_map.sheet.header
    candidates = {str(at): at for at in column_map.possible_ids if plain_name(header[at]) in _ROW_NUMBERS}
    is_bare_id = "patient_id" in column_map.roles and plain_name(column_map.header_of("patient_id")) == "id"
    if is_bare_id and "patient_id" not in names.columns:
        candidates["patient_id"] = column_map.roles["patient_id"]
    numbering = [name for name in candidates if _numbers_rows(table[name])]
    # A patient has several results, and a stay several rows. Otherwise, each row may be another patient's.
    if column_map.is_long and len(table["measure"].unique()) > 1:
        return [candidates[name] for name in numbering]
    if "patient_id" not in numbering:
        return []
    if "stay_id" in column_map.roles:
        return [candidates["patient_id"]] if len(table["stay_id"].unique()) < len(table) else []
    raise DrawlessError(
        f"the column '{column_map.header_of('patient_id')}' has a new number in every row, so it may be a "
        "row number; name the patients' column in `data.columns.patient_id`, which is '' for one patient"
    )


def _numbers_rows(cells: Column) -> bool:
    cells = cells.drop_null()
    if len(cells) < _FEWEST_NUMBERED_ROWS or len(cells[:1000].unique()) < len(cells[:1000]):
        return False
    return pc.all(pc.utf8_is_digit(cells)).as_py() and len(cells.unique()) == len(cells)


def _time_notes(
    column_map: ColumnMap, written: pa.Array, times: Times, header: str, names: NameMatcher
) -> dict[int, str]:
    kind, notes = read_time_header(column_map.header_of("time")), []
    if kind and kind.event in CAVEATS and not (kind.is_date and kind.is_offset):
        notes.append(CAVEATS[kind.event])
    if times.clock == "elapsed" and not time_unit(header) and pa.types.is_string(written.type):
        first = written.filter(~np.isnan(times.seconds))[:1].to_pylist()
        if first and not time_unit(first[0]):
            # An offset is as often in minutes, as in eICU.
            if "offset" in header.lower() and "time" not in names.columns:
                raise DrawlessError(
                    f"the column '{header}' states no unit; rename it, as in '{header} (min)'"
                )
            notes.append("numbers without a unit, read as hours")
    return {column_map.roles["time"]: "; ".join(notes)} if notes else {}


def _result_times(
    table: pa.Table, column_map: ColumnMap, times: Times, day_first: bool | None
) -> Times | None:
    """Read the result times, if there is a use for them and they are on the collection times' clock."""
    lacking = np.isnan(times.seconds)
    if "result_time" in column_map.roles and ("status" in column_map.roles or lacking.any()):
        # The table can be read without them, so they are never a reason to refuse it.
        with suppress(DrawlessError):
            issued = read_times(table["result_time"], column_map.header_of("result_time"), day_first)
            if issued.clock == times.clock or lacking.all():
                return issued
    return None


def _other_seconds(
    other_tests: pa.Table, written: pa.Array, times: Times, header: str, day_first: bool | None
) -> np.ndarray:
    """Read the times of the other tests, which are never a reason to refuse a table."""
    own = written_times(other_tests, header)[0]
    # Their own dates may not show whether the day comes first.
    for parts in ([own], [own, written]) if len(own) and own.type == written.type else ():
        with suppress(DrawlessError):
            found = read_times(pa.concat_arrays(parts), header, day_first)
            if found.clock == times.clock:
                return found.seconds[: len(own)]
    return np.full(len(own), np.nan)


def _qualifier_notes(table: pa.Table, column_map: ColumnMap) -> dict[int, str]:
    """Note the columns of operators, statuses and specimens that have entries which mean nothing known."""
    columns = [(role, role, at) for role, at in column_map.roles.items()]
    columns += [(role, str(at), at) for (_, role), at in column_map.qualifiers.items()]
    notes = {}
    for role, name, position in columns:
        if role in ("operator", "status", "specimen"):
            entries = [entry for entry in table[name].unique()[:1000].to_pylist() if not is_blank(entry)]
            if not all(qualifiers.understood(role, entries)):
                notes[position] = f"some of its entries are no known {role}"
    return notes


def _long(table: pa.Table, names: NameMatcher) -> pa.Table:
    test = text(table["lab"])
    results = {
        "row": np.arange(len(table), dtype=np.int32),
        "measure": table["measure"],
        "test": test,
        "text": table["value"],
    }
    results |= {role: text(table[role]) for role in QUALIFIERS if role in table.column_names}
    if "unit" not in results or results["unit"].null_count:
        entries, row = distinct(test)
        in_name = pa.array([names.measure(name)[1] for name in entries], pa.string()).take(row)
        results["unit"] = results["unit"].fill_null(in_name) if "unit" in results else in_name
    return pa.table(results)


def _wide(table: pa.Table, column_map: ColumnMap) -> pa.Table:
    parts = []
    roles = {*column_map.roles, *(role for _, role in column_map.qualifiers), "unit"}.intersection(QUALIFIERS)
    for position, (measure, unit) in column_map.labs.items():
        row = np.flatnonzero(~each(table[str(position)], is_blank, bool)).astype(np.int32)
        part = {"row": row, "measure": np.full(len(row), measure, np.int8)}
        part["test"] = repeated(pa.scalar(column_map.sheet.header[position]), len(row))
        part["text"] = table[str(position)].take(row)
        for role in sorted(roles):
            cells = repeated(pa.scalar(unit if role == "unit" else None, pa.string()), len(row))
            if role in column_map.roles and not column_map.measures.is_vital[measure]:
                cells = text(table[role]).take(row)
            if (position, role) in column_map.qualifiers:
                own = text(table[str(column_map.qualifiers[position, role])]).take(row)
                cells = pc.coalesce(own, cells)
            part[role] = cells
        parts.append(pa.table(part))
    return pa.concat_tables(parts)


def _qualified(results: pa.Table, issued: Times | None, column_map: ColumnMap) -> pa.Table:
    """Apply each result's operator, specimen and status."""
    written = with_decimal_points(results["text"])
    if "operator" in results.column_names:
        written = qualifiers.with_operators(written, results["operator"])
    problem, status = np.zeros(len(results), np.int8), np.full(len(results), Status.FINAL, np.int8)
    measure = results["measure"].to_numpy()
    if "specimen" in results.column_names:
        problem = qualifiers.specimen_problems(results["specimen"], measure.astype(np.int16))
        problem[column_map.measures.is_vital[np.maximum(measure, -1)]] = qualifiers.NONE
    if "status" in results.column_names:
        status = qualifiers.read_statuses(results["status"])
        problem[(status <= Status.CANCELLED) & (problem == qualifiers.NONE)] = qualifiers.VOID
    problem[measure < 0] = qualifiers.OTHER_TEST
    seconds = repeated(pa.scalar(None, pa.float64()), len(results))
    if issued is not None:
        seconds = issued.seconds[results["row"]]
    columns = {"measure": np.maximum(measure, -1), "text": written, "problem": problem, "status": status}
    return pa.table({name: results[name] for name in ("row", "test", "unit")} | columns | {"issued": seconds})
