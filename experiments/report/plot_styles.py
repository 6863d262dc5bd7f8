"""Each policy's colour, marker and dashes, which it keeps in every figure."""

from collections.abc import Collection, Iterable
from colorsys import hls_to_rgb
from itertools import chain, count, cycle
from typing import NamedTuple

from matplotlib.colors import to_hex

from .style import BLACK, BLUE, GREEN, GREY, INDIGO, MARKERS, OLIVE, ORANGE, PINK, RED, SKY, TEAL, WINE


class PlotStyle(NamedTuple):
    """How a contest is drawn. The fields are named as Matplotlib's keywords."""

    color: str
    marker: str = "o"
    linestyle: str = "-"


_BROWN, _VIOLET, _LIME, _CRIMSON, _SAND = "#8c510a", "#9b3fe0", "#7cc400", "#e6194b", "#c9b27c"
_ROYAL = "#3b5bdb"
_USUAL = {
    ("lstm", "threshold"): PlotStyle(RED, "s"),
    ("forecaster", "threshold"): PlotStyle(BLUE),
    ("", "ppo"): PlotStyle(GREEN, "^"),
    ("", "a2c"): PlotStyle(TEAL, "h"),
    ("", "dqn"): PlotStyle(INDIGO, "D"),
    ("", "one-step"): PlotStyle(WINE, "p"),
    ("", "greedy-predicted"): PlotStyle(ORANGE, "D"),
    ("", "greedy-last"): PlotStyle(OLIVE, "v", "--"),
    ("", "two-normals"): PlotStyle(PINK, "P"),
    ("", "rules"): PlotStyle(_LIME, "s"),
    ("", "retest-interval"): PlotStyle(_ROYAL, "v"),
    ("", "random"): PlotStyle(GREY, "X"),
    ("", "flipped"): PlotStyle(SKY, ">"),
    ("", "added-back"): PlotStyle(_VIOLET, "<", "--"),
    ("", "hindsight"): PlotStyle(BLACK, "*", ":"),
    ("", "check-all"): PlotStyle(_SAND, "d"),
}
# Black is left for what is no policy, such as the paper's own figures.
_COLOURS = (GREEN, PINK, INDIGO, ORANGE, SKY, WINE, _LIME, _BROWN, OLIVE, _VIOLET, _CRIMSON, TEAL, BLUE, RED)
_GOLDEN_RATIO = 0.618034


def spare_colour(taken: Collection[str]) -> str:
    """Return a colour that is not among `taken`: a palette's if one is left, and else a new hue."""
    hues = (hls_to_rgb(step * _GOLDEN_RATIO % 1, (0.3, 0.62)[step % 2], 0.75) for step in count())
    return next(colour for colour in chain(_COLOURS, map(to_hex, hues)) if colour not in taken)


def plot_styles(contests: Iterable[tuple[str, str]]) -> dict[tuple[str, str], PlotStyle]:
    """Give each (predictor, policy) its style.

    A policy looks the same with every predictor, except that a threshold policy is its predictor's own
    method and has its own style. No two styles share a colour.
    """
    owners = {contest: contest if contest[1] == "threshold" else ("", contest[1]) for contest in contests}
    given = {owner: _USUAL[owner] for owner in owners.values() if owner in _USUAL}
    markers = cycle(MARKERS[2:] + MARKERS[:2])
    for owner in owners.values():
        if owner not in given:
            given[owner] = PlotStyle(spare_colour([style.color for style in given.values()]), next(markers))
    return {contest: given[owner] for contest, owner in owners.items()}
