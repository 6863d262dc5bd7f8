"""Figures and lists, as they read in a sentence."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

NAMES = {
    "reduction": "tests omitted",
    "wrong_calls": "wrong calls",
    "transitions_missed": "transitions missed",
    "new_criticals_hidden": "new criticals hidden",
    "changes_hidden": "sharp changes hidden",
    "important_hidden": "important results hidden",
    "value_error": "value error",
    "cost_avoided": "cost avoided",
    "panels_avoided": "panels avoided",
    "draws_avoided": "draws avoided",
    "needles_avoided": "needles avoided",
    "mean_return": "return per stay",
    "accuracy": "accuracy on omitted results",
    "transitions_checked": "transitions checked",
}
_PLAIN = ("value_error", "mean_return")


def is_share(metric: str) -> bool:
    """Tell whether a metric is a fraction, which is shown as percent."""
    return metric not in _PLAIN


def formatted(value: float, metric: str = "", places: int = 1) -> str:
    """Write a metric's value: a share as percent to `places` decimals, any other to two, NaN as "none"."""
    if isnan(value):
        return "none"
    return f"{value:z.{places}%}" if is_share(metric) else f"{value:z.2f}"


def estimate(row: Mapping[Any, Any], metric: str, places: int = 1) -> str:
    """Write a row's metric with its interval, such as "3.1% (2.8% to 3.4%)"."""
    value, low, high = (formatted(row[metric + end], metric, places) for end in ("", "_low", "_high"))
    return value if isnan(row[f"{metric}_low"]) else f"{value} ({low} to {high})"


def difference(gap: Sequence[float], metric: str) -> str:
    """Write what follows "a difference of", from a difference in a metric and the ends of its interval."""
    scale, unit = (100, " points") if is_share(metric) else (1, "")
    value, low, high = (f"{scale * figure:+z.2f}" for figure in gap)
    return "unknown size" if isnan(gap[1]) else f"{value}{unit} ({low} to {high})"


def percent(share: float) -> str:
    """Write a share with a decimal only if it has one, such as "20%" or "17.5%"."""
    return f"{round(100 * share, 1):g}%"
