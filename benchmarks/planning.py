"""Measures what planning gains on long stays, and what it gains from records that all end at 48 hours.

    python benchmarks/planning.py SOURCE          learn from its training patients, judge its test patients
    python benchmarks/planning.py SOURCE OTHER    learn from all of each source, judge all of the other

The `ppo` and `threshold` of `drawless run budget` play whole stays, and then the same stays cut at 48 hours.
The threshold is tuned on the patients that the agent trains on. Intervals resample the patients judged.
"""

import argparse

import numpy as np
import torch

from drawless.agents import PolicyTrainingData
from drawless.agents.baselines.task_thresholds import AllowanceThreshold
from drawless.agents.rollout import reward, sum_by_stay
from drawless.agents.sb3.budget import BudgetPpo
from drawless.agents.task_tuning import best_setting
from drawless.cohorts import Cohort, Split, load_cohort
from drawless.envs import Replay, open_task
from drawless.experiments.evaluation.intervals import resample_sums
from drawless.experiments.evaluation.metrics import by_patient
from drawless.predictors import Fitting


def opened(cohort: Cohort, split: Split, hours: float) -> Replay:
    """Open the budget task on the first `hours` of some patients' stays."""
    cut = cohort.narrowed("too late", draws=cohort.draws.where(cohort.draws.hours <= hours))
    return open_task("LabBudget-v0", data=cut, split=split, cross_fitted=True)


def harms(taught: Replay, judged: Replay, seeds: int, steps: int) -> np.ndarray:
    """Compute (patients, 3): the harm under the threshold, the agents' mean harm, and the number of stays."""
    data = PolicyTrainingData(taught.episodes, taught, lambda: taught)
    threshold = AllowanceThreshold(taught.layout)
    threshold.fit(data, Fitting())
    threshold.setting, _ = best_setting(taught, threshold)
    agents = [
        BudgetPpo(taught.layout, BudgetPpo.Options(steps=steps, checkpoints=1), seed) for seed in range(seeds)
    ]
    for agent in agents:
        agent.fit(data, Fitting(agent.seed))
    of_threshold, *of_agents = (
        -sum_by_stay(judged, policy, [policy.setting], lambda step: reward(judged, step)[:, None])[:, 0, 0]
        for policy in (threshold, *agents)
    )
    by_stay = np.column_stack([of_threshold, np.mean(of_agents, axis=0), np.ones(len(of_threshold))])
    return by_patient(by_stay, judged.episodes)


def main() -> None:
    """Print the harm a stay under each policy, and the agent's gain."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source")
    parser.add_argument("other", nargs="?")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=BudgetPpo.Options().steps)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cohorts = [load_cohort(path) for path in (arguments.source, arguments.other) if path]
    # The two sources of a pair must have the same labs, since an agent reads each lab's expected harm.
    cohorts = [cohort.with_labs(cohorts[0].catalogue) for cohort in cohorts]

    for name, hours in (("Whole stays", np.inf), ("Cut at 48 hours", 48)):
        if arguments.other:
            first, second = (opened(cohort, "all", hours) for cohort in cohorts)
            pairs = [(first, second), (second, first)]
        else:
            pairs = [(opened(cohorts[0], "train", hours), opened(cohorts[0], "test", hours))]
        patients = np.concatenate([harms(*pair, arguments.seeds, arguments.steps) for pair in pairs])
        threshold, agent, stays = patients.sum(axis=0)
        resamples = resample_sums(patients)
        low, high = np.quantile(1 - resamples[:, 1] / resamples[:, 0], [0.025, 0.975])
        draws = np.concatenate([judged.steps for _, judged in pairs]).mean()
        print(
            f"{name}: {len(patients):,} patients, {draws:.1f} draws to decide a stay. Harm a stay: threshold "
            f"{threshold / stays:.2f}, ppo {agent / stays:.2f}, {1 - agent / threshold:.1%} less "
            f"({low:.1%} to {high:.1%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
