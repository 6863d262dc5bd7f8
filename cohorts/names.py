"""The names that a config gives to labs, panels, tubes and units, which end up in pages and spreadsheets."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

LONGEST_NAME = 40


def _checked_unit(unit: str) -> str:
    unit = unit.strip()
    # A spreadsheet takes a cell that starts with one of these for a formula.
    if unit.startswith(tuple("=+-@")) or len(unit) > LONGEST_NAME or not unit.isprintable():
        raise ValueError(
            f"a unit is one line of up to {LONGEST_NAME} characters, and starts with none of = + - @"
        )
    return unit


def checked_name(name: str) -> str:
    """Return the name of a lab, panel or tube without its outer spaces, or raise a `ValueError`."""
    name = name.strip()
    if not name[:1].isalnum() or len(name) > LONGEST_NAME or "," in name or not name.isprintable():
        raise ValueError(
            f"{name[:LONGEST_NAME]!r} cannot be a name: start it with a letter or digit, use no comma, "
            f"and keep it to {LONGEST_NAME} characters"
        )
    return name


def _as_texts(given: Any) -> Any:
    """Take "a, b" or a single number for a list, and the numbers in a list, such as ids, for texts."""
    entries = str(given).split(",") if isinstance(given, str | int) else given
    if not isinstance(entries, list | tuple):
        return given
    texts = [str(entry).strip() if isinstance(entry, str | int) else entry for entry in entries]
    return [text for text in texts if text != ""]


Name = Annotated[str, AfterValidator(checked_name)]
Unit = Annotated[str, AfterValidator(_checked_unit)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]
"""A list of texts, which may also be written as one text with commas."""
