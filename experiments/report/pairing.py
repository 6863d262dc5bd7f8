"""Comparing two contests on the same patients: at equal reduction, or each at its best return."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

import numpy as np

from ..evaluation.intervals import share
from .run_tables import Contest, Row, RunTables, bounded

Direction = Literal["better", "worse", "unclear"]


class Measured(NamedTuple):
    """A figure with the ends of its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, row: Row, name: str) -> Self:
        """Read a figure from its three columns of a table's row."""
        return cls(*(row[column] for column in bounded(name)))


class PairedComparison(NamedTuple):
    """One metric of two contests, measured on the same patients.

    Attributes:
        ours: The first contest's value.
        theirs: Its rival's value.
        difference: Ours less theirs.
        ratio: Ours over theirs.
        direction: Whether ours is clearly better, clearly worse, or neither.
        reduction: The share of tests that both omit. It is NaN where each has its own.
    """

    ours: float
    theirs: float
    difference: Measured
    ratio: Measured
    direction: Direction
    reduction: float = np.nan


def at_reduction(run: RunTables, contest: Contest, metric: str, reduction: float) -> Measured:
    """Read a metric and its interval off a contest's curve, where it omits exactly `reduction`."""
    return Measured(*(run.curve(contest, name, np.array([reduction]))[0] for name in bounded(metric)))


def common_reduction(run: RunTables, contests: Iterable[Contest]) -> float:
    """Find the reduction nearest to the target that all the contests' curves pass through, or NaN."""
    omitting = [reductions for contest in contests for reductions in run.reductions(contest)]
    lowest = max(reductions.min(initial=np.inf) for reductions in omitting)
    highest = min(reductions.max(initial=0) for reductions in omitting)
    return float(np.clip(run.config.target_reduction, lowest, highest)) if lowest <= highest else np.nan


def paired(
    run: RunTables, ours: Contest, rival: Contest, metric: str, reduction: float | None = None
) -> PairedComparison:
    """Compare two contests at equal reduction. A win needs enough patients and a clear interval.

    Settings that were tuned to one target omit unlike shares of other patients' tests, so the figures
    are read off the two curves. The interval joins the curves' own intervals, and is narrowed as much as
    pairing the patients narrowed it at the tuned settings.

    Args:
        run: The run that holds both.
        ours: The first contest.
        rival: The other.
        metric: A metric of the `differences` table.
        reduction: Where to compare, if not at the `common_reduction`. Nothing is known of the pairing
            there, so the interval is not narrowed.
    """
    tuned = run.difference(ours, rival, metric)
    narrowing = np.ones(2)
    if reduction is None:
        reduction = common_reduction(run, [ours, rival])
        value, low, high = Measured.of(tuned, "difference")
        unpaired = _margins(*(Measured.of(run.standing(each), metric) for each in (ours, rival)))
        narrowing = np.nan_to_num(share(np.array([value - low, high - value]), unpaired), nan=1)
    first, second = (at_reduction(run, each, metric, reduction) for each in (ours, rival))
    gap, (below, above) = first.value - second.value, narrowing * _margins(first, second)
    tuned_ratio = np.array(Measured.of(tuned, "ratio"))
    ratio = share(np.array(first.value), np.array(second.value)) * share(tuned_ratio, tuned_ratio[0])
    difference = Measured(gap, gap - below, gap + above)
    direction = _direction(run, difference, metric)
    return PairedComparison(first.value, second.value, difference, Measured(*ratio), direction, reduction)


def paired_returns(run: RunTables, ours: Contest, rival: Contest) -> PairedComparison:
    """Compare two contests' returns, each at the setting that was tuned for return."""
    row = run.difference(ours, rival, "mean_return", "return")
    first, second = (run.standing(each, "return")["mean_return"] for each in (ours, rival))
    difference = Measured.of(row, "difference")
    direction = _direction(run, difference, "mean_return")
    return PairedComparison(first, second, difference, Measured.of(row, "ratio"), direction)


def _direction(run: RunTables, difference: Measured, metric: str) -> Direction:
    is_higher, is_lower = difference.low > 0, difference.high < 0
    if run.too_few or not (is_higher or is_lower):
        return "unclear"
    return "better" if is_higher == (metric == "mean_return") else "worse"


def _margins(first: Measured, second: Measured) -> np.ndarray:
    """Return how far an unpaired difference's interval reaches below it, and above it."""
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return np.array([below, above])
