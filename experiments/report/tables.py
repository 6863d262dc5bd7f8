"""A table as a page shows it: formatted, with a name for each row, and in parts that fit a printed page."""

import math
from functools import partial
from itertools import groupby
from numbers import Integral, Real
from typing import Any, NamedTuple

import pandas as pd

from .blocks import Table
from .formatting import NAMES

_BOUNDS = ("_low", "_high")
_CAPITALS = {
    word.lower(): word for word in ("AUROC", "AUPRC", "AUC", "PPV", "NPV", "F1", "SD", "ICU", "ViEWS")
}
# Widths are in characters. In print, a longer word is broken, and a wider table is split.
_LONGEST_WORD, _PROSE_WIDTH, _PAGE_WIDTH, _GAP = 16, 28, 124, 1.3


class Column(NamedTuple):
    """A column's heading, whether it holds numbers, and its cells as (value, interval)."""

    heading: str
    numeric: bool
    cells: list[tuple[str, str]]

    @property
    def width(self) -> int:
        """The characters that it needs. Lines wrap between words, but an interval stays on its small line."""
        if self.is_prose:
            return _PROSE_WIDTH
        texts = [self.heading, *(value for value, _ in self.cells)]
        longest = max((len(word) for text in texts for word in text.split()), default=1)
        interval = max((len(interval) for _, interval in self.cells), default=0)
        return max(longest, round(0.75 * interval)) if self.numeric else min(longest, _LONGEST_WORD)

    @property
    def is_prose(self) -> bool:
        """Whether it holds sentences, which need more room than their longest word."""
        return any(len(value) > 40 for value, _ in self.cells)


class RenderedTable(NamedTuple):
    """A table, ready for a page.

    Attributes:
        names: The columns that name each row. They share one cell, which stays in view.
        parts: The other columns, in as many parts as fit a printed page. Each part repeats the names.
        groups: Each heading between the rows, with the positions of its rows.
    """

    names: list[Column]
    parts: list[list[Column]]
    groups: list[tuple[str, list[int]]]


def render_table(table: Table) -> RenderedTable:
    """Format a table's cells, and arrange its columns and rows."""
    frame = table.frame
    bounded = [name for name in frame if all(f"{name}{end}" in frame for end in _BOUNDS)]
    hidden = {table.grouped, *(f"{name}{end}" for name in bounded for end in _BOUNDS)}
    columns = {name: _column(table, name, name in bounded) for name in frame if name not in hidden}
    names = [columns.pop(name) for name in table.named_by or _naming_columns(table, list(columns))]
    headings = frame[table.grouped].tolist() if table.grouped else [""] * len(frame)
    groups = [(heading, list(rows)) for heading, rows in groupby(range(len(frame)), headings.__getitem__)]
    return RenderedTable(names, _parts(list(columns.values()), _PAGE_WIDTH - _LONGEST_WORD), groups)


def _naming_columns(table: Table, shown: list[Any]) -> list[Any]:
    """Take the first column, and the text columns after it until no two rows of a group are named alike."""
    frame, group = table.frame, [table.grouped] if table.grouped else []
    names = shown[:1]
    for name in shown[1:]:
        if pd.api.types.is_numeric_dtype(frame[name]) or not frame.duplicated([*group, *names]).any():
            break
        names.append(name)
    return names


def _parts(columns: list[Column], room: float) -> list[list[Column]]:
    """Split columns into parts of about equal width, none of which is wider than `room`."""
    widths = [column.width + _GAP for column in columns]
    even_width = sum(widths) / max(1, math.ceil(sum(widths) / room))
    parts: list[list[Column]] = [[]]
    used = 0.0
    for column, width in zip(columns, widths, strict=True):
        if parts[-1] and (used >= even_width or used + width > room):
            parts.append([])
            used = 0.0
        parts[-1].append(column)
        used += width
    return parts


def _column(table: Table, name: Any, has_interval: bool) -> Column:
    frame = table.frame
    places = table.decimals.get(name)
    shown = partial(_shown, percent=name in table.percent, places=places, exponent=not has_interval)
    intervals = [""] * len(frame)
    if has_interval:
        intervals = [
            "" if pd.isna(low) or low == high else f"{shown(low)} to {shown(high)}".replace("%", "")
            for low, high in zip(*(frame[f"{name}{end}"] for end in _BOUNDS), strict=True)
        ]
    usual_heading = NAMES.get(name) or " ".join(_CAPITALS.get(word, word) for word in str(name).split("_"))
    cells = list(zip(map(shown, frame[name]), intervals, strict=True))
    return Column(table.headings.get(name, usual_heading), pd.api.types.is_numeric_dtype(frame[name]), cells)


def _shown(value: Any, percent: bool, places: int | None, exponent: bool) -> str:
    if pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return str(value)
    number = float(value)
    if percent:
        return f"{number:z.{1 if places is None else places}%}"
    if places is not None:
        return f"{number:z,.{places}f}"
    if isinstance(value, Integral) or abs(number) >= 1000:
        return f"{number:,.0f}"
    if 0 < abs(number) < 0.0005:
        return f"{number:.1e}" if exponent else f"{number:z.4f}"
    return f"{number:.1f}" if abs(number) >= 10 else f"{number:z.3f}"
