"""The companion studies' answers in words, each of which follows from figures and their intervals.

A resampled value has shape (1 + resamples,), as in `Bootstrap`. All of one call are from the same resamples.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .bootstrap import interval

_GUESS = 0.5
_SIGNIFICANT = 0.05


def best_model(areas: Mapping[str, np.ndarray]) -> str:
    """Name the model with the highest resampled AUROC, and say whether it clearly leads the next."""
    best, second, *_ = sorted(areas, key=lambda name: -areas[name][0])
    lead, low, high = _bounds(areas[best] - areas[second])
    gap = _signed(lead, low, high)
    if low > 0:
        return f"Prefer the {best}, whose lead in AUROC over the next model is clear: {gap}."
    return f"No model is clearly best: the lead in AUROC of the {best} over the {second} is {gap}."


def can_be_foreseen(name: str, row: Mapping[Any, Any]) -> str:
    """Say whether the best model, `name`, foresees the event, from its row of the leaderboard."""
    if not row["auroc_low"] > _GUESS:
        return "Not on this evidence: no model is clearly better than a guess."
    opening = "Yes" if row["ppv_low"] >= 0.5 and row["events_warned_low"] >= 0.5 else "Only in part"
    if np.isnan(row["ppv"]):
        return f"{opening}: the best model ({name}) ranks the hours better than a guess, but raises no alarm."
    return (
        f"{opening}: the best model ({name}) warns of {row['events_warned']:.0%} of the events, and "
        f"{row['ppv']:.0%} of its alarms are right."
    )


def against_clock(clock: np.ndarray, network: np.ndarray) -> str:
    """Say whether the time since the record began, as a score of its own, beats the network."""
    lead, low, high = _bounds(clock - network)
    if low > 0:
        verdict = "The clock alone clearly beats the network"
    elif lead > 0:
        verdict = "The clock alone beats the network, though within chance"
    elif high < 0:
        verdict = "The network clearly beats the clock alone"
    else:
        verdict = "The network is not clearly better than the clock alone"
    return (
        f"{verdict}: the hours since a record began have an AUROC of {clock[0]:.3f}, against "
        f"the network's {network[0]:.3f}, a difference of {_signed(lead, low, high)}."
    )


def clock_gives_it_away(clock: np.ndarray, network: np.ndarray, lead_at_same_hour: np.ndarray) -> str:
    """Answer the question, from the two AUROCs and the network's lead over ViEWS at the same hour."""
    _, clock_low, clock_high = _bounds(clock)
    if clock_low > _GUESS:
        opening = "In part." if _bounds(clock - network)[2] < 0 else "Yes."
    else:
        # Events that come early are given away as surely as those that come late.
        opening = "In part: the events come early in a record." if clock_high < _GUESS else "Not clearly."
    lead, low, high = _bounds(lead_at_same_hour)
    if np.isnan(lead):
        return f"{opening} {against_clock(clock, network)}"
    verdict = "has no clear lead over ViEWS"
    if low > 0:
        verdict = "still leads ViEWS"
    elif high < 0:
        verdict = "falls behind ViEWS"
    return (
        f"{opening} {against_clock(clock, network)} Among hours that are equally far into their stays, the "
        f"network {verdict}: the difference in AUROC is {_signed(lead, low, high)}."
    )


def risks_are_right(p_values: Mapping[str, float]) -> str:
    """Say which equations' risks the Hosmer-Lemeshow test rejects, from its p for each."""
    wrong = [f"the {name}" for name, p in p_values.items() if p < _SIGNIFICANT]
    others = [f"the {name}" for name, p in p_values.items() if not p < _SIGNIFICANT]
    if not wrong:
        return "Nothing shows otherwise: the deaths differ from the risks by no more than chance."
    verdict = f"the risks of {' and '.join(wrong)} cannot be taken at face value"
    if not others:
        return f"No: {verdict}."
    return f"In part: {verdict}, while those of {' and '.join(others)} are within chance of the deaths."


def orders_can_be_foreseen(row: Mapping[Any, Any]) -> str:
    """Say whether the network tells which stays get a test, from its row of the leaderboard."""
    if row["macro_auroc_low"] > _GUESS:
        return "In part: the network is clearly better than a list of the commonest tests."
    return "Not on this evidence: the network is not clearly better than a list of the commonest tests."


def _bounds(resampled: np.ndarray) -> tuple[float, float, float]:
    value, low, high = interval("value", resampled).values()
    return value, low, high


def _signed(value: float, low: float, high: float) -> str:
    return f"{value:+z.3f} ({low:+z.3f} to {high:+z.3f})"
