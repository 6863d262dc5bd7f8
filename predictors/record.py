"""Episodes as flat arrays, and what is known of them before each draw."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..cohorts import SEXES, Cohort

USUAL_AGE = 65.0
"""What a predictor is told where the age is unknown."""
# Training takes a longer stay in segments, so that it neither pads a batch nor slows an epoch.
_LONGEST_SEGMENT = 64


class PredictorInput(NamedTuple):
    """All that a predictor may use for the coming draw of each stay. It holds no NaN.

    The leading axes `...` are (stays,) in `Predictor.step`, and (draws, stays) in a `TrainingBatch`. A
    result is seen if it was ordered and then checked.

    Attributes:
        last: (..., labs) the last seen value in the lab's own unit, or else the middle of the normal
            range.
        seen: (..., labs) whether the lab has been seen at all.
        fresh: (..., labs) whether it was seen at the previous draw.
        since: (..., labs) hours from the last seen value, or else from the episode's start, to the coming
            draw.
        ordered: (..., labs) whether the clinicians ordered the lab for the coming draw.
        hours: (...) hours from the episode's first draw to the coming one.
        gap: (...) hours from the previous draw to the coming one.
        previous_gap: (...) the previous draw's own gap, which is 0 for an episode's first.
        sex: (...) a position in `SEXES`.
        race: (...) a position in `RACES`.
        age: (...) in years, and 65 where it is unknown.
        context: (..., features) what `Predictor.context` gave for this draw.
    """

    last: np.ndarray
    seen: np.ndarray
    fresh: np.ndarray
    since: np.ndarray
    ordered: np.ndarray
    hours: np.ndarray
    gap: np.ndarray
    previous_gap: np.ndarray
    sex: np.ndarray
    race: np.ndarray
    age: np.ndarray
    context: np.ndarray

    def at(self, index: Any) -> Self:
        """Index the leading axes of every field alike, as in `known.at(stays)`."""
        return type(self)(*(field[index] for field in self))


class TrainingBatch(NamedTuple):
    """Stays side by side, for training on all their draws at once.

    Attributes:
        record: The record that they come from.
        stays: (stays,) their positions in its cohort.
        rows: (draws, stays) the record's rows to predict, padded with the blank row 0.
        known: What is known before each of those draws. Nothing is ordered in the padding.
    """

    record: "Record"
    stays: np.ndarray
    rows: np.ndarray
    known: PredictorInput

    @property
    def values(self) -> np.ndarray:
        """The (draws, stays, labs) true results, which mean something only where `known.ordered`."""
        return self.record.values.take(self.rows, axis=0)


class Record:
    """A cohort's episodes as flat arrays of the true results, with one row a draw, stay after stay.

    Row 0 is blank: it pads batches, and stands for "never seen". Every flag is false where a lab was not
    ordered.

    Args:
        episodes: The stays.
        context: (draws, features) what `Predictor.context` gave for them, if anything.

    Attributes:
        cohort: The episodes that it was made from.
        catalogue: Their labs.
        starts: (stays,) the row of each stay's first draw.
        lengths: (stays,) each stay's number of draws.
        values: (rows, labs) the results, with the middle of the normal range where a lab was not ordered.
        ordered: (rows, labs) whether the draw holds the lab.
        abnormal: (rows, labs) whether the result lies outside the normal range.
        critical: (rows, labs) whether it is critical.
        adjacent: (rows, labs) whether this draw and the one before it both hold the lab.
        transition: (rows, labs) whether, of two adjacent results, one is normal and the other abnormal.
        hours: (rows,) hours since the episode's first draw.
        gap: (rows,) hours since the previous draw.
        sex: (rows,) a position in `SEXES`.
        race: (rows,) a position in `RACES`.
        age: (rows,) in years.
        context: (rows, features) the given context.
    """

    def __init__(self, episodes: Cohort, context: np.ndarray | None = None) -> None:
        self.cohort, self.catalogue = episodes, episodes.catalogue
        draws, stays = episodes.draws, episodes.stays
        self.starts, self.lengths = draws.offsets[:-1] + 1, draws.lengths

        values = _below_blank(draws.values, np.nan)
        self.ordered = ~np.isnan(values)
        self.sex = self._by_row(stays["sex"].to_numpy(np.int8))
        self.race = self._by_row(stays["race"].to_numpy(np.int8))
        self.age = self._by_row(stays["age"].fillna(USUAL_AGE).to_numpy(np.float32))
        self.abnormal = self.catalogue.abnormal(values, self.sex)
        self.critical = self.catalogue.critical(values)
        np.copyto(values, self.catalogue.middle[SEXES.index("unknown")], where=~self.ordered)
        self.values = values

        first_hours = self._by_row(draws.hours[draws.offsets[:-1]])
        self.hours = (_below_blank(draws.hours, 0) - first_hours).astype(np.float32)
        self.gap = np.diff(self.hours, prepend=np.float32(0))
        self.gap[self.starts] = 0
        self.context = _below_blank(draws.values[:, :0] if context is None else context, 0)

        self.adjacent = self.ordered & np.roll(self.ordered, 1, axis=0)
        """Whether this draw and the one before it both hold the lab."""
        self.adjacent[self.starts] = False
        self.transition = self.adjacent & (self.abnormal != np.roll(self.abnormal, 1, axis=0))

    @cached_property
    def new_critical(self) -> np.ndarray:
        """The (rows, labs) critical results whose previous result in the episode was not critical."""
        new = self.critical.copy()
        first_row = self._by_row(self.starts)
        for lab in range(len(self.catalogue)):
            rows = np.flatnonzero(self.ordered[:, lab])
            new[rows[1:], lab] &= ~self.critical[rows[:-1], lab] | (rows[:-1] < first_row[rows[1:]])
        return new

    def known(self, rows: np.ndarray, seen_at: np.ndarray) -> PredictorInput:
        """Gather what a predictor may know before some draws.

        Args:
            rows: (...) the coming draws.
            seen_at: (..., labs) the row at which each lab was last seen, or 0 for never.

        Returns:
            The predictor's input, with the same leading axes.
        """
        labs = len(self.catalogue)
        hours = self.hours.take(rows)
        seen = seen_at > 0
        return PredictorInput(
            last=self.values.take(seen_at * labs + np.arange(labs)),
            seen=seen,
            fresh=seen & (seen_at == rows[..., None] - 1),
            since=hours[..., None] - self.hours.take(seen_at),
            ordered=self.ordered.take(rows, axis=0),
            hours=hours,
            gap=self.gap.take(rows),
            previous_gap=self.gap.take(rows - 1, mode="clip"),
            sex=self.sex.take(rows),
            race=self.race.take(rows),
            age=self.age.take(rows),
            context=self.context.take(rows, axis=0),
        )

    def shuffled_groups(self, size: int, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Deal the stays into the groups of one training epoch, in random order.

        Stays of similar length go together, so that there is little padding. A long stay is cut into
        segments.

        Args:
            size: The mean number of stays in a group. Each group has about equally many draws.
            rng: Shuffles the groups, and the stays of equal length.

        Yields:
            The arguments of `batch`: (stays,) positions, and their (draws, stays) rows from the first draw
                on.
        """
        steps = self.lengths - 1
        segments = np.ceil(steps / _LONGEST_SEGMENT).astype(np.intp)
        stay = np.repeat(np.arange(len(steps)), segments)
        first_segment = np.cumsum(segments) - segments
        done = (np.arange(len(stay)) - first_segment[stay]) * _LONGEST_SEGMENT
        starts, steps = self.starts[stay] + done, np.minimum(steps[stay] - done, _LONGEST_SEGMENT)
        order = np.argsort(steps + rng.random(len(steps)))
        group_of = (np.cumsum(steps[order]) - 1) * math.ceil(len(order) / size) // steps.sum()
        groups = np.split(order, np.flatnonzero(np.diff(group_of)) + 1)
        for group in (groups[index] for index in rng.permutation(len(groups))):
            draw = np.arange(steps[group].max() + 1)[:, None]
            yield stay[group], (starts[group] + draw) * (draw <= steps[group])

    def batch(self, stays: np.ndarray, rows: np.ndarray, visible: np.ndarray | bool = True) -> TrainingBatch:
        """Make a training batch of the draws after each stay's first.

        Args:
            stays: (stays,) positions in the cohort.
            rows: (draws, stays) their rows from the first draw on, padded with 0.
            visible: (draws, stays, labs) the results that count as checked. By default, all of them.

        Returns:
            The batch, which has one draw fewer than `rows`.
        """
        seen = self.ordered.take(rows, axis=0) & visible
        seen_at = np.maximum.accumulate(seen * rows[..., None])[:-1]
        return TrainingBatch(self, stays, rows[1:], self.known(rows[1:], seen_at * (rows[1:, :, None] > 0)))

    def _by_row(self, by_stay: np.ndarray) -> np.ndarray:
        return _below_blank(np.repeat(by_stay, self.lengths), 0)


def _below_blank(rows: np.ndarray, blank: float) -> np.ndarray:
    return np.concatenate([np.full((1, *rows.shape[1:]), blank, rows.dtype), rows])
