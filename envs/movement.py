"""Whether a lab is on the move, from the results of it that were seen lately."""

from typing import NamedTuple, Self

import numpy as np

from ..cohorts import Catalogue

WINDOW_HOURS = 48
TREND_RESULTS, TREND_SHARE = 3, 2 / 3
"""A trend is so many results that run one way, by this share of a sharp change."""
SLACK_HOURS = 0.005
"""Times are float32, and exactly 48 hours must not count as over 48."""


class RecentResults(NamedTuple):
    """Each lab's seen results, latest first. Both fields are (stays, results, labs), padded with NaN."""

    values: np.ndarray
    hours_ago: np.ndarray
    """Counted back from the coming draw."""

    @classmethod
    def none(cls, stays: int, labs: int) -> Self:
        """Make the empty results of new stays. The arrays broadcast into those of running stays."""
        return cls(*np.full((2, stays, 1, labs), np.nan, np.float32))

    @classmethod
    def of_stay(cls, values: np.ndarray, hours_ago: np.ndarray) -> Self:
        """Gather one stay's results, from its (draws, labs) seen values or NaN and the (draws,) ages."""
        recent = np.full((2, 1, len(values) + TREND_RESULTS, values.shape[1]), np.nan, np.float32)
        for lab, column in enumerate(values.T):
            draws = np.flatnonzero(np.isfinite(column))[::-1]
            recent[:, 0, : len(draws), lab] = column[draws], hours_ago[draws]
        return cls(*recent)

    def after(
        self, values: np.ndarray, seen: np.ndarray, gap_hours: np.ndarray, late_hours: np.ndarray | float = 0
    ) -> Self:
        """With one more draw, and without the results that no longer matter to any stay.

        Args:
            values: (stays, labs) the draw's results.
            seen: (stays, labs) which of them were seen.
            gap_hours: (stays,) from that draw to the coming one.
            late_hours: (stays, labs) how long before that draw each was taken, where results are delayed.
        """

        def extended(earlier: np.ndarray, latest: np.ndarray | float) -> np.ndarray:
            stays, results, labs = earlier.shape
            padded = np.full((stays, max(results + 1, TREND_RESULTS) + 1, labs), np.nan, np.float32)
            padded[:, 0], padded[:, 1 : results + 1] = latest, earlier
            return np.where(seen[:, None], padded[:, :-1], padded[:, 1:])

        hours_ago = extended(self.hours_ago, late_hours) + gap_hours[:, None, None]
        kept = max(np.count_nonzero(_in_window(hours_ago).any(axis=(0, 2))), TREND_RESULTS)
        return type(self)(extended(self.values, values)[:, :kept], hours_ago[:, :kept])

    def moved_from(self, limits: Catalogue) -> np.ndarray:
        """Mark the (stays, results, labs) results that make each lab a moving one.

        The last seen value is a sharp change from such a result, within 48 hours, or ends a trend that
        starts at it.
        """
        last, second, third = np.moveaxis(self.values[:, :TREND_RESULTS], 1, 0)
        moved = limits.sharp_change(last[:, None], self.values) & _in_window(self.hours_ago)
        moved[:, 0] = False
        fallen, risen = limits.sharp_bounds(third, TREND_SHARE)
        falling = (third >= second) & (second >= last) & (last <= fallen)
        rising = (third <= second) & (second <= last) & (last >= risen)
        moved[:, TREND_RESULTS - 1] |= falling | rising
        return moved


def _in_window(hours_ago: np.ndarray) -> np.ndarray:
    return hours_ago <= hours_ago[:, :1] + (WINDOW_HOURS + SLACK_HOURS)
