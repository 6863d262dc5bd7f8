"""The two kinds of chart that comparisons are drawn as: curves over the reduction, and rows of dots."""

from collections.abc import Iterable, Sequence
from textwrap import fill
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .formatting import NAMES, is_share
from .plot_styles import PlotStyle, spare_colour
from .run_tables import Contest, RunTables
from .style import FONT_SIZE, GREY, INK, ROW_NAMES, WIDTH, plot_grid

_UNITS = {"value_error": "Value error, in range widths"}
_NAME_LENGTH = 22


def label_axis(axis: Axis, metric: str, text: str = "", ticks: int = 6) -> None:
    """Label an axis with a metric's name, or with `text`, and show its shares as percent."""
    name = _UNITS.get(metric) or NAMES.get(metric, metric.replace("_", " ")).capitalize()
    axis.set_label_text(text or name, fontsize=FONT_SIZE)
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    if is_share(metric):
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 6):zg}%"))


def draw_curve(
    axes: Axes,
    run: RunTables,
    contest: Contest,
    metric: str,
    reach: float,
    *,
    label: str = "",
    band: bool = False,
    checked: bool = False,
    table: str = "frontier",
    ticks: int = 6,
    style: PlotStyle | None = None,
) -> None:
    """Draw a contest's metric against the reduction, as its setting varies.

    Args:
        axes: The plot to draw on.
        run: The run that holds the curve.
        contest: The predictor and policy.
        metric: A column of the frontier.
        reach: The largest reduction to draw.
        label: The legend's text, if not the contest's own label.
        band: Whether to shade the 95% interval.
        checked: Whether the x axis is the share checked, as in the paper, and not the share omitted.
        table: `frontier`, or `train_frontier`, which is drawn dashed.
        ticks: The most ticks on the x axis.
        style: How to draw it, if not in the contest's own style.
    """
    reductions = np.linspace(0, reach, 61)
    x = 1 - reductions if checked else reductions
    style = style or run.plot_styles[contest]
    if table != "frontier":
        style = style._replace(marker="", linestyle="--")
    drawn = [str(line.get_color()) for line in axes.lines if not str(line.get_label()).startswith("_")]
    if style.color in drawn:
        # Such as one policy under two predictors.
        style = style._replace(
            color=spare_colour([*drawn, *(each.color for each in run.plot_styles.values())])
        )
    # Staggered markers show both of two curves that coincide.
    spacing = {"markevery": (1 + 3 * len(axes.lines) % 11, 12), "markersize": 4.5, "linewidth": 1.4}
    y = run.curve(contest, metric, reductions, table)
    axes.plot(x, y, label=label or run.label(contest), **style._asdict(), **spacing)
    if band:
        low, high = (run.curve(contest, metric + end, reductions, table) for end in ("_low", "_high"))
        axes.fill_between(x, low, high, color=style.color, alpha=0.13, linewidth=0)
    axes.set_xlim((1 - reach, 1) if checked else (0, reach))
    label_axis(axes.xaxis, run.config.target_metric, "Tests checked" if checked else "", ticks)
    label_axis(axes.yaxis, metric)


class DotSeries(NamedTuple):
    """One series of a dot chart.

    Attributes:
        frame: The metrics with their bounds. Its index gives the rows' positions in the chart.
        style: The dots' colour and marker.
        label: The legend's text.
        offset: How far the dots lie below their rows, as a share of a row.
        hollow: Whether the dots are white inside.
    """

    frame: pd.DataFrame
    style: PlotStyle
    label: str = ""
    offset: float = 0
    hollow: bool = False


def row_plots(rows: Sequence[str], count: int) -> tuple[Figure, list[Axes]]:
    """Make `count` plots side by side, with one row for each of `rows` at y = 0, 1, 2 and so on.

    The rows' names stand once at the left, and stay in view when a narrow screen scrolls the plots.
    """
    names = [fill(row, _NAME_LENGTH, break_on_hyphens=False, max_lines=3, placeholder="...") for row in rows]
    lines = [name.split("\n") for name in names]
    row_height = 0.06 + 0.14 * max(map(len, lines))
    names_width = 0.25 + max(_inches(line) for name in lines for line in name)
    plot_width = min((WIDTH - names_width) / count, 2.2)
    height = 0.85 + row_height * len(rows)
    figure, (margin, *plots) = plot_grid(1 + count, [names_width, *[plot_width] * count], height)
    for axes in (margin, *plots):
        axes.set(yticks=[], ylim=(len(rows) - 0.5, -0.5))
        axes.spines["left"].set_visible(False)
        # Above the plot, it is read before the rows are.
        axes.xaxis.set_label_position("top")
        # Stripes guide the eye across the plots, and are far quicker to draw than a tick for each row.
        stripes = [[(0, y - 0.5), (1, y - 0.5), (1, y + 0.5), (0, y + 0.5)] for y in range(0, len(rows), 2)]
        shading = PolyCollection(stripes, color="#f2f6fa", transform=axes.get_yaxis_transform(), zorder=0)
        axes.add_collection(shading, autolim=False)
    margin.set(gid=ROW_NAMES, xticks=[], frame_on=False)
    for y, name in enumerate(names):
        margin.text(0, y, name, va="center", fontsize=FONT_SIZE, color=INK, linespacing=1)
    return figure, plots


def _inches(text: str) -> float:
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=FONT_SIZE), False)[0] / 72


def dot_chart(
    rows: Sequence[str], metrics: Sequence[str], series: Iterable[DotSeries]
) -> tuple[Figure, list[Axes]]:
    """Draw a plot for each metric, with a row for each of `rows` and estimates as dots on their intervals."""
    figure, plots = row_plots(rows, len(metrics))
    for frame, style, label, offset, hollow in series:
        y = frame.index.to_numpy() + offset
        common = {"color": style.color, "linewidth": 1.1}
        face = "white" if hollow else style.color
        for axes, metric in zip(plots, metrics, strict=True):
            axes.hlines(y, frame[f"{metric}_low"], frame[f"{metric}_high"], **common)
            axes.plot(frame[metric], y, style.marker, markersize=4.5, mfc=face, label=label, **common)
    for axes, metric in zip(plots, metrics, strict=True):
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
        name = NAMES.get(metric, metric.replace("_", " ")).capitalize()
        label_axis(axes.xaxis, metric, fill(name, 14), ticks=2 if len(metrics) > 3 else 3)
    return figure, plots
