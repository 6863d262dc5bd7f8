"""One policy at a time, from Python."""

from pathlib import Path
from typing import Any

import pandas as pd

from ...agents import Policy
from ...agents.external import as_policy
from ...agents.thresholds import CHECK_EVERYTHING
from ...cohorts import DataSettings, load_cohort
from ...cohorts.data_settings import as_settings
from ...cohorts.memory_path import InMemory
from ...common.errors import DrawlessError
from ...common.settings import unknown
from ...envs import Replay, open_task
from ...envs.loading import model_folder
from ...envs.opening import LAB_REDUCTION
from ..evaluation.counts import COUNTS, play_settings
from ..evaluation.metrics import metrics_table, resample_by_patient
from .folder import RunFolder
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
        run = RunFolder(source["run"])
        data = as_settings(source.get("data")) if run.provenance.portable else run.config.data
        savings = run.config.savings.for_labs(replay.catalogue, data.panels)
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
    data: str | Path | DataSettings | InMemory | None = None,
) -> Policy:
    """Load one of a run's policies, with its guards, at a setting that was tuned on validation patients.

    Args:
        run: A finished run's folder, or `pretrained`.
        predictor: The predictor that the policy was tuned with, by default the run's first.
        policy: The policy's name in the run's config.
        tuned_for: "reduction" for the target reduction, "return" for the best return, or "risk" for the most
            saving setting that holds the stated risk. If that risk was not certified, or was withdrawn, the
            policy checks everything.
        run_seed: Which of the run's seeds to load, by default its first.
        data: For `pretrained`, the data whose labs the policy is to decide, by default the synthetic cohort.
            Any other run keeps its own labs.

    Returns:
        The policy, ready for `score` or for an environment that is opened on the same run.

    Raises:
        DrawlessError: If the run has no such predictor, policy, seed or setting.
    """
    folder, stored = model_folder(run, predictor, run_seed), RunFolder(run)
    names = sorted(stored.config.predictors[folder.name].policies)
    if policy not in names:
        raise DrawlessError(f"{folder}: {unknown('policy', policy, names)}")
    seed = stored.config.seed if run_seed is None else run_seed
    settings, labs = None, None
    if stored.provenance.portable and data is not None:
        settings, labs = as_settings(data), load_cohort(data).catalogue.names
    opened = stored.open_model(folder.name, policy, settings, labs, tuned_for, seed).policy
    opened.layout.predictor_folder = folder
    if tuned_for == "risk" and saved_statement(stored, folder.name, policy, seed).withheld:
        opened.setting = CHECK_EVERYTHING
    return opened
