"""Reading a ward's CSV file without the few patients whose lines would have all of it refused."""

import csv
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ...cohorts import DataSettings, Rows, read_rows
from ...cohorts.identity import id_key
from ...cohorts.readers.export.columns import map_columns
from ...cohorts.readers.export.names import NameMatcher
from ...cohorts.readers.files import File
from ...cohorts.readers.sheets import MAX_TITLE_ROWS, open_sheets
from ...common.errors import DrawlessError

MAX_BROKEN_PATIENTS = 10
"""With more, the fault is the table's own, such as its way of writing dates."""


def read_ward_rows(source: DataSettings, upload: File | None) -> tuple[Rows, File | None]:
    """Do as `read_rows`, but let a broken line, such as one with a cell too many, cost only its patient.

    Returns:
        The rows, in whose `patients` each such patient has the refusal. And `upload`, or else the table
            without those patients.
    """
    try:
        return read_rows(source, upload), upload
    except DrawlessError:
        file = upload or File(Path(source.path or "").expanduser())
        is_text_file = file.name.endswith((".csv", ".tsv", ".txt")) and (upload or file.path.is_file())
        lines = _Lines.of(file, source) if is_text_file else None
        if not (lines and (without_broken := lines.read_without_broken())):
            raise
        return without_broken


class _Lines:
    """The lines of a text table, each with the key of its patient's id, or "" for none."""

    def __init__(self, file: File, source: DataSettings, lines: list[str], ids: list[str]) -> None:
        self._file, self._source, self._lines = file, source, lines
        self._owners = list(map(id_key, ids))
        self._written = {key: written for key, written in zip(self._owners, ids, strict=True) if key}

    @classmethod
    def of(cls, file: File, source: DataSettings) -> "_Lines | None":
        """Read a table's lines, or give None if it is not certain whose each one is."""
        names = NameMatcher(source)
        sheet = open_sheets(file, names.header_score)[0]
        if (column := map_columns(sheet, names).roles.get("patient_id")) is None:
            return None
        with file.open() as stream:
            lines = [line.decode("utf-8-sig", "surrogateescape") for line in stream.read().splitlines()]
        layouts = (
            (number + 1, delimiter)
            for number, line in enumerate(lines[: MAX_TITLE_ROWS + 1])
            for delimiter in ",;\t|"
            if _cells(line, delimiter) == sheet.header
        )
        if (layout := next(layouts, None)) is None:
            return None
        first_row, delimiter = layout
        rows, width = [_cells(line, delimiter) for line in lines[first_row:]], len(sheet.header)
        ids = [row[column].strip() if len(row) > max(column, 1) else "" for row in rows]
        widths = [len(row) for row in rows if len(row) > 1]
        sure_ids = {name for name, row in zip(ids, rows, strict=True) if len(row) == width}
        # A short last line may be where the file was cut off, and a stray separator may shift an id.
        is_cut_off = bool(widths) and widths[-1] < width
        if is_cut_off or (column > 0 and set(ids) - sure_ids - {""}):
            return None
        return cls(file, source, lines, [""] * first_row + ids)

    def read_without_broken(self) -> tuple[Rows, File] | None:
        """Read the table without the patients who are refused alone, or give None if that does not help."""
        patients = list(self._written)
        broken = dict(islice(self._broken(patients), MAX_BROKEN_PATIENTS + 1))
        if not 0 < len(broken) <= min(MAX_BROKEN_PATIENTS, len(patients) - 1):
            return None
        file = self._with_only(set(patients) - broken.keys())
        rows = read_rows(self._source, file)
        read = {id_key(patient): (patient, problem) for patient, problem in rows.patients.items()}
        read |= {key: (self._written[key], refusal) for key, refusal in broken.items()}
        in_order = [read.pop(key) for key in patients if key in read]
        return rows._replace(patients=dict([*in_order, *read.values()])), file

    def _broken(self, patients: list[str]) -> Iterator[tuple[str, str]]:
        """Halve the patients until each that is refused stands alone, and yield it with its refusal."""
        try:
            read_rows(self._source, self._with_only(set(patients)))
        except DrawlessError as refusal:
            if len(patients) == 1:
                yield patients[0], str(refusal).removeprefix(f"{self._file}: ")
            elif middle := len(patients) // 2:
                yield from self._broken(patients[:middle])
                yield from self._broken(patients[middle:])

    def _with_only(self, patients: Collection[str]) -> File:
        # Blank lines keep the others' numbers, which a refusal may give.
        owned = zip(self._lines, self._owners, strict=True)
        kept = [line if not owner or owner in patients else "" for line, owner in owned]
        return replace(self._file, content="\n".join(kept).encode(errors="surrogateescape"))


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
