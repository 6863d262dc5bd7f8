"""One policy at a time, from Python."""

from pathlib import Path
from typing import Any

import pandas as pd

from ...agents import Policy, load_policy
from ...agents.external import as_policy
from ...agents.thresholds import CHECK_EVERYTHING
from ...common.errors import DrawlessError
from ...common.paths import RunPaths
from ...common.settings import unknown
from ...envs import Replay, open_task
from ...envs.loading import model_folder, saved_layout
from ...envs.opening import LAB_REDUCTION
from ..config import run_config
from ..evaluation.counts import COUNTS, play_settings
from ..evaluation.metrics import metrics_table, resample_by_patient
from .statement import saved_statement


def score(agent: Any, replay: Replay | None = None, task: str = LAB_REDUCTION, **source: Any) -> pd.Series:
    """Play every stay of a split once with an agent, and measure how it did.

    Args:
        agent: A `Policy`, which plays at its `setting`; a Stable-Baselines3 model; or a function from a batch
            of observations to their actions.
        replay: A replay that is already open. Of `source`, only the options of `Task` go with it.
        task: The id of the environment, such as "LabBudget-v0".
        **source: The environment's arguments, such as `run`, `predictor` and `data`. `split` is "test"
            unless it is given.

    Returns:
        The leaderboard's metrics and counts by name, with each 95% interval as `NAME_low` and `NAME_high`.
        `mean_cost` is the number of important results hidden in a stay. The series is named after the number
        of patients and their source.

    Raises:
        DrawlessError: If the policy was made for other labs, actions or observations than the replay's, or
            was tuned with another predictor.
    """
    replay = open_task(task, replay, **(source if replay else {"split": "test"} | source))
    policy = as_policy(agent, replay)
    savings = None
    if source.get("run"):
        config = run_config(Path(source["run"]).expanduser())
        savings = config.savings.for_labs(replay.catalogue, config.data.panels)
    played = play_settings(replay, policy, [policy.setting], savings)
    row = metrics_table(played, resample_by_patient(played.counts, replay.episodes)).iloc[0]
    row["mean_cost"] = played.counts[:, 0, COUNTS.index("omitted_important")].mean(dtype=float)
    return row.rename(f"{replay.episodes.patients:,} patients ({replay.episodes.format})")


def open_policy(
    run: str | Path,
    predictor: str | None = None,
    policy: str = "threshold",
    tuned_for: str = "reduction",
    run_seed: int | None = None,
) -> Policy:
    """Load one of a run's policies, with its guards, at a setting that was tuned on validation patients.

    Args:
        run: A finished run's folder.
        predictor: The predictor that the policy was tuned with, by default the run's first.
        policy: The policy's name in the run's config.
        tuned_for: "reduction" for the target reduction, "return" for the best return, or "risk" for the most
            saving setting that holds the stated risk. If that risk was not certified, or was withdrawn, the
            policy checks everything.
        run_seed: Which of the run's seeds to load, by default its first.

    Returns:
        The policy, ready for `score` or for an environment that is opened on the same run.

    Raises:
        DrawlessError: If the run has no such predictor, policy, seed or setting.
    """
    run = Path(run).expanduser()
    folder, config = model_folder(run, predictor, run_seed), run_config(run)
    names = sorted(config.predictors[folder.name].policies)
    if policy not in names:
        raise DrawlessError(f"{folder}: {unknown('policy', policy, names)}")
    seed = config.seed if run_seed is None else run_seed
    opened = load_policy(RunPaths(run).policy(seed, folder.name, policy), saved_layout(folder), tuned_for)
    opened.layout.predictor_folder = folder
    if tuned_for == "risk" and saved_statement(run, folder.name, policy, seed).withheld:
        opened.setting = CHECK_EVERYTHING
    return opened
