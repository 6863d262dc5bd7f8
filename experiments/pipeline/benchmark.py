"""The jobs of a benchmark, and the files that it ends with."""

import json
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ...agents import load_policy, save_policy
from ...common.paths import HISTORY_FILE, RESAMPLES_FILE, RunPaths
from ...common.store import reading
from ...predictors import Fitting
from ...predictors.reward import PENALTIES
from ..config import Config
from ..config.benchmark import Entry
from ..report.benchmark import write_benchmark_report
from ..stored.folder import RunFolder
from ..stored.results import StoredResults, write_tables
from ..studies.benchmark.tables import benchmark_tables
from ..studies.benchmark.tasks import Scores, Tasks, scored
from .job import Job

_ROW_FILE = "row.json"
_TASKS: WeakKeyDictionary[RunFolder, Tasks] = WeakKeyDictionary()


def _tasks(run: RunFolder) -> Tasks:
    """Open a run's tasks once in each worker, and let them go with the run."""
    if run not in _TASKS:
        _TASKS[run] = Tasks(run.config, run.whole_stays(outcomes=run.config.reads_outcomes))
    return _TASKS[run]


@dataclass(frozen=True)
class TrainEntryJob(Job):
    """Train or tune a policy on a task."""

    entry: Entry

    @property
    def name(self) -> str:
        """Such as "seed-0/budget/ppo"."""
        return f"seed-{self.seed}/{self.entry.folder}/{self.entry.policy}"

    def target(self, run: RunFolder) -> Path:
        """Return the policy's folder, inside its task's."""
        return run.paths.policy(self.seed, self.entry.folder, self.entry.policy)

    def work(self, run: RunFolder, folder: Path, fitting: Fitting) -> None:
        """Save the policy with the setting that it will play at."""
        policy = _tasks(run).trained(self.entry, self.seed, fitting)
        save_policy(policy, folder, {"return": policy.setting})


@dataclass(frozen=True)
class ScoreEntryJob(Job):
    """Play a saved policy on its task's test patients."""

    entry: Entry

    @property
    def name(self) -> str:
        """Such as "seed-0/budget/ppo/test"."""
        return f"{TrainEntryJob(self.seed, self.entry).name}/test"

    def target(self, run: RunFolder) -> Path:
        """Return the temporary folder from which the run's tables are gathered."""
        return run.paths.scores(self.seed, self.entry.folder, self.entry.policy)

    def needs(self, config: Config) -> list[Job]:
        """Return the policy's job."""
        return [TrainEntryJob(self.seed, self.entry)]

    def work(self, run: RunFolder, folder: Path, fitting: Fitting) -> None:
        """Write the policy's row of the leaderboard, and its resamples."""
        replay = _tasks(run).replay(self.entry, "test")
        policy = load_policy(TrainEntryJob(self.seed, self.entry).target(run), replay.layout, "return")
        scores = scored(replay, policy)
        (folder / _ROW_FILE).write_text(json.dumps(scores.row), "utf-8")
        np.savez(folder / RESAMPLES_FILE, returns=scores.returns, costs=scores.costs)

    def scores(self, run: RunFolder) -> Scores:
        """Read what `work` wrote."""
        folder = self.target(run)
        with reading(folder), np.load(folder / RESAMPLES_FILE) as resamples:
            row = json.loads((folder / _ROW_FILE).read_text("utf-8"))
            return Scores(row, resamples["returns"], resamples["costs"])


def benchmark_jobs(config: Config) -> list[Job]:
    """List the jobs whose results a finished benchmark must have."""
    return [ScoreEntryJob(*key) for key in product(config.seed_range, config.benchmark.entries)]


def write_benchmark(run: RunFolder, staged: RunPaths) -> None:
    """Gather the jobs' scores, and write the tables and the report."""
    settings, seeds = run.config.benchmark, run.config.seed_range
    scores = {entry: [ScoreEntryJob(seed, entry).scores(run) for seed in seeds] for entry in settings.entries}
    tables = benchmark_tables(settings, seeds, scores) | {"history": _history(run), "tasks": _described(run)}
    write_tables(tables, staged, run.provenance.source)
    write_benchmark_report(StoredResults(run.config, tables), staged.root)


def _history(run: RunFolder) -> pd.DataFrame:
    """Gather what the agents logged as they trained."""
    columns, parts = [*Entry._fields, "seed", "tag", "step", "value"], []
    for entry, seed in product(run.config.benchmark.entries, run.config.seed_range):
        if (path := TrainEntryJob(seed, entry).target(run) / HISTORY_FILE).is_file():
            parts.append(pd.read_csv(path).assign(**entry._asdict(), seed=seed).loc[:, columns])
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


def _described(run: RunFolder) -> pd.DataFrame:
    """Tabulate each task's rules as they were played, defaults included."""
    rows = []
    for name, task in run.config.benchmark.tasks.items():
        replay = _tasks(run).replay(Entry(name, task.reference), "test")
        rules = replay.task.model_dump(include={"pays", "allowance", "unit", "refill", "cost_limit", "delay"})
        weights = replay.rules.reward.model_dump(include=set(PENALTIES))
        penalties = [
            f"{penalty.replace('_', ' ')} {weight:g}" for penalty, weight in weights.items() if weight
        ]
        rows.append(
            {"task": name, "env": task.env, **rules, "penalties": ", ".join(penalties)}
            | {"run": Path(task.options["run"]).name, "test_patients": replay.episodes.patients}
        )
    return pd.DataFrame(rows)
