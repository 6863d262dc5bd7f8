"""What an action may do: guards force checks, and an allowance limits them."""

import numpy as np

from ..cohorts.savings import Savings
from ..common.errors import DrawlessError
from ..common.settings import unknown
from .guards import Guards
from .layout import Layout
from .movement import SLACK_HOURS, RecentResults
from .observation import Observation


def guarded_labs(
    guards: Guards, layout: Layout, observation: Observation, recent: RecentResults
) -> tuple[np.ndarray, RecentResults]:
    """Find the free labs that guards insist on checking. Call it once for each draw, in order.

    Args:
        guards: The guards.
        layout: The labs, and whether their results are delayed.
        observation: What is known before the draw.
        recent: What the previous call returned for these stays, or else `RecentResults.none`.

    Returns:
        The (stays, labs) mask of the claimed labs, and the recent results with the newly seen ones added.
    """
    if guards.beyond_action or guards.moving:
        gap_hours, newly_seen, late_hours = 24 * observation.gap, observation.fresh, 0
        if layout.task.delay or observation.arrived is not None:
            late_hours = 24 * observation.since - gap_hours[:, None]
            noted_already = late_hours > recent.hours_ago[:, 0] - SLACK_HOURS
            newly_seen = (observation.seen > 0) & ~noted_already
        recent = recent.after(layout.last_values(observation), newly_seen, gap_hours, late_hours)
    claimed = np.zeros_like(observation.free)
    for claim in guards.claims(observation, recent, layout.catalogue).values():
        claimed |= claim
    return claimed & observation.free, recent


class Constraints:
    """Prices checks in the unit of a task's allowance, and holds actions to it and to the guards.

    In the methods, `left` is (stays,), or None without an allowance, and `forced` is the (stays, labs)
    mask of what the guards check, or None without guards.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.task = layout, layout.task
        for lab in self.task.guards.always_check if self.task.guards else ():
            if lab not in layout.catalogue.names:
                raise DrawlessError(
                    f"guards.always_check: {unknown('lab', lab, list(layout.catalogue.names))}"
                )
        # An item is what is paid for once if any of its labs is checked: the draw, a panel or a tube.
        if self.task.unit == "millilitres":
            tubes = Savings().for_labs(layout.catalogue).tubes.values()
            in_item = np.array([[lab.panel in tube.panels for tube in tubes] for lab in layout.catalogue])
            prices = [tube.millilitres for tube in tubes]
        else:
            in_item = layout.catalogue.in_panel if self.task.unit == "panels" else np.ones((layout.labs, 1))
            prices = [1] * in_item.shape[1]
        self._in_item, self._prices = in_item.astype(np.float32), np.array(prices, np.float32)

    def price(self, checks: np.ndarray) -> np.ndarray:
        """Compute the (...) price of each (..., labs) mask of checks."""
        return np.minimum(checks.astype(np.float32) @ self._in_item, 1) @ self._prices

    def left(self, hours: np.ndarray, spent: np.ndarray) -> np.ndarray:
        """Compute what is left of the allowance, some (stays,) hours after the first draw."""
        left = self.task.allowance - spent  # pyright: ignore[reportOptionalOperand, reportOperatorIssue]
        if self.task.refill:
            days = (hours.astype(float) + SLACK_HOURS) // 24
            # Three refills of a third must pay for one draw.
            left = np.round(left + self.task.refill * days, 6)
        return left

    def if_affordable(self, checks: np.ndarray, left: np.ndarray | None) -> np.ndarray:
        """Keep each stay's row of the (stays, labs) checks if what is left pays for it, and else clear it."""
        return checks if left is None else checks & (self.price(checks) <= left)[:, None]

    def permitted(self, wanted: np.ndarray, left: np.ndarray | None, forced: np.ndarray | None) -> np.ndarray:
        """Add the guards' labs to the (stays, labs) wanted. If that costs too much, only theirs are kept."""
        if forced is None:
            return self.if_affordable(wanted, left)
        return self.if_affordable(wanted | forced, left) | forced

    def masks(self, ordered: np.ndarray, left: np.ndarray | None, forced: np.ndarray | None) -> np.ndarray:
        """Mark the actions that check what the guards force, only what is ordered, and no more than is left.

        Returns:
            (stays, actions) for a `Discrete` space. Otherwise (stays, 2 * groups): whether each group may be
            omitted, and then whether it may be checked. Groups that may each be checked can still cost too
            much together.
        """
        layout = self.layout
        forced = np.zeros_like(ordered) if forced is None else forced
        is_ordered, is_forced = layout.groups(ordered), layout.groups(forced)
        choices = layout.action_labs if layout.discrete else layout.action_groups.T > 0
        affordable = True
        if left is not None:
            affordable = self.price((choices & ordered[:, None]) | forced[:, None]) <= left[:, None]
        if layout.discrete:
            takes = layout.groups(choices).T
            return ~(~is_ordered @ takes) & ~(is_forced @ ~takes) & affordable
        return np.stack([~is_forced, is_ordered & affordable], axis=2).reshape(len(ordered), -1)
