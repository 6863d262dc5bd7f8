"""The files of missed cases: a table for a spreadsheet, and a page that draws each one's course."""

from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from ...common.spreadsheets import inert
from ..evaluation.missed import HARMS

_KEYS = ["predictor", "policy", "seed"]
_COURSE = [*_KEYS, "source", "patient_id", "stay_id", "lab"]
# In the units of the drawing's view box, which leaves room around the plot for its labels.
_WIDTH, _HEIGHT = 270, 90


class Course(NamedTuple):
    """One lab in one stay, as the page draws it.

    Attributes:
        misses: Its rows of the table of missed cases.
        points: Its results, each with its `x` and `y` in the drawing.
        limits: The height and the value of each action limit that lies in the drawing.
        scale: The same of the values that label the drawing's top and bottom.
        gravity: The position in `HARMS` of its gravest miss.
    """

    misses: list[dict[Any, Any]]
    points: list[dict[Any, Any]]
    limits: list[tuple[float, float]]
    scale: list[tuple[float, float]]
    gravity: int


def write_missed(
    missed: pd.DataFrame, courses: pd.DataFrame, table: Path, page: Path, synthetic: bool
) -> None:
    """Write `missed.csv` and its page. Both name patients, so the caller makes them private first.

    Args:
        missed: The `missed` table of `missed_tables`, with each row's predictor, policy and seed.
        courses: Its `courses` table, likewise.
        table: Where to write the table.
        page: Where to write the page.
        synthetic: Whether the patients are made up.
    """
    labelled = missed.assign(data="synthetic") if synthetic else missed
    # Excel reads a file as UTF-8 only if it starts with this mark.
    labelled.map(inert).to_csv(table, index=False, encoding="utf-8-sig")

    points_of = _records_by_course(courses)
    by_policy: dict[tuple[Any, ...], list[Course]] = {}
    for key, misses in _records_by_course(missed).items():
        by_policy.setdefault(key[: len(_KEYS)], []).append(_course(misses, points_of[key]))
    for drawn in by_policy.values():
        drawn.sort(key=lambda course: course.gravity)
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    text = templates.get_template("missed.html").render(
        by_policy=by_policy, synthetic=synthetic, width=_WIDTH, height=_HEIGHT, table=table.name
    )
    page.write_text(text, encoding="utf-8")


def _records_by_course(frame: pd.DataFrame) -> dict[tuple[Any, ...], list[dict[Any, Any]]]:
    """Group a table's rows by course, with None in each empty cell."""
    by_course: dict[tuple[Any, ...], list[dict[Any, Any]]] = {}
    for row in frame.astype(object).where(frame.notna(), None).to_dict("records"):
        by_course.setdefault(tuple(map(row.get, _COURSE)), []).append(row)
    return by_course


def _course(misses: list[dict[Any, Any]], points: list[dict[Any, Any]]) -> Course:
    hours, values = (np.array([point[name] for point in points]) for name in ("hours", "value"))
    low, high = values.min(), values.max()
    limits = [points[0][end] for end in ("action_low", "action_high") if points[0][end] is not None]

    def height_of(value: float) -> float:
        return round(float(np.interp(value, [low, high], [_HEIGHT, 0])), 1)

    across = np.interp(hours, [hours[0], hours[-1]], [0, _WIDTH]).round(1)
    return Course(
        misses=misses,
        points=[
            point | {"x": x, "y": height_of(point["value"])} for point, x in zip(points, across, strict=True)
        ],
        limits=[(height_of(limit), limit) for limit in limits if low <= limit <= high],
        scale=[(height_of(value), float(value)) for value in (low, high)],
        gravity=min(at for at, harm in enumerate(HARMS.values()) for miss in misses if harm in miss["harm"]),
    )
