"""Timed rows of many stays, stored end to end so that a long stay pads no other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """Timed rows of many stays, in which stay `i` owns rows `offsets[i]:offsets[i + 1]`, in time order."""

    names: tuple[str, ...]
    offsets: np.ndarray
    """(stays + 1,) int64"""
    hours: np.ndarray
    """(rows,) float64, since the stay's first lab result."""
    values: np.ndarray
    """(rows, names) float32, NaN where nothing was measured."""

    @classmethod
    def empty(cls, stays: int) -> Self:
        """Return a series of so many stays, with no rows and no columns."""
        return cls((), np.zeros(stays + 1, np.int64), np.zeros(0), np.zeros((0, 0), np.float32))

    @classmethod
    def from_rows(
        cls, names: tuple[str, ...], stays: int, stay: np.ndarray, hours: np.ndarray, values: np.ndarray
    ) -> Self:
        """Build a series of `stays` stays from rows in order, where `stay` is (rows,) each row's owner."""
        return cls(names, np.searchsorted(stay, np.arange(stays + 1)), hours, np.asarray(values, np.float32))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put the stays of several series end to end, with every column that any of them has."""
        names = tuple(dict.fromkeys(name for part in parts for name in part.names))
        offsets = np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)]))
        values, first = np.full((offsets[-1], len(names)), np.nan, np.float32), 0
        for part in parts:
            values[first : first + len(part.hours), [names.index(name) for name in part.names]] = part.values
            first += len(part.hours)
        return cls(names, offsets, np.concatenate([part.hours for part in parts]), values)

    @property
    def lengths(self) -> np.ndarray:
        """(stays,) the number of rows of each stay."""
        return np.diff(self.offsets)

    @property
    def stay(self) -> np.ndarray:
        """(rows,) the stay that owns each row."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)

    def spans(self, starts: np.ndarray, lengths: np.ndarray) -> Self:
        """Return a series whose stay `i` is the `lengths[i]` rows from `starts[i]`."""
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        rows = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return replace(self, offsets=offsets, hours=self.hours[rows], values=self.values[rows])

    def select(self, stays: np.ndarray) -> Self:
        """Keep the stays at these positions, in that order."""
        return self.spans(self.offsets[stays], self.lengths[stays])

    def where(self, rows: np.ndarray) -> Self:
        """Keep every stay, with only the rows that a (rows,) mask picks."""
        offsets = np.concatenate([[0], np.cumsum(rows)])[self.offsets]
        return replace(self, offsets=offsets, hours=self.hours[rows], values=self.values[rows])

    def with_columns(self, names: tuple[str, ...]) -> Self:
        """Return the same rows with exactly these columns; one that is absent here is all NaN."""
        values = np.full((len(self.hours), len(names)), np.nan, np.float32)
        for column, name in enumerate(names):
            if name in self.names:
                values[:, column] = self.values[:, self.names.index(name)]
        return replace(self, names=names, values=values)

    def during(self, spells: pd.DataFrame, lag: float = 0) -> np.ndarray:
        """Tell (rows,) whether each lies in a `stay, start, end` spell, or up to `lag` hours after it."""
        stay, start, end = (spells[name].to_numpy() for name in ("stay", "start", "end"))
        change = np.zeros(len(self.hours) + 1, np.int32)
        np.add.at(change, self.offsets[stay] + self.rows_until(stay, start - 1e-6), 1)
        np.add.at(change, self.offsets[stay] + self.rows_until(stay, np.minimum(end + lag, 1e9)), -1)
        return np.cumsum(change[:-1]) > 0

    def rows_until(self, stay: np.ndarray, hours: np.ndarray) -> np.ndarray:
        """Count, for each pair of `stay` and `hours`, that stay's rows at or before that time."""
        # Complex numbers sort by their real part first, which makes this one search over all stays.
        ends = np.searchsorted(self.stay + 1j * self.hours, stay + 1j * hours, side="right")
        return ends - self.offsets[stay]
