"""Tables in CSV, Parquet or a workbook, read a block at a time so that memory follows what is kept."""

import csv
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from io import BytesIO
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from ...common.errors import DrawlessError
from .arrow import Column, pc
from .csv_chunks import chunks, in_threads, parse_chunk
from .files import File, reporting_damage

MAX_TITLE_ROWS = 50
MAX_COLUMNS = 5000
MAX_WORKBOOK_BYTES = 200 << 20
_BLOCK_ROWS, _HEAD_BYTES = 1 << 18, 1 << 18
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
NO_ENTRY = pa.array(
    [r"NA", r"N/A", r"n/a", r"#N/A", r"NaN", r"nan", r"<NA>", r"NULL", r"null", r"None", r"\N", r"-", r"."]
)
"""What pandas, R and SQL write in an empty cell."""

HeaderScore = Callable[[list[str]], int]
"""How much a row looks like the header."""
BlockFilter = Callable[[pa.Table], Any]
"""Keeps what is needed of a block of rows. It may run on several threads at once."""


class BlockReader(Protocol):
    """Reads a sheet's rows a block at a time."""

    def __call__(
        self, columns: dict[str, int], keep: BlockFilter, raw: Collection[str] = ()
    ) -> Iterator[Any]:
        """Read the columns at these positions, under these names, and yield what `keep` makes of each block.

        The columns named in `raw` may come as bytes, and so need not be valid text.
        """
        ...


@dataclass(frozen=True)
class Sheet:
    """One table whose header has been read: a CSV or Parquet file, a sheet of a workbook or a DataFrame."""

    label: str
    """What messages call it."""
    header: list[str]
    blocks: BlockReader
    first_rows: Callable[[], list[list[str]]]
    """Gives the first few rows under the header, as text."""
    skipped: Counter[str] = field(default_factory=Counter)
    """Lines that were no rows of the table, once it has been read."""


def open_sheets(file: File, header_score: HeaderScore) -> list[Sheet]:
    """Open a file's tables. Of the first rows, the one with the highest `header_score` is the header."""
    with reporting_damage(file):
        if isinstance(file.content, pd.DataFrame):
            found = [_frame(str(file), file.content)]
        elif file.name.endswith(_WORKBOOKS):
            found = _workbook(file, header_score)
        elif file.name.endswith((".parquet", ".pq")):
            found = [_parquet(file)]
        else:
            found = _delimited(file, header_score)
    if not found:
        raise DrawlessError(f"{file}: the file is empty")
    if any(len(sheet.header) > MAX_COLUMNS for sheet in found):
        raise DrawlessError(f"{file}: more than {MAX_COLUMNS:,} columns")
    return found


def _known_table(file: File, expected: str) -> tuple[Sheet, list[str]]:
    names = set(expected.split())
    sheet = open_sheets(file, lambda row: sum(cell.strip().lower() in names for cell in row))[0]
    return sheet, [name.strip().lower() for name in sheet.header]


def columns_of(file: File, expected: str) -> list[str]:
    """Read the lower-case header of a table that should have some of these space-separated columns."""
    return _known_table(file, expected)[1]


def scan(
    file: File, required: str, optional: str = "", only: tuple[str, Collection[Any]] | None = None
) -> Iterator[pa.Table]:
    """Read a database's table a block at a time.

    Args:
        file: The table.
        required: The names of the columns to read, in lower case and separated by spaces.
        optional: More such names. A column that the table lacks is all null.
        only: A column and those of its entries whose rows are wanted.
    """
    sheet, header = _known_table(file, required)
    if missing := [name for name in required.split() if name not in header]:
        raise DrawlessError(f"{file}: no column '{missing[0]}'")
    names = [*required.split(), *optional.split()]
    wanted = pa.array(map(str, only[1]), pa.string()) if only else None

    def keep(block: pa.Table) -> pa.Table:
        if only:
            block = block.filter(pc.is_in(text(block[only[0]]), wanted))
        absent = pa.nulls(len(block), pa.string())
        columns = {name: block[name] if name in header else absent for name in names}
        return pa.table(columns | {name: ids(columns[name]) for name in names if name.endswith("_id")})

    return sheet.blocks({name: header.index(name) for name in names if name in header}, keep)


def whole(file: File, required: str, optional: str = "") -> pa.Table:
    """Read all of a small table. The arguments are those of `scan`."""
    blocks = list(scan(file, required, optional))
    nothing = dict.fromkeys(f"{required} {optional}".split(), pa.nulls(0, pa.string()))
    return pa.concat_tables(blocks) if blocks else pa.table(nothing)


def text(column: Column) -> pa.Array:
    """Turn a column of any type into text. A whole number has no decimals, even if stored as a float."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        whole_numbers = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**63))
        digits = column.cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(whole_numbers, digits, column.cast(pa.string()))
    return column.cast(pa.string())


def ids(column: Column) -> Column:
    """Restore ids that pandas, R or SQL saved from a column with gaps: no `.0`, and null for none."""
    if not pa.types.is_string(column.type):
        return column
    if pc.all(pc.ascii_is_decimal(column)).as_py():
        return column
    if pc.any(pc.ends_with(column, ".0")).as_py():
        column = pc.replace_substring_regex(column, r"^(\d+)\.0$", r"\1")
    absent = pc.is_in(column, NO_ENTRY)
    return pc.if_else(absent, None, column) if pc.any(absent).as_py() else column


def _parquet(file: File) -> Sheet:
    from pyarrow.parquet import ParquetFile

    with file.open() as stream:
        header = ParquetFile(stream).schema_arrow.names

    def blocks(columns: dict[str, int], keep: BlockFilter, raw: Collection[str] = ()) -> Iterator[Any]:
        names = [header[position] for position in columns.values()]
        with reporting_damage(file), file.open() as stream:
            for batch in ParquetFile(stream).iter_batches(_BLOCK_ROWS, columns=list(dict.fromkeys(names))):
                yield keep(pa.table([batch[name] for name in names], list(columns)))

    def first_rows() -> list[list[str]]:
        with reporting_damage(file), file.open() as stream:
            batch = next(ParquetFile(stream).iter_batches(MAX_TITLE_ROWS), None)
            return _as_rows(batch.columns) if batch else []

    return Sheet(str(file), header, blocks, cache(first_rows))


def frame_as_table(frame: pd.DataFrame) -> pa.Table:
    """Turn a DataFrame into the table that is read for it. A named index becomes columns."""
    if any(frame.index.names):
        # An index that was set from a column which is still there adds nothing.
        frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
    header = [str(name) if not isinstance(name, tuple) else _joined_levels(name) for name in frame.columns]
    return pa.table([_array(column) for _, column in frame.items()], header)


def _frame(label: str, frame: pd.DataFrame) -> Sheet:
    whole = frame_as_table(frame)
    header, arrays = whole.column_names, whole.columns

    def blocks(columns: dict[str, int], keep: BlockFilter, raw: Collection[str] = ()) -> Iterator[Any]:
        table = pa.table([arrays[position] for position in columns.values()], list(columns))
        return (keep(table.slice(start, _BLOCK_ROWS)) for start in range(0, len(table), _BLOCK_ROWS))

    return Sheet(label, header, blocks, lambda: _as_rows([array[:MAX_TITLE_ROWS] for array in arrays]))


def _joined_levels(levels: tuple[Any, ...]) -> str:
    """Name a column of a pivoted frame, such as `("value", "Na")` or `("time", "")`, by its last level."""
    return next((str(level) for level in reversed(levels) if level != ""), "")


def _array(column: pd.Series) -> Column:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        array = None
    if array is None or isinstance(array.type, pa.BaseExtensionType) or _has_zones(column):
        # Such as numbers beside text.
        return pa.array(column.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def _has_zones(column: pd.Series) -> bool:
    """Tell whether a column of objects has zoned times, beside which Arrow takes the others for UTC."""
    return column.dtype == object and any(getattr(cell, "tzinfo", None) for cell in column)


def _as_rows(columns: list[Any]) -> list[list[str]]:
    cells = (
        [_cell(cell) or "" if cell is not None else "" for cell in column.to_pylist()] for column in columns
    )
    return [list(row) for row in zip(*cells, strict=True)]


def _workbook(file: File, header_score: HeaderScore) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    def blocks(
        rows: list[list[Any]], columns: dict[str, int], keep: BlockFilter, raw: Collection[str] = ()
    ) -> Iterator[Any]:
        cells = [[_cell(row[position]) for row in rows] for position in columns.values()]
        yield keep(pa.table([pa.array(column, pa.string()) for column in cells], list(columns)))

    if file.size > MAX_WORKBOOK_BYTES:
        raise DrawlessError(f"{file}: a workbook of over {MAX_WORKBOOK_BYTES >> 20} MB; save it as CSV")
    try:
        workbook = CalamineWorkbook.from_filelike(BytesIO(file.start(file.size)))
        contents = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in workbook.sheet_names
        }
    except CalamineError as error:
        raise OSError(error) from None
    found = []
    for name, rows in contents.items():
        if heads := [[_cell(cell) or "" for cell in row] for row in rows[: MAX_TITLE_ROWS + 1]]:
            header = max(heads, key=header_score)
            start = heads.index(header) + 1
            found.append(Sheet(f"{file} ({name})", header, partial(blocks, rows[start:]), heads[start:].copy))
    return found


def _cell(content: Any) -> str | None:
    # A larger number keeps its exponent, which shows that it is not exact.
    is_whole = isinstance(content, float) and content.is_integer() and abs(content) < 1e16
    return str(int(content) if is_whole else content) or None


def _delimited(file: File, header_score: HeaderScore) -> list[Sheet]:
    head = file.start(_HEAD_BYTES)
    if not head.removeprefix(BOM_UTF8).strip():
        return []
    lines = head.splitlines(keepends=True)[: MAX_TITLE_ROWS + 1]
    if len(head) == _HEAD_BYTES and len(lines) > 1:
        lines.pop()  # It may end within a character.
    # `csv.Sniffer` finds no separator below a title, so each line is tried as the header with each of them.
    candidates = [
        (next(csv.reader([line[:100_000]], delimiter=mark, skipinitialspace=True), []), mark, n)
        for n, line in enumerate(line.decode("utf-8-sig") for line in lines)
        for mark in ",;\t|"
    ]
    header, delimiter, number = max(candidates, key=lambda row: (header_score(row[0]), -row[2], len(row[0])))
    # Some exports end every row with a separator, or only the header.
    below = [row for row, mark, n in candidates if mark == delimiter and n > number and len(row) > 1]
    if below and len({len(row) for row in below}) == 1:
        width = len(below[0])
        if not any(cell.strip() for row in (header, *below) for cell in row[min(width, len(header)) :]):
            header = [*header, *[""] * width][:width]
    start, skipped = sum(map(len, lines[: number + 1])), Counter()

    def blocks(columns: dict[str, int], keep: BlockFilter, raw: Collection[str] = ()) -> Iterator[Any]:
        types = {str(at): pa.binary() if name in raw else pa.string() for name, at in columns.items()}

        def parse(chunk: bytes) -> tuple[Any, int]:
            block, notes = parse_chunk(file, chunk, delimiter, len(header), types)
            return keep(block.rename_columns(list(columns))), notes

        with reporting_damage(file), file.open() as stream:
            stream.read(start)
            for block, notes in in_threads(parse, chunks(stream)):
                skipped["line that is no row"] += notes
                yield block

    return [Sheet(str(file), header, blocks, below.copy, skipped)]
