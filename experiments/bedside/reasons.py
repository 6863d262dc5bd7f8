"""Why a lab is checked or omitted, in a clinician's words."""

import math

import numpy as np

from ...cohorts import Catalogue
from ...envs import PendingDraw
from ...envs.movement import RecentResults
from ...predictors.reward import PENALTIES

_SMALLEST = 1e-4


def percent(chance: float) -> str:
    """Write a chance as percent. No forecast is certain, so none is rounded to 0% or 100%."""
    return "<1%" if chance < 0.005 else ">99%" if chance >= 0.995 else f"{chance:.0%}"


def forecast_digits(low: float, value: float, high: float) -> list[str]:
    """Write a forecast and its interval with about the digits that a laboratory reports."""
    size = max(abs(value), (high - low) / 10, _SMALLEST)
    digits = 0 if size >= 15 else 1 + max(0, math.ceil(math.log10(1.5 / size)))
    return [f"{each:z.{digits}f}" for each in (low, value, high)]


def duration(hours: float) -> str:
    """Write a span of time, such as "1 hour" or "2.5 hours"."""
    number = f"{round(float(hours), 1):.10g}"
    return "1 hour" if number == "1" else f"{number} hours"


def dangers(recent: RecentResults, catalogue: Catalogue) -> list[dict[str, str]]:
    """Say, for each lab of one stay, why its own results call for a check, by the name of the guard."""
    limits = catalogue.completed
    values, hours_ago, moved_from = recent.values[0], recent.hours_ago[0], recent.moved_from(limits)[0]
    critical, beyond_action = limits.critical(values[0]), limits.beyond_action(values[0])
    by_lab: list[dict[str, str]] = [{} for _ in limits]
    for lab in np.flatnonzero(critical | beyond_action | moved_from.any(axis=0)):
        name, last = limits.names[lab], values[0, lab]
        result = f"the last result, {last:g},"
        if critical[lab]:
            by_lab[lab]["last_critical"] = f"{result} was critical"
        elif beyond_action[lab]:
            low, high = limits.action_low[lab], limits.action_high[lab]
            side, limit = ("below", low) if last < low else ("above", high)
            by_lab[lab]["beyond_action"] = f"{result} was {side} the action limit of {limit:g}"
        if len(starts := np.flatnonzero(moved_from[:, lab])):
            start = starts[np.abs(values[starts, lab] - last).argmax()]
            verb = "fell" if last < values[start, lab] else "rose"
            hours = duration(hours_ago[start, lab] - hours_ago[0, lab])
            by_lab[lab]["moving"] = f"{name} {verb} from {values[start, lab]:g} to {last:g} in {hours}"
    return by_lab


class Reasons:
    """The reasons that follow from a batch's forecasts. Each method takes a stay's and a lab's position.

    Args:
        pending: The stays' coming draws.
        catalogue: Their labs.
        terms: By key of `PENALTIES`, the (stays, labs) parts of what the policy weighs.
    """

    def __init__(self, pending: PendingDraw, catalogue: Catalogue, terms: dict[str, np.ndarray]) -> None:
        known, prediction = pending.known, pending.prediction
        self._seen, self._since = known.seen.tolist(), known.since.tolist()
        self._p_abnormal = prediction.p_abnormal.tolist()
        self._penalties = [PENALTIES[name] for name in terms]
        self._expected = np.array([penalty.expected(prediction) for penalty in self._penalties])
        self._terms = np.array(list(terms.values()))

        low, high = catalogue.low[known.sex], catalogue.high[known.sex]
        side = np.where(prediction.value < (low + high) / 2, "low", "high")
        call = np.where(prediction.p_abnormal > 0.5, side, "normal")
        before = np.select([known.last < low, known.last > high], ["low", "high"], "normal")
        self._call, self._stays_so = call.tolist(), (known.seen & (before == call)).tolist()
        dangers = (prediction.p_critical, prediction.p_change, prediction.p_action)
        self._p_important = np.sum([chance for chance in dangers if chance is not None], axis=0)

    def check(self, stay: int, lab: int) -> str:
        """Name the harm that weighs most for the lab."""
        heaviest = self._terms[:, stay, lab].argmax()
        unexpected = "a normal" if self._p_abnormal[stay][lab] > 0.5 else "an abnormal"
        chance = percent(self._expected[heaviest, stay, lab])
        return self._penalties[heaviest].reason.format(chance=chance, unexpected=unexpected)

    def omit(self, stay: int, lab: int) -> str:
        """Give the call on the lab's next result, and say how sure it is."""
        p_abnormal, verb = self._p_abnormal[stay][lab], "stay" if self._stays_so[stay][lab] else "be"
        sure = percent(max(p_abnormal, 1 - p_abnormal))
        return f"{sure} likely to {verb} {self._call[stay][lab]}; {self.last_seen(stay, lab)}"

    def check_all(self, stay: int, labs: list[int]) -> dict[int, str]:
        """Give the reason to check a whole panel's labs, for the one whose harms weigh most."""
        riskiest = labs[self._terms[:, stay, labs].sum(axis=0).argmax()]
        in_panel = f"{self._bound(stay, labs)} of an important result in the panel"
        return {riskiest: f"{self.check(stay, riskiest)}, and {in_panel}"}

    def omit_all(self, stay: int, labs: list[int]) -> str:
        """Give the reason to omit a whole panel's labs."""
        oldest = max(labs, key=self._since[stay].__getitem__)
        return f"{self._bound(stay, labs)} chance of an important result; {self.last_seen(stay, oldest)}"

    def _bound(self, stay: int, labs: list[int]) -> str:
        """Bound the chance that any of some labs has an important result, by the sum of their chances."""
        chance = float(self._p_important[stay, labs].sum())
        return "under 1%" if chance < 0.01 else f"up to {min(math.ceil(100 * chance), 100)}%"

    def last_seen(self, stay: int, lab: int) -> str:
        """Say how old the lab's last seen value will be at the draw."""
        if not self._seen[stay][lab]:
            return "no result to go by"
        return f"last seen {duration(self._since[stay][lab])} ago"
