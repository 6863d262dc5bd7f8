"""What a reader hands over: a source's stays and results, not yet cleaned."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

Clock = Literal["elapsed", "local", "utc"]
"""What times count from: some start of the source's own, or 1970 without or with a time zone."""


class ResultBatch(NamedTuple):
    """A batch of single results. Each field is (results,)."""

    stay: np.ndarray
    """A row of `SourceData.stays`, or -1."""
    seconds: np.ndarray
    """On any clock that the whole stay shares; NaN if not known."""
    measure: np.ndarray
    """An index into `DataSettings.measures`, or -1 for an unknown test."""
    value: np.ndarray | pa.Array
    """Numbers, or text as the source wrote it."""
    unit: pa.Array | None = None
    """None where the format fixes the units."""
    span: int = 0
    """In a table with a row an hour, the seconds after its time in which a result may have been measured."""

    def where(self, rows: np.ndarray) -> "ResultBatch":
        """Keep the results that a (results,) mask picks."""
        if rows.all():
            return self
        value = self.value[rows] if isinstance(self.value, np.ndarray) else self.value.filter(rows)
        unit = None if self.unit is None else self.unit.filter(rows)
        return ResultBatch(self.stay[rows], self.seconds[rows], self.measure[rows], value, unit, self.span)


def concatenated(batches: list[ResultBatch], *fields: str) -> list[np.ndarray]:
    """Join each of these numeric fields across the batches."""
    return [np.concatenate([getattr(batch, name) for batch in batches]) for name in fields]


@dataclass
class SourceData:
    """All that a reader found in a source. Only `stays` and `results` are needed."""

    stays: pd.DataFrame
    """`patient_id`, `stay_id`, and those other columns of `Cohort.stays` that the source has, with times in
    seconds and demographics as the source writes them."""
    results: Iterable[ResultBatch]
    """Read once, so it may be a generator. Unknown tests and measures that are not needed are skipped."""
    moves: pd.DataFrame | None = None
    """`stay_id, start, end, place` of each spell in an `icu`, on a `ward` or in some `other` place."""
    codes: Callable[[], Iterable[pd.DataFrame]] | None = None
    """Gives `stay, kind, code`, where `stay` is a row of `stays`. Called after `results` has been read."""
    dropped: Counter[str] = field(default_factory=Counter)
    """Lab results that the reader itself left out, by reason."""
    unread: tuple[str, ...] = ()
    """As in `Cohort`."""
    unmatched: tuple[str, ...] | None = None
    """As in `Cohort`. None from a reader that knows its tests by their codes, and so takes no mapping."""
    inventory: pd.DataFrame | None = None
    """As in `Cohort`."""
    format: str | None = None
    """Where a reader tells versions of its format apart."""
    clock: Clock = "elapsed"
    """What the results' seconds count from."""
