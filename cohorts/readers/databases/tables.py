"""What the readers of hospital databases share: finding tables, times, values and stays."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ....common.errors import DrawlessError
from ...cleaning import distinct
from ...draws import DAY
from ..arrow import Column, pc
from ..files import File, naming
from ..sheets import text, whole
from ..times import Clock, read_times

NEW_STAY_AFTER = 7 * DAY
BOUND = r"(?i)^\s*(?P<sign>[<>]=|[<>≤≥]|less than|greater than)"
"""A pattern for the start of a censored result."""
_CLOCKS = {"utc": "has a time zone", "local": "has no time zone", "elapsed": "counts elapsed time"}
_NO_PATIENT = -2
_GATHERED_ROWS = 1 << 16


class Tables:
    """A database's tables by name, in any letter case, plain or gzipped, and the clock that they share.

    Args:
        files: The database's files.
        day_first: The order of day and month, where the dates do not show it.
    """

    def __init__(self, files: Sequence[File], day_first: bool | None) -> None:
        self._files, self._day_first = files, day_first
        self._first_on_clock: dict[Clock, str] = {}

    @property
    def clock(self) -> Clock:
        """The clock of the times that were read so far."""
        clocks: list[Clock] = [*self._first_on_clock, "elapsed"]
        return clocks[0]

    def get(self, name: str) -> File | None:
        """Return the file of a table, or None if the database lacks it."""
        found = sorted((file for file in self._files if file.stem == name), key=lambda file: len(file.name))
        if len({file.path.parent for file in found}) > 1:
            raise DrawlessError(f"both {found[0]} and {found[-1]} are there; name the folder of one source")
        return found[0] if found else None

    def __getitem__(self, name: str) -> File:
        return self.parts(name, required=True)[0]

    def parts(self, name: str, *, required: bool = False) -> list[File]:
        """List the files of a table that may be a folder of parts, as a warehouse exports it."""
        whole_table = self.get(name)
        in_folder = [file for file in self._files if file.path.parent.name.lower() == name]
        if required and not (whole_table or in_folder):
            raise DrawlessError(f"{self._files[0].path.parent}: the table '{name}' is missing")
        return [whole_table] if whole_table else in_folder

    def frame(
        self, name: str, required: str, optional: str = "", times: str = "", dates: str = ""
    ) -> pd.DataFrame:
        """Read a small table as text, with the columns named in `times` and `dates` as seconds.

        Columns are named as for `scan`. A table that the database lacks has no rows.
        """
        parts = []
        for file in self.parts(name):
            table = whole(file, required, optional)
            columns = {column: self.seconds(file, table, column) for column in times.split()}
            columns |= {column: self.dates(file, table[column]) for column in dates.split()}
            texts = [column for column in table.column_names if column not in columns]
            parts.append(
                pd.DataFrame({column: text(table[column]).to_pandas() for column in texts} | columns)
            )
        if not parts:
            empty = pd.DataFrame(columns=f"{required} {optional}".split(), dtype=str)
            return empty.astype(dict.fromkeys(f"{times} {dates}".split(), float))
        return pd.concat(parts, ignore_index=True)

    def seconds(self, file: File, block: pa.Table, column: str) -> np.ndarray:
        """Read a column of times as (rows,) seconds, and refuse it if earlier ones were on another clock."""
        with naming(file):
            seconds, clock = read_times(block[column], day_first=self._day_first)
        if clock not in self._first_on_clock and not np.isnan(seconds).all():
            self._first_on_clock[clock] = f"'{column}' in {file.path.name} {_CLOCKS[clock]}"
            if len(self._first_on_clock) > 1:
                clocks = ", but ".join(self._first_on_clock.values())
                raise DrawlessError(f"{file.path.parent}: {clocks}; write all times the same way")
        return seconds

    def dates(self, file: File, column: Column) -> np.ndarray:
        """Read a column of dates as (rows,) seconds. Dates have no zone, so they go with any clock."""
        with naming(file):
            return read_times(column, day_first=self._day_first).seconds


def one_each(table: pd.DataFrame, key: str, file: File) -> pd.DataFrame:
    """Keep one row for each `key` of one or more columns. Copies are dropped, and disagreement refused."""
    columns = key.split()
    table = table.reset_index(drop=True).dropna(subset=columns).drop_duplicates()
    if len(twice := table.loc[table.duplicated(columns), columns]):
        first, second = table.index[(table[columns] == twice.iloc[0]).all(axis=1)][:2] + 1
        raise DrawlessError(
            f"{file}: rows {first} and {second} under the header have one {columns[-1]}, and disagree"
        )
    return table.reset_index(drop=True)


def numbers(column: Column | pd.Series) -> np.ndarray:
    """Read a column as (rows,) numbers, with NaN for what is not one."""
    entries, row = distinct(text(pa.array(column, pa.string()) if isinstance(column, pd.Series) else column))
    return np.asarray(pd.to_numeric(entries, errors="coerce"), float)[row]


def each(column: Column, read: Callable[[Any], Any], dtype: type = np.intp) -> np.ndarray:
    """Apply `read` to every entry as text, calling it once for each distinct one."""
    entries, row = distinct(text(column))
    return np.array([read(entry) for entry in entries], dtype)[row]


def gathered(blocks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join blocks that a filter has left small, since each costs some milliseconds whatever its size."""
    held = []
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) >= _GATHERED_ROWS:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)


def measure_indices(column: Column, ids: Mapping[str, int]) -> np.ndarray:
    """Return (rows,) the index of the measure that each entry is the id of, or -1."""
    position = pc.index_in(text(column), pa.array(list(ids), pa.string())).fill_null(len(ids))
    return np.array([*ids.values(), -1], np.int8).take(position.to_numpy())


def _looked_up(column: Column, indices: Mapping[Any, int]) -> np.ndarray:
    """Do as `measure_indices`, for a mapping that is too large to hand to Arrow for each block."""
    entries, row = distinct(text(column))
    return np.fromiter(map(indices.get, entries, repeat(-1)), np.int32, len(entries)).take(row)


def best_value(number: Column, written: Column, comments: Column | None = None) -> pa.Array:
    """Take the source's number, unless it has none or its text says that the number is only a bound.

    Args:
        number: The value as a number.
        written: The value as text.
        comments: MIMIC-IV's, into which it moves a censored result.
    """
    value, written = text(number), text(written)
    # The pattern is slow, so texts that start with a digit, and so sort from "0" to ":", are spared it.
    no_digit_first = pc.or_(pc.less(written, "0"), pc.greater(written, ":")).fill_null(False)
    from_text = no_digit_first.to_numpy(zero_copy_only=False)
    from_text[from_text] = np.asarray(pc.match_substring_regex(written.filter(no_digit_first), BOUND))
    from_text |= value.is_null().to_numpy(zero_copy_only=False)
    if not from_text.any():
        return value
    texts = written.filter(from_text)
    if comments is not None:
        comment = text(comments.filter(from_text))
        is_hidden = pc.equal(texts, "___").fill_null(True)
        use_comment = pc.and_(is_hidden, pc.match_substring_regex(comment, r"^\D").fill_null(False))
        texts = pc.if_else(use_comment, comment, texts)
    return pc.replace_with_mask(value, pa.array(from_text), texts)


def nearest(rows: pd.DataFrame, others: pd.DataFrame, by: list[str], **how: Any) -> pd.DataFrame:
    """Find for each of `rows` the one of `others` that agrees in `by` and is nearest in the time `at`.

    Args:
        rows: In order of time.
        others: The same.
        by: Columns of text, in which one blank equals another.
        **how: As for `pandas.merge_asof`, which by default looks back in time.

    Returns:
        The other row's columns, and its time as `found`, with NaN where there is none.
    """
    rows, others = rows.reindex(columns=[*by, "at"]), others.assign(found=others["at"])
    # As objects, since pandas cannot join two empty columns of Arrow strings.
    rows, others = (
        table.astype(dict.fromkeys(by, object)).fillna(dict.fromkeys(by, "")) for table in (rows, others)
    )
    return pd.merge_asof(rows, others, on="at", by=by, **how)


def with_stay_ids(stays: pd.DataFrame) -> pd.DataFrame:
    """Give each stay a `stay_id`: its `source_id` if that is its own alone, or else `PATIENT-NUMBER`."""
    number = stays.groupby("patient_id")["start"].rank(method="first", na_option="bottom")
    counted = stays["patient_id"].astype(str) + "-" + number.astype(int).astype(str)
    is_shared = stays["source_id"].duplicated(keep=False)
    return stays.assign(stay_id=stays["source_id"].mask(is_shared).fillna(counted))


class StayFinder:
    """Finds each result's row of `stays`, by its stay's id, its patient and its time.

    The id is the column `source_id` where there is one, and otherwise `stay_id`.
    """

    def __init__(self, stays: pd.DataFrame) -> None:
        stays = stays.reset_index(drop=True)
        stay_id, ids = pd.factorize(stays["source_id" if "source_id" in stays else "stay_id"])
        patient, patient_ids = pd.factorize(stays["patient_id"])
        self._ids = {name: index for index, name in enumerate(ids)}
        self._patients = {name: index for index, name in enumerate(patient_ids)} | {None: _NO_PATIENT}
        # In each of these arrays, the last entry answers for the index -1.
        self._stay_ids = np.append(stays["stay_id"].to_numpy(object), "")
        self._patient_of = np.append(patient, _NO_PATIENT)
        self._by_id = np.full(len(ids) + 1, -1, np.int32)
        is_unique = (stay_id >= 0) & ~pd.Index(stay_id).duplicated(keep=False)
        self._by_id[stay_id[is_unique]] = np.flatnonzero(is_unique)

        pairs = pd.Index(self._pair(stay_id, patient))
        is_shared = (stay_id >= 0) & ~is_unique & ~pairs.duplicated(keep=False)
        self._pairs, self._by_pair = pairs[is_shared], np.append(np.flatnonzero(is_shared), -1)

        timed = stays.assign(patient=patient).dropna(subset="start")
        timed = timed.sort_values(["patient", "start", "stay_id"])
        self._by_start = np.append(timed.index, -1)
        self._starts = timed["patient"].to_numpy() + 1j * timed["start"].to_numpy(float)
        self._ends = np.append(np.nan_to_num(timed["end"].to_numpy(float), nan=np.inf), np.nan)

    def __call__(self, stay_id: Column) -> np.ndarray:
        """Return (rows,) the one stay that each id names, or -1."""
        return self._by_id[_looked_up(stay_id, self._ids)]

    def of(self, patient_id: Column, stay_id: Column, seconds: np.ndarray | None = None) -> np.ndarray:
        """Return (rows,) each row's stay by its patient and id together, or else by its patient and time.

        Args:
            patient_id: A row without one goes by its stay's id alone.
            stay_id: An id that names another patient's stay is not followed.
            seconds: (rows,) times, or None for a table that has none.
        """
        patient = _looked_up(patient_id, self._patients)
        id_index = _looked_up(stay_id, self._ids)
        stay = self._by_id[id_index]
        stay[(self._patient_of[stay] != patient) & (patient != _NO_PATIENT)] = -1
        if len(self._pairs):
            loose = np.flatnonzero((stay < 0) & (patient >= 0))
            pair = self._pairs.get_indexer(pd.Index(self._pair(id_index[loose], patient[loose])))
            stay[loose] = self._by_pair[pair]
        if seconds is not None:
            loose = np.flatnonzero(stay < 0)
            stay[loose] = self._by_time(patient[loose], seconds[loose])
        return stay

    def stay_ids(self, patient_id: Any, source_id: Any, start: Any) -> np.ndarray:
        """Do as `of` for columns of a DataFrame, and return each row's `stay_id`, or ""."""
        patient_id, source_id = (
            pa.array(ids, pa.string(), from_pandas=True) for ids in (patient_id, source_id)
        )
        return self._stay_ids[self.of(patient_id, source_id, start.to_numpy(float))]

    def or_by_time(self, stay_id: Column, patient_id: Column, seconds: np.ndarray) -> np.ndarray:
        """Return (rows,) each row's stay by its id or, where it has none, by its patient and time."""
        stay = self(stay_id)
        loose = np.flatnonzero(stay_id.is_null().to_numpy(zero_copy_only=False))
        stay[loose] = self.by_time(patient_id.take(loose), seconds[loose])
        return stay

    def by_time(self, patient_id: Column, seconds: np.ndarray) -> np.ndarray:
        """Return (rows,) the patient's stay that holds each time, or -1."""
        return self._by_time(_looked_up(patient_id, self._patients), seconds)

    def _by_time(self, patient: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        latest = np.searchsorted(self._starts, patient + 1j * np.nan_to_num(seconds), "right") - 1
        stay = self._by_start[latest]
        is_within = (self._patient_of[stay] == patient) & (seconds <= self._ends[latest])
        return np.where(is_within, stay, -1)

    def _pair(self, id_index: np.ndarray, patient: np.ndarray) -> np.ndarray:
        return id_index.astype(np.int64) * len(self._patients) + patient


def stays_between_gaps(patient_id: Column, seconds: np.ndarray) -> pd.DataFrame:
    """Cut a source that names no stays at gaps of over a week, into `patient_id, stay_id, start, end`."""
    names, patient = distinct(text(patient_id))
    times = pd.DataFrame({"patient": patient, "at": seconds}).dropna().drop_duplicates()
    times = times.loc[times["patient"] < len(names) - 1].sort_values(["patient", "at"])
    opens = ~(times.groupby("patient")["at"].diff() <= NEW_STAY_AFTER)
    stays = times.groupby(opens.cumsum()).agg(
        patient=("patient", "first"), start=("at", "min"), end=("at", "max")
    )
    ids = [names[index] for index in stays["patient"]]
    counts = stays.groupby("patient").cumcount() + 1
    stays = stays.assign(patient_id=ids, stay_id=[f"{name}-{n}" for name, n in zip(ids, counts, strict=True)])
    return stays.drop(columns="patient").reset_index(drop=True)
