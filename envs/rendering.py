"""A stay so far, as a table of text or as a picture. Neither shows a result that the agent does not know."""

from typing import NamedTuple

import numpy as np

from .replay import PendingDraw, Replay

_PICTURED_DRAWS = 12
# Each kind of cell's mark, meaning, fill and ink. The marks tell them apart without colour.
_KINDS = {
    "normal": ("", "normal", "#dbe7f3", "#1a1a1a"),
    "abnormal": ("*", "abnormal", "#f6cf84", "#1a1a1a"),
    "critical": ("!", "critical", "#b3261e", "#ffffff"),
    "omitted": ("--", "omitted", "#e6e6e6", "#555555"),
    "awaited": ("..", "not yet known", "#e4dcf2", "#1a1a1a"),
    "undecided": ("?", "to decide", "#2f5f8f", "#ffffff"),
}


class StayView(NamedTuple):
    """What there is to show of a stay.

    Attributes:
        title: The stay's id, and what is left of any allowance.
        labs: The labs' names.
        hours: (draws,) each draw's hours from the first.
        kinds: (draws, labs) a key of `_KINDS`, or "" where the lab was not ordered.
        cells: (draws, labs) the text to show.
    """

    title: str
    labs: tuple[str, ...]
    hours: np.ndarray
    kinds: np.ndarray
    cells: np.ndarray


def view_stay(replay: Replay, stay: int, omitted: list[np.ndarray], pending: PendingDraw | None) -> StayView:
    """Gather what there is to show of a stay.

    Args:
        replay: The stays.
        stay: This one's position.
        omitted: The (labs,) mask of what was omitted at each draw so far, from the first on.
        pending: The draw that waits for a decision, or None if the episode is over.
    """
    record, decided = replay.record, len(omitted)
    rows = record.starts[stay] + np.arange(decided + (pending is not None))
    kinds = np.select([record.critical[rows], record.abnormal[rows]], ["critical", "abnormal"], "normal")
    kinds = kinds.astype(object)
    title = f"stay {replay.episodes.stays['stay_id'].iloc[stay]}"
    if replay.episodes.synthetic:
        title += " (synthetic)"
    if pending is not None:
        kinds[rows[:, None] > pending.state.seen_at[0]] = "awaited"
        kinds[decided] = "undecided"
        if pending.left is not None:
            title += f", {replay.task.unit} left: {pending.left[0]:g}"
    kinds[:decided][np.array(omitted)] = "omitted"
    kinds[~record.ordered[rows]] = ""

    cells = np.full(kinds.shape, "", object)
    for kind, (mark, *_) in _KINDS.items():
        cells[kinds == kind] = mark
    known = np.isin(kinds, ["normal", "abnormal", "critical"])
    cells[known] = np.char.mod("%.4g", record.values[rows][known]).astype(object) + cells[known]
    return StayView(title, replay.catalogue.names, record.hours[rows], kinds, cells)


def as_text(view: StayView) -> str:
    """Write a stay as a table, with one line a draw."""
    rows = [("hours", *view.labs)]
    rows += [(f"{hours:.1f}", *cells) for hours, cells in zip(view.hours, view.cells, strict=True)]
    lines = ["".join(f"{cell:>7}" for cell in row).rstrip() for row in rows]
    shown = [kind for kind in _KINDS if kind != "normal" and (kind != "awaited" or kind in view.kinds)]
    legend = "   ".join(" ".join(_KINDS[kind][:2]) for kind in shown)
    return "\n".join([view.title, *lines, legend])


def as_picture(view: StayView) -> np.ndarray:
    """Draw a stay's latest 12 draws, one a column, as (480, 800, 3) bytes."""
    # Advice loads this package, and must not wait for a library of charts.
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch, Rectangle

    hours, kinds, cells = (part[-_PICTURED_DRAWS:] for part in (view.hours, view.kinds, view.cells))
    figure = Figure((8, 4.8), dpi=100, facecolor="white")
    axes = figure.add_axes((0.1, 0.17, 0.88, 0.75), xlim=(-0.5, _PICTURED_DRAWS - 0.5))
    for draw, lab in np.argwhere(kinds != "").tolist():
        *_, fill, ink = _KINDS[str(kinds[draw, lab])]
        axes.add_patch(Rectangle((draw - 0.47, lab - 0.44), 0.94, 0.88, facecolor=fill))
        axes.text(draw, lab, str(cells[draw, lab]), color=ink, size=9, ha="center", va="center_baseline")
    axes.set(ylim=(len(view.labs) - 0.5, -0.5), xlabel="Hours from the first draw", frame_on=False)
    axes.set_xticks(range(len(hours)), [f"{hour:.1f}" for hour in hours])
    axes.set_yticks(range(len(view.labs)), view.labs, parse_math=False)
    axes.tick_params(length=0)
    axes.set_title(view.title, loc="left", parse_math=False)
    keys = [
        Patch(color=fill, label=f"{mark} {meaning}".strip()) for mark, meaning, fill, _ in _KINDS.values()
    ]
    figure.legend(handles=keys, loc="lower center", ncols=len(keys), frameon=False, fontsize=9)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
