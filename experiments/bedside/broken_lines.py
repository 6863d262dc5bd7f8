"""Reading a ward's CSV file without the few patients whose lines would have all of it refused."""

import csv
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ...cohorts import DataSettings, Rows, read_rows
from ...cohorts.identity import id_key
from ...cohorts.readers.export.columns import map_columns
from ...cohorts.readers.export.names import NameMatcher
from ...cohorts.readers.files import File
from ...cohorts.readers.sheets import MAX_TITLE_ROWS, HeaderScore, open_sheets
from ...common.errors import DrawlessError

MAX_BROKEN_PATIENTS = 10
"""With more, the fault is the table's own, such as its way of writing dates."""
_MAX_LINE = 100_000

Reader = Callable[[File], object]
"""Reads a table, or refuses it with a `DrawlessError`."""


def read_ward_rows(source: DataSettings, upload: File | None) -> tuple[Rows, File | None]:
    """Do as `read_rows`, but let a broken line, such as one with a cell too many, cost only its patient.

    Returns:
        The rows, in whose `patients` each such patient has the refusal. And `upload`, or else the table
            without those patients.
    """
    table, names = upload or source.path or "", NameMatcher(source)
    try:
        rows = read_rows(source, upload)
    except DrawlessError:
        lines = TextTable.of(table, names, names.header_score)
        broken = lines.broken_patients(lambda file: read_rows(source, file)) if lines else {}
        if not lines or not 0 < len(broken) < len(lines.patients):
            raise
        table = upload = lines.without(broken)
        rows = read_rows(source, upload)
        read = {id_key(patient): (patient, problem) for patient, problem in rows.patients.items()}
        read |= {id_key(patient): (patient, refusal) for patient, refusal in broken.items()}
        in_order = [read.pop(key) for key in lines.patients if key in read]
        rows = rows._replace(patients=dict([*in_order, *read.values()]))
    if rows.skipped_lines and (lines := TextTable.of(table, names, names.header_score)):
        lone_ids = dict.fromkeys(lines.lone_ids(rows.patients), "a line holds nothing but this id")
        rows = rows._replace(patients=rows.patients | lone_ids)
    return rows, upload


class TextTable:
    """The lines of a text table that has a column of patients.

    Attributes:
        patients: Each id as it is written, by its `id_key`, in the table's order.
    """

    def __init__(
        self, file: File, lines: list[str], first_row: int, delimiter: str, column: int, width: int
    ) -> None:
        self._file, self._lines, self._first_row, self._delimiter = file, lines, first_row, delimiter
        rows = [_cells(line, delimiter) for line in lines[first_row:]]
        ids = [row[column].strip() if len(row) > max(column, 1) else "" for row in rows]
        self._owners = [""] * first_row + list(map(id_key, ids))
        self.patients = {id_key(written): written for written in ids if written}

        widths = [len(row) for row in rows if len(row) > 1]
        sure_ids = {name for name, row in zip(ids, rows, strict=True) if len(row) == width}
        # A short last line may be where the file was cut off, and a stray separator may shift an id.
        is_cut_off = bool(widths) and widths[-1] < width
        self._are_owners_certain = not (is_cut_off or (column > 0 and set(ids) - sure_ids - {""}))

    @classmethod
    def of(cls, table: str | File, names: NameMatcher, header_score: HeaderScore) -> "TextTable | None":
        """Read the lines of a table or its path, or give None if it is no text file with patients' ids."""
        file = table if isinstance(table, File) else File(Path(table).expanduser())
        if not file.name.endswith((".csv", ".tsv", ".txt")) or not (file is table or file.path.is_file()):
            return None
        sheet = open_sheets(file, header_score)[0]
        if (column := map_columns(sheet, names).roles.get("patient_id")) is None:
            return None
        with file.open() as stream:
            lines = [line.decode("utf-8-sig", "surrogateescape") for line in stream.read().splitlines()]
        for number, line in enumerate(lines[: MAX_TITLE_ROWS + 1]):
            for delimiter in ",;\t|":
                if _cells(line, delimiter) == sheet.header:
                    return cls(file, lines, number + 1, delimiter, column, len(sheet.header))
        return None

    def broken_patients(self, read: Reader) -> dict[str, str]:
        """Give each patient whose lines alone are refused, with why, unless the fault is the table's own."""
        if not self._are_owners_certain:
            return {}
        broken = dict(islice(self._broken(list(self.patients), read), MAX_BROKEN_PATIENTS + 1))
        return broken if len(broken) <= MAX_BROKEN_PATIENTS else {}

    def without(self, patients: Collection[str]) -> File:
        """Make the table without the lines of some patients."""
        return self._with_only(self.patients.keys() - set(map(id_key, patients)))

    def lone_ids(self, patients: Collection[str]) -> list[str]:
        """List the lines of a single cell that may be the id of someone besides `patients`."""
        # Unlike `_cells`, this keeps the lines of a quoted cell together.
        try:
            rows = list(csv.reader(self._lines[self._first_row :], delimiter=self._delimiter))
        except csv.Error as error:
            raise DrawlessError(f"{self._file}: {error}") from None
        last_row = max((at for at, row in enumerate(rows) if len(row) > 1), default=0)
        known, shapes, found = set(map(id_key, patients)), set(map(_shape, patients)), []
        for at, row in enumerate(rows):
            if len(row) != 1 or not (cell := row[0].strip()) or id_key(cell) in known:
                continue
            # A footer is more likely a note, and so is any such line in one patient's table.
            is_among_rows, is_ward, is_like_id = at < last_row, len(patients) > 1, _shape(cell) in shapes
            if (is_among_rows and is_ward) or (is_like_id and (is_among_rows or is_ward)):
                found.append(cell)
        return found

    def _broken(self, keys: list[str], read: Reader) -> Iterator[tuple[str, str]]:
        """Halve the patients until each that is refused stands alone, and yield it with its refusal."""
        try:
            read(self._with_only(set(keys)))
        except DrawlessError as refusal:
            if len(keys) == 1:
                yield self.patients[keys[0]], str(refusal).removeprefix(f"{self._file}: ")
            elif middle := len(keys) // 2:
                yield from self._broken(keys[:middle], read)
                yield from self._broken(keys[middle:], read)

    def _with_only(self, keys: Collection[str]) -> File:
        # Blank lines keep the others' numbers, which a refusal may give.
        owned = zip(self._lines, self._owners, strict=True)
        kept = [line if not owner or owner in keys else "" for line, owner in owned]
        return replace(self._file, content="\n".join(kept).encode(errors="surrogateescape"))


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:_MAX_LINE]], delimiter=delimiter, skipinitialspace=True), [])


def _shape(name: str) -> str:
    """Write an id so that it equals the others of its kind, such as `bed 4` and `Bed 12`."""
    return re.sub(r"\d+", "0", id_key(name))
