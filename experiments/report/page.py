"""Sections of text, tables and charts, written as one self-contained page."""

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from ...common.paths import RunPaths
from ...common.spreadsheets import inert
from .blocks import Block, Caution, Chart, Points, Section, Table, Terms
from .figures import render_figure
from .tables import render_table

__all__ = ["Block", "Caution", "Chart", "Points", "Section", "Table", "Terms", "write_report"]


def write_report(
    folder: Path, title: str, sections: Sequence[Section], synthetic: bool, first_alone: Path | None = None
) -> Path:
    """Write `report.html`, `tables/` and `figures/` into `folder`, and return the page's path.

    The page holds its own copy of each file, so that it can be sent alone.

    Args:
        folder: Where to write.
        title: The page's title.
        sections: Its sections, in order.
        synthetic: Whether the patients are made up, which every file then says.
        first_alone: Where to also write the first section as a page of its own, to hand out.
    """
    paths = RunPaths(folder)
    blocks = (block for section in sections for block in section.blocks)
    names = Counter((type(block), block.name) for block in blocks if isinstance(block, Table | Chart))
    if repeated := [name for (_, name), count in names.items() if count > 1]:
        raise ValueError(f"two blocks would be saved under one name: {', '.join(repeated)}")

    def rendered(block: Block) -> dict[str, Any]:
        if isinstance(block, Table):
            file = _save(paths.report_tables / f"{block.name}.csv", _as_csv(block, synthetic))
            return {"kind": "Table", "block": block, "shown": render_table(block), "file": file}
        if isinstance(block, Chart):
            figure = render_figure(block.figure, synthetic)
            file = _save(paths.figures / f"{block.name}.pdf", figure.pdf)
            return {"kind": "Chart", "block": block, "shown": figure, "file": file}
        return {"kind": type(block).__name__, "block": block}

    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    render = partial(templates.get_template("page.html").render, title=title, synthetic=synthetic)
    shown = [(section.title, [rendered(block) for block in section.blocks]) for section in sections]
    folder.mkdir(parents=True, exist_ok=True)
    paths.report.write_text(render(sections=shown, handout=bool(first_alone)), encoding="utf-8")
    if first_alone:
        first_alone.write_text(render(sections=shown[:1], handout=True), encoding="utf-8")
    return paths.report


def _as_csv(table: Table, synthetic: bool) -> bytes:
    frame = table.frame.assign(data="synthetic") if synthetic else table.frame
    texts = frame.select_dtypes(exclude=["number", "bool"]).columns
    frame = frame.assign(**{column: frame[column].map(inert) for column in texts}).rename(columns=inert)
    return frame.to_csv(index=False).encode()


def _save(path: Path, content: bytes) -> str:
    """Write a file, and return its content in base64."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return b64encode(content).decode()
