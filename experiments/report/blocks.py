"""What a report is made of: sections of text, tables and charts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Table:
    """A table of a report. On the page, the columns `x`, `x_low` and `x_high` share a cell.

    It is also saved as `tables/<name>.csv`, without its index.
    """

    name: str
    frame: pd.DataFrame
    caption: str
    percent: tuple[str, ...] = ()
    """The columns of fractions that the page shows as percent."""
    decimals: Mapping[str, int] = field(default_factory=dict)
    """The places of the columns that should not get the usual number."""
    grouped: str = ""
    """A column that the page shows as headings between the rows."""
    folded: str = ""
    """If given, a screen shows only this line until the reader opens it. Print shows the table."""
    named_by: tuple[str, ...] = ()
    """The columns that name a row. By default the first, with the text columns after it that rows need."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """The page's headings for the columns whose names would not say enough."""


@dataclass(frozen=True, eq=False)
class Chart:
    """A Matplotlib figure from `subplots`, with its caption. It is also saved as `figures/<name>.pdf`."""

    name: str
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Points:
    """A list with bullets."""

    items: Sequence[str]


@dataclass(frozen=True)
class Caution:
    """A warning that is set off from the text around it."""

    text: str


@dataclass(frozen=True)
class Terms:
    """A list of names, each with its meaning."""

    meanings: Mapping[str, str]


Block = str | Points | Caution | Terms | Table | Chart


@dataclass(frozen=True, eq=False)
class Section:
    """A titled part of a report."""

    title: str
    blocks: Sequence[Block]
    """Text is one plain paragraph. A report's very first paragraph is set off as its answer."""
