"""A finished run's tables, from Python."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...common.paths import RunPaths
from ...common.store import reading
from ..config import Config
from .folder import RunFolder


@dataclass(frozen=True, eq=False)
class StoredResults:
    """A finished run's config, and its result tables by name."""

    config: Config
    tables: dict[str, pd.DataFrame]


def read_results(run: str | Path) -> StoredResults:
    """Read a finished run's config and all of its result tables."""
    folder = RunFolder(run)
    folder.require_complete()
    paths = [*folder.path.glob("*.csv"), *folder.paths.results.glob("*.csv")]
    return StoredResults(folder.config, {path.stem: read_table(path) for path in paths})


def leaderboard(run: str | Path) -> pd.DataFrame:
    """Read the leaderboard of a finished run.

    Args:
        run: The folder that `run` or `evaluate` wrote, or `pretrained`.

    Returns:
        One row for each `predictor`, `policy`, `seed` and `tuned_for`, with the metrics on the patients that
        the run is judged on. `NAME_low` and `NAME_high` are the ends of a metric's 95% interval. A companion
        study gives its own main table instead.

    Raises:
        DrawlessError: If the folder is not a finished run, or its leaderboard is damaged.
    """
    folder = RunFolder(run)
    folder.require_complete()
    return read_table(folder.paths.leaderboard)


def read_table(path: Path) -> pd.DataFrame:
    """Read a result table. A name such as "NA" or "1.0" stays text, and only an empty cell is missing."""
    with reading(path):
        names = dict.fromkeys(("predictor", "policy", "rival_predictor", "rival_policy"), str)
        return pd.read_csv(path, dtype=names, keep_default_na=False, na_values=[""])  # pyright: ignore[reportCallIssue, reportArgumentType]


def write_tables(tables: dict[str, pd.DataFrame], paths: RunPaths, source: str) -> None:
    """Write each table as CSV, with a `data` column that names the source, such as "synthetic"."""
    paths.results.mkdir()
    for name, table in tables.items():
        labelled = table if "data" in table else table.assign(data=source)
        labelled.to_csv(paths.table(name), index=False)
