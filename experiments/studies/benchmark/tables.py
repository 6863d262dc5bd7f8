"""From each seed's scores to a benchmark's tables. Every interval resamples both patients and seeds."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from ...config.benchmark import FLOOR, BenchmarkSettings, Entry
from ...evaluation.intervals import share
from ...evaluation.normalised import interquartile_mean, normalised, with_seeds_resampled
from ..bootstrap import interval
from .tasks import Scores


def benchmark_tables(
    settings: BenchmarkSettings, seeds: Sequence[int], scores: Mapping[Entry, Sequence[Scores]]
) -> dict[str, pd.DataFrame]:
    """Make the tables `leaderboard`, `standings`, `differences` and `overall`.

    Args:
        settings: The tasks, with their reference policies.
        seeds: The run's seeds.
        scores: For each entry, the scores of each seed.
    """
    returns, costs = {}, {}
    for entry, by_seed in scores.items():
        returns[entry] = _resampled(entry, [each.returns for each in by_seed])
        costs[entry] = _resampled(entry, [each.costs for each in by_seed])
    scaled = {}
    for entry in scores:
        floor, reference = Entry(entry.task, FLOOR), Entry(entry.task, settings.tasks[entry.task].reference)
        scaled[entry] = normalised(returns[entry], returns[floor], returns[reference])

    leaderboard = [
        entry._asdict() | {"seed": seed} | each.row
        for entry, by_seed in scores.items()
        for seed, each in zip(seeds, by_seed, strict=True)
    ]
    standings = [
        entry._asdict()
        # Rounding keeps the two ends of the scale at exactly 0 and 1.
        | interval("score", interquartile_mean(scaled[entry]).round(9))
        | interval("mean_return", returns[entry].mean(axis=1))
        | interval("mean_cost", costs[entry].mean(axis=1))
        | {"reduction": np.mean([each.row["reduction"] for each in by_seed])}
        for entry, by_seed in scores.items()
    ]
    return {
        "leaderboard": pd.DataFrame(leaderboard),
        "standings": pd.DataFrame(standings),
        "differences": _differences(returns),
        "overall": _overall(settings, scaled),
    }


def _resampled(entry: Entry, by_seed: list[np.ndarray]) -> np.ndarray:
    """An entry draws the same seeds whatever else the run holds, so its intervals are the same too."""
    rng = np.random.default_rng(zlib.crc32(" ".join(entry).encode()))
    return with_seeds_resampled(np.column_stack(by_seed), rng)


def _differences(returns: Mapping[Entry, np.ndarray]) -> pd.DataFrame:
    """Compare each pair on a task. `gain` is the difference as a share of the size of the rival's return."""
    rows = []
    for entry, rival in permutations(returns, 2):
        if entry.task != rival.task:
            continue
        ours, theirs = returns[entry].mean(axis=1), returns[rival].mean(axis=1)
        # It has no interval if the rival's return may have the other sign.
        gain = share(ours - theirs, theirs * np.sign(theirs[0]))
        names = entry._asdict() | {"rival_policy": rival.policy, "rival_observation": rival.observation}
        rows.append(names | interval("difference", ours - theirs) | interval("gain", gain))
    return pd.DataFrame(rows)


def _overall(settings: BenchmarkSettings, scaled: Mapping[Entry, np.ndarray]) -> pd.DataFrame:
    """Pool the runs of each policy that plays several tasks, but for those that set the scale."""
    scales = {FLOOR, *(task.reference for task in settings.tasks.values())}
    played: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in scaled:
        if entry.policy not in scales:
            played[entry.policy, entry.observation].append(entry)
    rows = [
        {"policy": policy, "observation": observation, "tasks": ", ".join(entry.task for entry in entries)}
        | interval("score", interquartile_mean(np.hstack([scaled[entry] for entry in entries])))
        for (policy, observation), entries in played.items()
        if len(entries) > 1
    ]
    return pd.DataFrame(rows, columns=["policy", "observation", "tasks", "score", "score_low", "score_high"])
