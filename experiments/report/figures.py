"""A figure as a PDF, and as the pictures and legend that a page can rearrange for a narrow screen."""

from base64 import b64encode
from io import BytesIO
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import Collection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox

from .style import FONT_SIZE, GREY, RED, ROW_NAMES

STAMP = "Synthetic data"
_SAVING: Any = {
    # Fixed ids make the same figure the same bytes.
    "svg.hashsalt": "drawless",
    "svg.fonttype": "none",
    # Many journals refuse the default, which is Type 3 fonts.
    "pdf.fonttype": 42,
    # Dollar signs in a user's lab or drug name are not mathematics.
    "text.parse_math": False,
}
_PADDING = 5
_DASHES = {"-": "none", "--": "6 3", "-.": "7 2 2 2", ":": "2 2"}


class Picture(NamedTuple):
    """One plot of a figure: its SVG in base64, what it shows in words, and its size in points."""

    svg: str
    description: str
    width: float
    height: float


class LegendEntry(NamedTuple):
    """One entry of a figure's legend. The fields other than `label` are SVG attributes, or empty if absent.

    Attributes:
        label: The entry's text.
        colour: The colour of its line, and of its marker's edge.
        dashes: The pattern of its line.
        marker: The corners of its marker.
        fill: The colour inside its marker.
    """

    label: str
    colour: str
    dashes: str
    marker: str
    fill: str


class RenderedFigure(NamedTuple):
    """A figure, ready for a page and for a file.

    Attributes:
        pictures: Its plots, in reading order.
        columns: The number of plots in a row, on a wide screen.
        names_rows: Whether the first picture names the rows of the others, and so must stay beside them.
        legend: The entries of its legend.
        pdf: The whole figure, with its legend.
    """

    pictures: list[Picture]
    columns: int
    names_rows: bool
    legend: list[LegendEntry]
    pdf: bytes


def render_figure(figure: Figure, synthetic: bool) -> RenderedFigure:
    """Lay out and draw a figure that `subplots` made. With `synthetic`, its PDF says that its data is."""
    if synthetic and not figure.texts:
        figure.text(1, 1, STAMP, ha="right", va="bottom", color=RED, fontsize=FONT_SIZE, fontweight="bold")
    with matplotlib.rc_context(_SAVING):
        for text in figure.findobj(Text):
            text.set_parse_math(False)
        renderer = RendererAgg(1, 1, figure.dpi)
        _fit_plots_in_cells(figure, renderer)
        extras = [*figure.legends, *figure.texts]
        whole = Bbox.union([figure.bbox, *(extra.get_window_extent(renderer) for extra in extras)])
        pdf = _saved(figure, whole.padded(_PADDING), "pdf", {"CreationDate": None})
        pictures = [_picture(figure, axes) for axes in figure.axes]
    entries = [
        _legend_entry(text.get_text(), handle)
        for legend in figure.legends
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
    ]
    columns = sum(_cell(axes).y0 == _cell(figure.axes[0]).y0 for axes in figure.axes)
    return RenderedFigure(pictures, columns, figure.axes[0].get_gid() == ROW_NAMES, entries, pdf)


def _cell(axes: Axes) -> Bbox:
    """Return the part of the figure that a plot may fill with its labels, in points."""
    figure, place = axes.get_figure(), axes.get_subplotspec()
    assert isinstance(figure, Figure) and place, "the plots of a report come from `subplots`"
    return place.get_position(figure).transformed(figure.transFigure)


def _fit_plots_in_cells(figure: Figure, renderer: RendererAgg) -> None:
    """Shrink each plot until its labels lie inside its cell, and line up the plots' tops and bottoms.

    Matplotlib's own layouts measure everything several times, and let a label reach into the next cell.
    """
    margins = []
    for axes in figure.axes:
        # A title with a given height is not measured again at every drawing.
        axes.set_title(axes.get_title(), y=1, fontsize=FONT_SIZE + 1)
        outer = axes.get_tightbbox(renderer, bbox_extra_artists=[], for_layout_only=True) or axes.bbox
        _pin_labels(axes)
        margins.append(np.abs(np.subtract(outer.extents, axes.bbox.extents)) + _PADDING)
    _, bottom, _, top = np.max(margins, axis=0)
    for axes, (left, _, right, _) in zip(figure.axes, margins, strict=True):
        inner = Bbox.from_extents(*(_cell(axes).extents + np.array([left, bottom, -right, -top])))
        axes.set_position(inner.transformed(figure.transFigure.inverted()))


def _pin_labels(axes: Axes) -> None:
    """Keep the axis labels at their measured distance from the plot, so no drawing measures it again."""
    x_side = 1 if axes.xaxis.get_label_position() == "top" else 0
    for axis, anchor, across in ((axes.xaxis, (0.5, x_side), (0, 1)), (axes.yaxis, (0, 0.5), (1, 0))):
        placed = axis.label.get_transform().transform(axis.label.get_position())
        shift = (placed - axes.transAxes.transform(anchor)) * across
        axis.set_label_coords(*anchor, transform=axes.transAxes + Affine2D().translate(*shift))


def _picture(figure: Figure, axes: Axes) -> Picture:
    others = [other for other in figure.get_children() if other not in (axes, figure.patch)]
    for other in others:
        other.set_visible(False)
    cell = _cell(axes)
    svg = _saved(figure, cell, "svg", {"Date": None, "Creator": None, "Format": None, "Type": None})
    for other in others:
        other.set_visible(True)
    labels = [label for label in (axes.get_ylabel(), axes.get_xlabel()) if label]
    parts = [part for part in (axes.get_title(), " against ".join(labels)) if part]
    description = ": ".join(parts) or ", ".join(text.get_text() for text in axes.texts)
    return Picture(b64encode(svg).decode(), description.replace("\n", " "), cell.width, cell.height)


def _saved(figure: Figure, box: Bbox, kind: str, metadata: dict[str, None]) -> bytes:
    file = BytesIO()
    inches = box.transformed(figure.dpi_scale_trans.inverted())
    figure.savefig(file, format=kind, bbox_inches=inches, metadata=metadata)
    return file.getvalue()


def _legend_entry(label: str, handle: Artist | None) -> LegendEntry:
    if isinstance(handle, Line2D):
        colour, fill = to_hex(handle.get_color()), to_hex(handle.get_markerfacecolor(), keep_alpha=True)
        dashes = _DASHES.get(str(handle.get_linestyle()), "")
        return LegendEntry(label, colour, dashes, _corners(handle.get_marker()), fill)
    fill = GREY
    if isinstance(handle, Patch | Collection) and np.size(handle.get_facecolor()):
        fill = to_hex(tuple(np.ravel(handle.get_facecolor())[:4]), keep_alpha=True)
    return LegendEntry(label, fill, "", _corners("s"), fill)


def _corners(marker: Any) -> str:
    """Write a marker's outline as the points of an SVG polygon around the origin."""
    style = MarkerStyle(marker)
    outlines = style.get_path().to_polygons(style.get_transform() + Affine2D().scale(8, -8))
    return " ".join(f"{x:.1f},{y:.1f}" for outline in outlines for x, y in np.asarray(outline))
