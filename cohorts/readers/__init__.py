"""One reader a format. Each finds its files among a source's, and reads them into `SourceData`."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from ...common.errors import DrawlessError
from ..assembly import assemble
from ..cohort import Cohort
from ..data_settings import DataSettings
from ..source_data import SourceData
from . import export
from .databases import clif, eicu, meds, mimic, omop, physionet2012, physionet2019
from .files import File, source_files, unpacked


class Reader(Protocol):
    """What a format needs. A module with these two functions is a reader."""

    def find(self, files: Sequence[File]) -> list[File]:
        """Pick the files to read; none if the source is not in this format."""
        ...

    def read(self, files: Sequence[File], settings: DataSettings, outcomes: bool) -> SourceData:
        """Read a source's stays and results.

        Args:
            files: What `find` returned.
            settings: The `data` section. `settings.measures()` gives each test's index.
            outcomes: Whether the stays' codes are needed. If not, a reader may skip them.
        """
        ...


FORMATS: dict[str, Reader] = {
    "physionet2012": physionet2012,
    "physionet2019": physionet2019,
    "mimic": mimic,
    "eicu": eicu,
    "meds": meds,
    "clif": clif,
    "omop": omop,
}
"""A source in none of these is taken for a hospital's own `table`."""


def read(paths: Sequence[Path], settings: DataSettings, outcomes: bool) -> Cohort:
    """Find the format of the files at `paths`, and read them into a cohort, before the cohort's rules."""
    with ExitStack() as opened:
        files = unpacked(paths, opened) if paths else source_files(settings.path or "", opened)
        found = {name: own for name, reader in FORMATS.items() if (own := reader.find(files))}
        if len(found) > 1:
            formats = ", ".join(found)
            raise DrawlessError(f"{settings.path} holds several sources ({formats}); name one of them")
        name, own = found.popitem() if found else ("table", export.find(files))
        if not own:
            raise DrawlessError(f"{settings.path}: unknown format; it holds no CSV, Parquet or xlsx table")
        return assemble(name, FORMATS.get(name, export).read(own, settings, outcomes), settings, outcomes)
