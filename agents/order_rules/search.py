"""The search for each panel's best short rule, at every price of a miss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...cohorts import SEXES, Catalogue
from ...envs import Replay
from ...envs.movement import SLACK_HOURS
from ..base import Policy
from ..rollout import roll_out
from .rule import Range, Rule, result_ages

TOLERATED = np.geomspace(0.002, 0.4, 56)
"""The settings that rules are found for: how many important results one more skipped order may hide."""
_HOURS = np.array([36, 30, 24, 18, 12, 6])
_LONGEST_HOURS = 48
# Real misses are too few to place a limit by, so the forecast of them counts for more.
_FORECAST_SHARE = 0.75
# A limit lengthens the rule, so it must first prevent this many misses.
_NEW_LIMIT_COST = 1.0
_CUT_OFF = np.linspace(0.005, 0.45, 20)
"""The shares of a lab's results that one limit may leave out."""
_MAX_ORDERS = 40_000
# A rule for fewer orders, or for a smaller share of those that no guard claims, is not worth holding.
_FEWEST_SKIPPED, _LEAST_SHARE = 30, 0.05


class Step(NamedTuple):
    """A rule, which applies above a setting until a looser one takes over."""

    setting: float
    rule: Rule


class Orders(NamedTuple):
    """Draws, each with what was known before it and what omitting its labs would hide.

    Every field is (draws, labs).
    """

    last: np.ndarray
    hours: np.ndarray
    ordered: np.ndarray
    claimed: np.ndarray
    misses: np.ndarray

    @classmethod
    def played(cls, replay: Replay, skipping: Policy) -> "Orders":
        """Gather the draws of a replay under a policy that skips some, so that results of all ages occur."""
        parts = []
        for step in roll_out(replay, skipping, [skipping.setting]):
            seen = step.observation
            misses = replay.important(step.pending, step.omission_outcomes).astype(np.float32)
            if replay.predictor.forecasts_costs:
                expected = np.minimum(seen.p_action + seen.p_change, 1)
                misses += _FORECAST_SHARE * (expected - misses)
            claimed = seen.free & np.isinf(step.score)
            parts.append((replay.layout.last_values(seen), result_ages(seen), seen.free, claimed, misses))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def free_for(self, labs: np.ndarray) -> "Orders":
        """Keep the draws in which a rule could skip the panel of these (labs,), and only its orders."""
        ordered = self.ordered & labs
        is_ruled_out = (ordered & (self.claimed | (self.hours >= _LONGEST_HOURS - SLACK_HOURS))).any(axis=1)
        rows = np.flatnonzero(ordered.any(axis=1) & ~is_ruled_out)
        rows = rows[:: 1 + len(rows) // _MAX_ORDERS]
        return Orders(*(field[rows] for field in self._replace(ordered=ordered)))


class _Limit(NamedTuple):
    """One limit that a rule may have, with the values that it may take."""

    lab: str | None
    """None for the age of the results."""
    end: str
    choices: np.ndarray
    """From the loosest to the tightest."""
    passed: np.ndarray
    """(orders,) how many of the choices each order passes."""


def search_rules(orders: Orders, panel: str, catalogue: Catalogue, max_labs: int) -> list[Step]:
    """Find a panel's rules, from the tightest to the loosest. Each skips all that the one before it does.

    Args:
        orders: The draws to search on.
        panel: The panel.
        catalogue: The labs.
        max_labs: The most labs that a rule may name.
    """
    orders = orders.free_for(catalogue.in_panel[:, catalogue.panels.index(panel)])
    misses = (orders.misses * orders.ordered).sum(axis=1)
    oldest = np.where(orders.ordered, orders.hours, 0).max(axis=1)
    passed = np.count_nonzero(oldest[:, None] < _HOURS - SLACK_HOURS, axis=1)
    limits = [_Limit(None, "max", _HOURS, passed)]
    for lab in catalogue.labs_of(panel):
        limits += _limits_on(orders, lab, catalogue)

    tightness, is_held = _tighten(limits, misses)
    while len(labs := _labs_named(limits, tightness)) > max_labs:
        least_useful = max(labs, key=lambda lab: _gain_without(lab, limits, tightness, is_held, misses))
        limits = [limit for limit in limits if limit.lab is None or limit.lab in set(labs) - {least_useful}]
        tightness, is_held = _tighten(limits, misses)

    steps: list[Step] = []
    for setting, chosen in zip(TOLERATED[is_held], tightness[is_held], strict=True):
        rule = _rule(limits, chosen, catalogue)
        if not steps or rule != steps[-1].rule:
            steps.append(Step(float(setting), rule))
    return steps


def _limits_on(orders: Orders, lab: str, catalogue: Catalogue) -> list[_Limit]:
    """Make a lab's lower and upper limit, with round values that are spread over its results."""
    column = catalogue.names.index(lab)
    is_ordered = orders.ordered[:, column]
    if not is_ordered.any():
        return []
    values, width = orders.last[:, column], float(catalogue.width[0, column])
    round_steps = np.outer([1, 5], 10.0 ** np.arange(-8, 8)).ravel()
    step = round_steps[np.abs(np.log(round_steps / (width / 10))).argmin()]
    quantiles = np.quantile(values[is_ordered], [_CUT_OFF, 1 - _CUT_OFF])
    lows, highs = (np.unique(np.round(np.round(each / step) * step, 8)) for each in quantiles)
    # A range that left out the most normal results would fit chance, or puzzle whoever had to approve it.
    middle = catalogue.middle[SEXES.index("unknown"), column]
    lows, highs = lows[lows <= middle], highs[highs >= middle]
    at_least = np.searchsorted(lows, values + step / 1000, "right")
    at_most = len(highs) - np.searchsorted(highs, values - step / 1000)
    return [
        _Limit(lab, "min", lows, np.where(is_ordered, at_least, len(lows))),
        _Limit(lab, "max", highs[::-1], np.where(is_ordered, at_most, len(highs))),
    ]


def _tighten(limits: Sequence[_Limit], misses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Start from a rule without limits at the highest setting, and tighten it as the setting falls.

    A skipped order gains the setting and loses its misses. Each move is the one that gains most for the
    root of the orders that it gives up, since taking the largest gain first would give up too many.

    Returns:
        (settings, limits) how many of each limit's choices an order must pass, and (settings,) whether
        that rule is worth holding.
    """
    passed = np.stack([limit.passed for limit in limits])
    tightness, is_held = np.zeros((len(TOLERATED), len(limits)), int), np.zeros(len(TOLERATED), bool)
    fewest = max(_FEWEST_SKIPPED, _LEAST_SHARE * len(misses))
    # One histogram serves all limits, since each has its own row of cells.
    size = max(len(limit.choices) for limit in limits) + 1
    first_cell = size * np.arange(len(limits))[:, None]
    is_choice = np.arange(size) < np.array([len(limit.choices) for limit in limits])[:, None]

    def given_up(weights: np.ndarray) -> np.ndarray:
        sums = np.bincount((passed + first_cell).ravel(), np.tile(weights, len(limits)), size * len(limits))
        return sums.reshape(len(limits), size).cumsum(axis=1)

    current = np.zeros(len(limits), int)
    orders, prevented = given_up(np.ones_like(misses)), given_up(misses)
    for position in reversed(range(len(TOLERATED))):
        while len(misses) >= fewest:
            gain = prevented - TOLERATED[position] * orders - _NEW_LIMIT_COST * (current == 0)[:, None]
            merit = np.where(is_choice & (orders > 0), gain / np.sqrt(orders.clip(min=1)), 0)
            limit, choice = np.unravel_index(merit.argmax(), merit.shape)
            if merit[limit, choice] <= 0:
                break
            current[limit] = choice + 1
            is_kept = passed[limit] > choice
            passed, misses = passed[:, is_kept], misses[is_kept]
            orders, prevented = given_up(np.ones_like(misses)), given_up(misses)
        # A rule that loses on the whole is no rule, even where no single limit can mend it.
        if len(misses) < fewest or misses.sum() >= TOLERATED[position] * len(misses):
            break
        tightness[position], is_held[position] = current, True
    return tightness, is_held


def _labs_named(limits: Sequence[_Limit], tightness: np.ndarray) -> list[str]:
    """List the labs that any rule names."""
    named = (limit.lab for limit, chosen in zip(limits, tightness.T, strict=True) if chosen.any())
    return [lab for lab in dict.fromkeys(named) if lab]


def _gain_without(
    lab: str, limits: Sequence[_Limit], tightness: np.ndarray, is_held: np.ndarray, misses: np.ndarray
) -> float:
    """Sum what the rules would gain without their limits on a lab, relative to each one's setting."""
    passed = np.stack([limit.passed for limit in limits])
    is_other = np.array([limit.lab != lab for limit in limits])
    gain = 0.0
    for setting, chosen in zip(TOLERATED[is_held], tightness[is_held], strict=True):
        is_skipped = (passed >= (chosen * is_other)[:, None]).all(axis=0)
        gain += float((1 - misses[is_skipped] / setting).sum())
    return gain


def _rule(limits: Sequence[_Limit], chosen: np.ndarray, catalogue: Catalogue) -> Rule:
    within_hours, ends = float(_LONGEST_HOURS), {}
    for limit, tightness in zip(limits, chosen, strict=True):
        if tightness and limit.lab:
            ends.setdefault(limit.lab, {})[limit.end] = float(limit.choices[tightness - 1])
        elif tightness:
            within_hours = float(limit.choices[tightness - 1])
    last = {lab: Range(**given, unit=catalogue[lab].unit) for lab, given in ends.items()}
    return Rule(last=last, within_hours=within_hours)
