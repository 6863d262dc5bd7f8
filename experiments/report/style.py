"""The colours, markers and layout that every chart shares."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c")
"""Okabe and Ito's colours, which stay apart under colour blindness, with grey for their faint yellow."""
BLUE, RED, GREEN, PINK, ORANGE, SKY, BLACK, GREY = PALETTE
INDIGO, OLIVE, WINE, TEAL = "#332288", "#999933", "#882255", "#44aa99"
"""From Tol's muted set, for a report with more policies than the palette has colours."""
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
INK, RULE = "#1f2933", "#d9dee4"
FONT_SIZE = 9
"""The size of a chart's text, in points."""
WIDTH = 7.2
"""The width of a chart, in inches: that of a printed page's text."""
ROW_NAMES = "row-names"
"""The id of a chart's first plot, if that holds nothing but the names of the other plots' rows."""

# In inches. The text of a wider plot would be too small to read on a phone.
_WIDEST_PLOT = 3.8


def subplots(
    count: int = 1, columns: int = 3, height: float = 2.9, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """Make a figure and its plots, in reading order.

    A narrow screen shows the plots one under another, so each needs its own axis labels.

    Args:
        count: The number of plots.
        columns: The most plots in a row.
        height: The height of a row, in inches.
        sharey: Whether all plots share the first one's y axis.
    """
    columns = min(columns, count)
    return plot_grid(count, [min(WIDTH / columns, _WIDEST_PLOT)] * columns, height, sharey)


def plot_grid(
    count: int, widths: Sequence[float], height: float, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """Make a figure as `subplots` does, with columns of the given `widths` in inches."""
    rows = math.ceil(count / len(widths))
    # At 72 dots an inch, whatever is measured on the figure is in points.
    figure = Figure(figsize=(sum(widths), height * rows), dpi=72)
    edges = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0, "hspace": 0}
    grid = figure.add_gridspec(rows, len(widths), width_ratios=widths, **edges)
    plots: list[Axes] = []
    for place in range(count):
        axes = figure.add_subplot(grid[place], sharey=plots[0] if sharey and plots else None)
        axes.set_prop_cycle(color=PALETTE)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(length=0, pad=4, labelcolor=INK, labelsize=FONT_SIZE)
        axes.tick_params(bottom=False, left=False, gridOn=True, grid_color=RULE, grid_linewidth=0.5)
        axes.set_axisbelow(True)
        for text in (axes.xaxis.label, axes.yaxis.label):
            text.set_fontsize(FONT_SIZE)
        plots.append(axes)
    return figure, plots


def legend_below(figure: Figure, columns: int = 3) -> None:
    """Add one legend under all the plots, with each label once, in at most `columns` columns."""
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if not handles:
        return
    entry_inches = 0.6 + 0.07 * max(map(len, handles))
    fitting = max(1, int(figure.get_figwidth() / entry_inches))
    figure.legend(
        handles.values(),
        handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=min(columns, fitting),
        frameon=False,
        fontsize=FONT_SIZE,
    )
