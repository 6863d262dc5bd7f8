"""One judged policy's part of each of a run's tables."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from ...agents.thresholds import CHECK_EVERYTHING
from ...cohorts import split
from ...common.paths import RESAMPLES_FILE, RISK_FILE
from ...envs import Replay
from ...predictors.training import Log
from ..evaluation import breakdowns
from ..evaluation.by_order import is_reviewed, order_tables
from ..evaluation.certificate import RiskCheck, make_check, read_certificate
from ..evaluation.counts import play_settings
from ..evaluation.lab_fit import lab_fit
from ..evaluation.metrics import METRICS, by_patient, metrics_table, resample_by_patient
from ..evaluation.missed import missed_tables
from ..evaluation.tuning import TUNED_FOR, Judged
from ..stored.folder import RunFolder
from ..stored.statement import saved_statement
from ..studies.audit import Auditor
from .writing import private_file

PRIVATE_TABLES = ("decisions", "missed", "courses")
"""The tables that hold patients' rows. They are made only with `decisions`."""
PolicyKey = tuple[int, str, str]
"""A seed, a predictor's name and a policy's name."""


def write_scores(run: RunFolder, key: PolicyKey, judged: Judged, folder: Path, log: Log) -> None:
    """Write a policy's tables, its resamples and the check of its stated risk into `folder`."""
    seed, predictor, _ = key
    replay, played = judged.replay, judged.played
    tuned = {name: judged.rows[name] for name in TUNED_FOR if name in judged.rows}
    # The other settings are named after the reduction that they aim at.
    targets = pd.Series({row: float(name) for name, row in judged.rows.items() if name not in TUNED_FOR})

    if (run.paths.policy(*key) / RISK_FILE).is_file():
        _check_risk(run, key, by_patient(played.counts[:, tuned["risk"]], replay.episodes)).save(folder)

    resamples = resample_by_patient(played.counts, replay.episodes)
    np.savez(folder / RESAMPLES_FILE, **{name: resamples[:, row] for name, row in tuned.items()})  # pyright: ignore[reportArgumentType]
    frontier = metrics_table(played, resamples)
    tables = {"leaderboard": frontier.iloc[list(tuned.values())].assign(tuned_for=list(tuned))}
    tables["frontier"] = frontier.assign(target=targets)
    has_training_patients = not (run.provenance.evaluates or run.config.is_fixed)
    if run.config.predictors[predictor].train_frontier and has_training_patients:
        train = run.replay(seed, predictor, "train")
        on_train = play_settings(train, judged.policy, played.settings, run.savings)
        train_resamples = resample_by_patient(on_train.counts, train.episodes)
        tables["train_frontier"] = metrics_table(on_train, train_resamples)
    tables |= _breakdowns(run, replay, judged.trace("reduction"))
    if run.config.study == "stewardship" and is_reviewed(judged.policy):
        tables |= _for_the_committee(run, judged)
    for name, frame in tables.items():
        if name in PRIVATE_TABLES:
            private_file(folder / f"{name}.parquet")
        frame.to_parquet(folder / f"{name}.parquet", index=False)

    for point in frontier.sort_values("reduction").to_dict("records"):
        per_mille = round(1000 * point["reduction"])
        for metric in METRICS[1:]:
            if np.isfinite(point[metric]):
                log(f"by_reduction_per_mille/{metric}", point[metric], per_mille)


def _check_risk(run: RunFolder, key: PolicyKey, patients: np.ndarray) -> RiskCheck:
    """Check the stated risk on (patients, counts) at its setting. A withdrawn one stays withdrawn."""
    seed, predictor, policy = key
    if not read_certificate(run.paths.policy(*key)).certified:
        return RiskCheck(withdrawn=False)
    withdrawn = False
    if source := run.provenance.evaluates:
        withdrawn = saved_statement(source, predictor, policy, seed).check.withdrawn
    return make_check(patients, run.config.risk, withdrawn)


def _breakdowns(run: RunFolder, replay: Replay, trace: pd.DataFrame) -> dict[str, pd.DataFrame]:
    tables = {
        "subgroups": breakdowns.subgroups(replay, trace),
        "calibration": breakdowns.calibration(trace, replay.episodes),
        "details": breakdowns.details(replay, trace, run.savings),
    }
    if len(fit := lab_fit(trace, replay.episodes)):
        tables["lab_fit"] = fit
    if (audit := prepared_audit(run)) and trace["omitted"].to_numpy().any():
        tables["audit"] = audit(breakdowns.decisions(replay, trace.loc[trace["omitted"]].reset_index()))
    if run.config.decisions:
        tables["decisions"] = breakdowns.decisions(replay, trace)
    return tables


def _for_the_committee(run: RunFolder, judged: Judged) -> dict[str, pd.DataFrame]:
    """Make the tables by order, at the stated risk's setting if that omits anything, or else the target's."""
    holds_risk = judged.settings.get("risk", CHECK_EVERYTHING) != CHECK_EVERYTHING
    shown = "risk" if holds_risk else "reduction"
    trace = judged.trace(shown)
    tables = order_tables(judged.replay, judged.policy, judged.settings[shown], trace, run.savings)
    tables["orders"] = tables["orders"].assign(tuned_for=shown)
    if run.config.decisions:
        tables |= missed_tables(judged.replay, trace)
    return tables


@lru_cache(1)
def prepared_audit(run: RunFolder) -> Callable[[pd.DataFrame], pd.DataFrame] | None:
    """Return the function from omitted results to their audit, or None if the run has no outcome models."""
    if not (run.config.audit and any(run.paths.auditor.glob("*.json"))):
        return None
    judged = split(run.whole_stays(outcomes=True), run.provenance.split)
    return Auditor.load(run.paths.auditor).on(judged)
