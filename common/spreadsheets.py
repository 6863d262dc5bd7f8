"""Keeping users' text harmless in the tables that a spreadsheet will open."""

from typing import Any


def inert(cell: Any) -> Any:
    """Put a quote before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
