"""Each patient's next orders, from the columns of a table of results or from a table of their own."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from string import digits

import pandas as pd
import pyarrow as pa

from ...cohorts import DataSettings
from ...cohorts.cleaning import is_blank
from ...cohorts.identity import id_key
from ...cohorts.measures import plain_name
from ...cohorts.panels import labs_named
from ...cohorts.readers.export import find
from ...cohorts.readers.export.blocks import trimmed
from ...cohorts.readers.export.columns import map_columns
from ...cohorts.readers.export.names import DEMOGRAPHICS, IDS, NameMatcher
from ...cohorts.readers.files import File, source_files
from ...cohorts.readers.sheets import HeaderScore, Sheet, open_sheets
from ...common.errors import DrawlessError
from .broken_lines import TextTable
from .orders import split_names
from .stay import NO_ID, Stay, first_few

ORDER_COLUMNS = ("orders", "next orders", "next order", "orders tomorrow", "tomorrow's orders")
"""The headers under which a table of results may give the next draw's orders."""
ORDER_TABLE_COLUMNS = (*ORDER_COLUMNS, "order", "ordered", "labs", "lab", "panels", "panel", "tests", "test")
"""The same for a table that holds nothing but orders."""


@dataclass
class WrittenOrders:
    """What a table says under one id.

    Attributes:
        names: The labs and panels in the patient's rows.
        beside: Those in the rows without an id just above or below.
        unread: The header and text of each filled cell in the other columns of a table of orders.
        problem: Why the patient's lines cannot be read, or "".
    """

    names: list[str] = field(default_factory=list)
    beside: list[str] = field(default_factory=list)
    unread: list[tuple[str, str]] = field(default_factory=list)
    problem: str = ""


def is_headed(header: str, headers: Iterable[str]) -> bool:
    """Tell whether a header is one of `headers`, whatever its letter case, punctuation and number."""
    return plain_name(header).rstrip(digits) in map(plain_name, headers)


def read_order_columns(table: str | File, source: DataSettings) -> dict[str, WrittenOrders]:
    """Read the orders in a table of results, by patient's id or "" for the rows without one."""
    return _read(table, source, ORDER_COLUMNS) or {}


def read_order_table(table: str | File, source: DataSettings) -> dict[str, WrittenOrders]:
    """Do the same for a table of nothing but orders. A broken line costs only its patient.

    Raises:
        DrawlessError: If the table cannot be read, or has no column of orders.
    """

    def read(file: str | File) -> dict[str, WrittenOrders]:
        if (orders := _read(file, source, ORDER_TABLE_COLUMNS)) is None:
            raise DrawlessError(f"{table}: no column 'orders', with names such as \"CBC, BMP\"")
        return orders

    try:
        return read(table)
    except DrawlessError:
        names = NameMatcher(source)
        lines = TextTable.of(table, names, _header_score(names, ORDER_TABLE_COLUMNS))
        if not (lines and (broken := lines.broken_patients(read))):
            raise
    problems = {patient: WrittenOrders(problem=f"orders: {why}") for patient, why in broken.items()}
    return read(lines.without(broken)) | problems


def _header_score(names: NameMatcher, headers: tuple[str, ...]) -> HeaderScore:
    return lambda row: names.header_score(row) + any(is_headed(cell, headers) for cell in row)


def _read(
    table: str | File, source: DataSettings, headers: tuple[str, ...]
) -> dict[str, WrittenOrders] | None:
    """Read every column that has one of `headers`, or give None if there is none."""
    names, orders, is_found = NameMatcher(source), defaultdict(WrittenOrders), False
    with ExitStack() as opened:
        files = [table] if isinstance(table, File) else find(source_files(table, opened))
        # Beside other files, a text file may be a note.
        files = [file for file in files if not file.name.endswith(".txt")] or files
        for sheet in (sheet for file in files for sheet in open_sheets(file, _header_score(names, headers))):
            if not (found := [at for at, header in enumerate(sheet.header) if is_headed(header, headers)]):
                continue
            is_found, roles = True, map_columns(sheet, names).roles
            unread = []
            if headers == ORDER_TABLE_COLUMNS:
                known = {*found, *(roles.get(role) for role in (*IDS, *DEMOGRAPHICS))}
                unread = [at for at in range(len(sheet.header)) if at not in known]
            _add_rows(orders, sheet, roles.get("patient_id", roles.get("stay_id")), found, unread)
    return dict(orders) if is_found else None


def _add_rows(
    orders: dict[str, WrittenOrders], sheet: Sheet, owner: int | None, found: list[int], unread: list[int]
) -> None:
    """Add a sheet's rows to `orders`. The other arguments are positions of columns."""
    columns = {str(at): at for at in (*found, *unread)} | ({} if owner is None else {"patient_id": owner})
    blocks = sheet.blocks(
        columns, lambda block: pa.table({name: trimmed(block[name], name, sheet.label) for name in columns})
    )
    if not (frames := [block.to_pandas() for block in blocks]):
        return
    rows = pd.concat(frames, ignore_index=True)
    ids = pd.Series(None, rows.index, str) if owner is None else rows["patient_id"]
    # A blank id may mean "as above", or be a slip in the first row of the patient below.
    owners = pd.DataFrame({"own": ids, "above": ids.ffill(), "below": ids.bfill()}).fillna("")
    for at in (*found, *unread):
        cells = owners.assign(cell=rows[str(at)]).dropna().drop_duplicates()
        for own, above, below, cell in cells.itertuples(index=False):
            # "NA" stands for an empty cell, but "Na" is sodium.
            if (is_blank(cell) and cell != "Na") or not (written := split_names(cell)):
                continue
            if at in unread:
                for patient in {above, below} - {""} or {""}:
                    orders[patient].unread.append((sheet.header[at], cell))
                continue
            orders[own].names += written
            for neighbour in filter(None, () if own else (above, below)):
                orders[neighbour].beside += written


def with_orders(
    stays: dict[str, Stay], orders: Mapping[str, WrittenOrders], empty_stay: Callable[[], Stay]
) -> None:
    """Add to the stays' orders, in place. A patient who has orders but no results joins the ward."""
    patients = {id_key(patient): patient for patient in stays}
    if len(stays) == 1:
        patients[""] = next(iter(stays))
    given: list[tuple[Stay, WrittenOrders]] = []
    for written_id, written in orders.items():
        patient = patients.setdefault(id_key(written_id), written_id or NO_ID)
        if patient not in stays:
            stays[patient] = empty_stay()
            stays[patient].problem = "there are orders, but the table has no results under this id"
        stay = stays[patient]
        stay.orders = list(dict.fromkeys([*(stay.orders or ()), *written.names])) or None
        given.append((stay, written))
    for stay, written in given:
        stay.problem = stay.problem or written.problem or _doubt(stay, written)
        if stay.orders:
            stay.orders = list(dict.fromkeys([*stay.orders, *written.beside]))
        if headers := list(dict.fromkeys(repr(header[:40]) for header, _ in written.unread)):
            stay.notes.append(f"Not read in the table of orders: {first_few(headers)}.")


def _doubt(stay: Stay, written: WrittenOrders) -> str:
    """Say why it is not known what is ordered for a patient, or give ""."""
    # Taken for the patient's only orders, these would displace the usual ones.
    if written.beside and not stay.orders:
        names = [repr(name[:40]) for name in dict.fromkeys(written.beside)]
        return f"a row without an id, which may be this patient's, orders {first_few(names)}"
    for header, cell in written.unread:
        for name in (header, *split_names(cell)):
            if labs_named(name, stay.measures, stay.catalogue):
                return f"the column {header[:40]!r} may order {name[:40]!r}; put that under `orders`"
    return ""
