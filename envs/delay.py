"""Results that are known only some hours after their draw."""

import numpy as np

from ..predictors import Record
from .movement import SLACK_HOURS


class Delay:
    """Holds checked results back until some hours have passed. A stay's first draw is never held back.

    Each stay carries `checked_at`, which is (stays, draws, labs): the row at which each lab had last been
    checked, as it stood after each of the stay's latest draws, latest first.

    Args:
        record: The stays.
        hours: How long a result takes.
    """

    def __init__(self, record: Record, hours: float) -> None:
        rows = np.arange(1, len(record.hours))
        first_row = np.repeat(np.concatenate([[0], record.starts]), np.concatenate([[1], record.lengths]))
        self._awaited = np.zeros(len(record.hours), np.intp)
        """(rows,) how many of the draws just before each row are not yet known at it."""
        self._depth = 0
        while len(rows):
            self._depth += 1
            earlier = rows - self._depth
            too_recent = record.hours[rows] - record.hours[earlier] < hours - SLACK_HOURS
            rows = rows[too_recent & (earlier > first_row[rows])]
            self._awaited[rows] += 1

    def start(self, seen_at: np.ndarray) -> np.ndarray:
        """Make the `checked_at` of new stays, from the (stays, labs) rows seen at their first draw."""
        return np.repeat(seen_at[:, None], self._depth, axis=1)

    def advance(
        self, checked_at: np.ndarray, seen_at_once: np.ndarray, row: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add one draw, and find what is known at the next.

        Args:
            checked_at: What `start` or the previous call returned.
            seen_at_once: (stays, labs) what would be last seen if this draw's results were known at once.
            row: (stays,) the draw.

        Returns:
            The new `checked_at`, and the (stays, labs) row of each lab's last known result.
        """
        latest = np.maximum(checked_at[:, 0], seen_at_once)
        checked_at = np.concatenate([latest[:, None], checked_at[:, :-1]], axis=1)
        return checked_at, checked_at[np.arange(len(row)), self._awaited.take(row + 1, mode="clip")]
