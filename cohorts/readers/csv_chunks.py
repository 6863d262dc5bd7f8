"""A CSV file cut into chunks of whole rows, which are parsed on several threads."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from io import TextIOWrapper
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .files import File

_BLOCK_BYTES, _SLICE_BYTES, _THREADS = 4 << 20, 1 << 18, 4
# An open quote would swallow the rows after it in silence. It swallows this line too, which shows.
_END = b"\n\x1a\n"
_REST_OF_LINE = re.compile(rb"[^\r\n]*")


def parse_chunk(
    file: File, chunk: bytes, delimiter: str, width: int, types: dict[str, Any]
) -> tuple[pa.Table, int]:
    """Parse a chunk's fields at the positions that `types` has, and count its notes, such as a footer."""
    misfits = []
    reading = pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), use_threads=False)
    reading.block_size = len(chunk) + 1
    parsing = pyarrow.csv.ParseOptions(delimiter=delimiter)
    parsing.invalid_row_handler = lambda row: misfits.append(row) or "skip"
    as_text = pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    as_text.include_columns = list(types)
    block = pyarrow.csv.read_csv(pa.BufferReader(chunk), reading, parsing, as_text)
    notes = [row for row in misfits if row.text.strip(f' \t"{delimiter}')]
    if broken := next((row for row in notes if row.actual_columns > 1 or "\n" in row.text), None):
        line = _line_of(file, broken.text)
        raise OSError(f"{line} has {broken.actual_columns} fields, and the header {width}")
    if (
        width == 1
        and len(block)
        and block.column(0)[-1:].cast(pa.string()).to_pylist() == [_END.decode().strip()]
    ):
        # In a table of one column, the mark at the chunk's end looks like a row.
        return block[:-1], len(notes)
    if not notes or notes.pop().text != _END.decode().strip():
        raise OSError("a quote is never closed")
    # Only where there are more lines than rows can a cell hold several. The mark at the end is a misfit.
    if b'"' in chunk and _count_lines(chunk) > len(block) + len(misfits) - 1:
        _require_no_quoted_rows(file, chunk, delimiter.encode(), width)
    return block, len(notes)


def _count_lines(chunk: bytes) -> int:
    """Count a chunk's lines without its `_END`, whichever line break the file has."""
    # The last byte ends a line, whether it is a line break or not.
    body = np.frombuffer(chunk, np.uint8)[: -len(_END) - 1]
    has_line_feeds = chunk.find(b"\n", 0, len(body)) >= 0
    line_break = ord("\n") if has_line_feeds else ord("\r")
    return int(np.count_nonzero(body == line_break)) + 1


def _require_no_quoted_rows(file: File, chunk: bytes, delimiter: bytes, width: int) -> None:
    """Refuse a quoted cell that holds rows of the table, as the one between two ditto marks does."""
    for start, end in _cells_of_several_lines(chunk, delimiter):
        # In a comment, a blank follows a comma.
        separators = chunk.count(delimiter, start, end) - chunk.count(delimiter + b" ", start, end)
        if separators < width // 2:
            continue
        line_start = _last_line_break(chunk, 0, start) + 1
        line_end = next(_REST_OF_LINE.finditer(chunk, end)).end()
        lines = chunk[line_start:line_end].splitlines()
        is_whole_row = [line.count(delimiter) >= width - 1 for line in lines]
        if is_whole_row[0] and any(is_whole_row[1:]):
            line = _line_of(file, lines[0].decode(errors="replace"))
            raise OSError(f"{line} opens a quote that takes in the rows below it; remove the stray quote")


def _cells_of_several_lines(chunk: bytes, delimiter: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each quoted cell that has a line break."""
    # A quote opens a cell only at the cell's start.
    inner_quote = rb'(?<=[^%s\r\n])"' % re.escape(delimiter)
    cell_of_one_line, any_cell = rb'"(?:[^"\r\n]++|"")*+"', rb'"(?:[^"]++|"")*+"'
    up_to_next = re.compile(rb'(?:[^"]++|%s|%s)*+(%s)' % (inner_quote, cell_of_one_line, any_cell))
    end = 0
    while found := up_to_next.match(chunk, end):
        start, end = found.span(1)
        yield start, end


def _line_of(file: File, row: str) -> str:
    """Say on which line a row starts. Only an error needs this, so the file is read again."""
    first_line = row.splitlines()[0]
    with TextIOWrapper(file.open(), "utf-8", "replace") as lines:
        numbers = (number for number, line in enumerate(lines, 1) if line.rstrip("\n") == first_line)
        return next((f"line {number:,}" for number in numbers), "a line")


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Cut a stream into chunks of whole rows, each followed by `_END`."""
    # Arrow's `open_csv` would do this, but it reads a gzip or archive stream ahead on threads of its own.
    # After an error in a large file those outlive Python, which then hangs or aborts.
    rest = b""
    while block := stream.read(_BLOCK_BYTES):
        if end := _end_of_rows(block, rest.count(b'"')):
            yield b"".join([rest, memoryview(block)[:end], _END])
        rest = block[end:] if end else rest + block
        if len(rest) > _BLOCK_BYTES:
            raise OSError(f"a row is over {_BLOCK_BYTES >> 20} MB")
    yield rest + _END


def _end_of_rows(block: bytes, quotes_before: int) -> int:
    """Find the end of the last line outside quotes; or of the last of all, since a quote may be stray."""
    # Slices that fit the processor's cache are counted several times as fast as the whole block.
    slices = np.array_split(np.frombuffer(block, np.uint8), len(block) // _SLICE_BYTES + 1)
    quotes = quotes_before + sum(np.count_nonzero(part == ord('"')) for part in slices)
    earliest, end, last = max(len(block) - _SLICE_BYTES, 0), len(block), 0
    while (newline := _last_line_break(block, earliest, end)) >= 0:
        quotes -= block.count(b'"', newline, end)
        end, last = newline, last or newline + 1
        if quotes % 2 == 0:
            return newline + 1
    return last


def _last_line_break(block: bytes, start: int, end: int) -> int:
    line_feed = block.rfind(b"\n", start, end)
    return max(line_feed, block.rfind(b"\r", max(start, line_feed), end))


def in_threads(work: Callable[[Any], Any], items: Iterator[Any]) -> Iterator[Any]:
    """Do as `map`, a few items ahead. `Executor.map` would take in all of them at once."""
    with ThreadPoolExecutor(_THREADS) as pool:
        running = deque(pool.submit(work, item) for item in islice(items, _THREADS))
        for item in items:
            running.append(pool.submit(work, item))
            yield running.popleft().result()
        yield from (future.result() for future in running)
