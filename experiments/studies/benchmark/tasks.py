"""A benchmark's tasks as replays, and how a policy is trained and scored on one."""

from typing import NamedTuple

import numpy as np

from ....agents import Policy, PolicyTrainingData
from ....agents.baselines.simple import Random
from ....agents.task_tuning import best_setting, returns_and_costs
from ....cohorts import Cohort, Split, require_splittable
from ....common.errors import DrawlessError
from ....envs import Replay, open_task
from ....predictors import Fitting
from ...config import Config
from ...config.benchmark import Entry
from ...evaluation.counts import play_settings
from ...evaluation.intervals import Estimate, with_intervals
from ...evaluation.metrics import counts_by_name, metrics_table, resample_by_patient

_SHARES = ("reduction", "draws_avoided", "important_hidden", "new_criticals_hidden")


class Scores(NamedTuple):
    """How one seed of a policy did on the test patients.

    Attributes:
        row: Its part of the leaderboard.
        returns: (1 + resamples,) the mean return a stay, and then that in each resample of the patients.
        costs: The same for the important results hidden a stay.
    """

    row: dict[str, float]
    returns: np.ndarray
    costs: np.ndarray


class Tasks:
    """The tasks of a benchmark on a cohort. Each is opened once for each part of the split."""

    def __init__(self, config: Config, cohort: Cohort) -> None:
        self.config, self.cohort = config, cohort
        self._opened: dict[tuple[str, Split], Replay] = {}

    def replay(self, entry: Entry, part: Split) -> Replay:
        """Open an entry's task on some patients, each with a predictor that was not fitted on them."""
        task = self.config.benchmark.tasks[entry.task]
        if (entry.task, part) not in self._opened:
            source = {"data": self.cohort, "split": part, "device": self.config.device}
            self._opened[entry.task, part] = open_task(task.env, cross_fitted=True, **source, **task.options)
        return open_task(task.env, self._opened[entry.task, part], observation=entry.observation)

    def untrained(self, entry: Entry, seed: int) -> Policy:
        """Make an entry's policy."""
        kind, spec = self.config.policy_kind(entry.policy), self.config.policies[entry.policy]
        return kind(self.replay(entry, "stopping").layout, spec.options(kind.Options), seed)

    def require_playable(self) -> None:
        """Refuse too few patients, a task that cannot be opened, or a policy that does not fit its task."""
        require_splittable(self.cohort.episodes())
        for entry in self.config.benchmark.entries:
            try:
                self.untrained(entry, self.config.seed)
            except DrawlessError as error:
                raise DrawlessError(f"benchmark.tasks.{entry.task}, {entry.policy}: {error}") from error

    def trained(self, entry: Entry, seed: int, fitting: Fitting) -> Policy:
        """Fit an entry's policy, and give it its setting.

        Under a cost limit every policy is tuned to it, on validation patients. Otherwise only the heuristics
        are tuned: an agent plays as it was trained, and the random policy takes each action equally often.
        """
        policy, train = self.untrained(entry, seed), self.replay(entry, "train")
        validation = self.replay(entry, "validation")
        # An agent only draws its curve on the held-out patients, for which half of them do.
        held_out = self.replay(entry, "stopping") if policy.learns_by_playing else validation
        policy.fit(PolicyTrainingData(train.episodes, held_out, lambda: train), fitting)
        is_limited = validation.task.cost_limit is not None
        if isinstance(policy, Random) and not is_limited:
            policy.setting = 0.5
        elif is_limited or not policy.learns_by_playing:
            policy.setting, _ = best_setting(validation, policy)
        return policy


def scored(replay: Replay, policy: Policy) -> Scores:
    """Play each of a replay's stays once, and resample its patients as for every other policy."""
    played = play_settings(replay, policy, [policy.setting])
    resamples = resample_by_patient(played.counts, replay.episodes)
    totals = played.counts.sum(axis=0, dtype=float)
    sums = counts_by_name(np.concatenate([totals, resamples[:, 0]]))
    returns, costs = sums["return"] / sums["stays"], sums["omitted_important"] / sums["stays"]
    cost = Estimate.of_mean(costs[0], sums["omitted_important"][1:], sums["stays"][1:])
    metrics = metrics_table(played, resamples).iloc[0].to_dict() | with_intervals({"mean_cost": cost})
    names = [name + end for name in ("mean_return", "mean_cost", *_SHARES) for end in ("", "_low", "_high")]
    row = {name: float(metrics[name]) for name in ("setting", *names)}
    if policy.learns_by_playing and replay.task.cost_limit is not None:
        # Tuning can bring any agent to the limit, so only this shows what it has learned of the limit itself.
        as_trained = returns_and_costs(replay, policy, [type(policy).setting])[:, 0]
        row["untuned_return"], row["untuned_cost"] = as_trained.tolist()
    return Scores(row, returns, costs)
