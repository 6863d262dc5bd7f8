"""From counts to metrics, with their intervals."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...agents.thresholds import CHECK_EVERYTHING
from ...cohorts import Cohort
from .counts import COUNTS, SettingCounts
from .intervals import Estimate, resample_sums, share, with_intervals

METRICS = (
    "reduction",
    "accuracy",
    "auc",
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
    "prevalence",
    "transitions_checked",
    "transition_accuracy",
    "value_error",
    "criticals_hidden",
    "new_criticals_hidden",
    "changes_hidden",
    "important_hidden",
    "panels_avoided",
    "cost_avoided",
    "draws_avoided",
    "needles_avoided",
    "mean_return",
)
SHOWN_COUNTS = ("results", "omitted_results", "new_criticals", "changes", "important")
"""The counts that a table shows beside the metrics."""
_MEANS = {"value_error": 0, "mean_return": -np.inf}
"""The metrics that are not shares, each with the least that it can be."""


def counts_by_name(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Split an array of (..., counts) into one array (...) for each name in `COUNTS`."""
    return dict(zip(COUNTS, np.moveaxis(counts, -1, 0), strict=True))


def _fractions(sums: Mapping[str, np.ndarray]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the numerator and denominator of every metric but the AUC."""
    omitted, wrong, abnormal = sums["omitted_results"], sums["omitted_wrong"], sums["omitted_abnormal"]
    false_normal = sums["omitted_wrongly_normal"]
    true_abnormal, false_abnormal = abnormal - false_normal, wrong - false_normal
    true_normal = omitted - abnormal - false_abnormal
    adjacent = sums["omitted_adjacent"]

    def hidden(fact: str) -> tuple[np.ndarray, np.ndarray]:
        return sums[f"omitted_{fact}"], sums[fact]

    return {
        "reduction": hidden("results"),
        "accuracy": (omitted - wrong, omitted),
        "sensitivity": (true_abnormal, abnormal),
        "specificity": (true_normal, omitted - abnormal),
        "ppv": (true_abnormal, true_abnormal + false_abnormal),
        "npv": (true_normal, true_normal + false_normal),
        "prevalence": (abnormal, omitted),
        "transitions_checked": (sums["transitions"] - sums["omitted_transitions"], sums["transitions"]),
        "transition_accuracy": (adjacent - sums["omitted_wrong_transitions"], adjacent),
        "value_error": (sums["omitted_error"], omitted),
        "criticals_hidden": hidden("criticals"),
        "new_criticals_hidden": hidden("new_criticals"),
        "changes_hidden": hidden("changes"),
        "important_hidden": hidden("important"),
        "panels_avoided": hidden("panels"),
        "cost_avoided": hidden("cost"),
        "draws_avoided": hidden("draws"),
        "needles_avoided": (sums["spared_needles"], sums["draws"]),
        "mean_return": (sums["return"], sums["stays"]),
    }


def pooled_metrics(by_stay: np.ndarray) -> dict[str, np.ndarray]:
    """Compute every metric but the AUC over all stays together, from (stays, ..., counts)."""
    sums = counts_by_name(by_stay.sum(axis=0, dtype=float))
    return {name: share(part, whole) for name, (part, whole) in _fractions(sums).items()}


def patient_of(episodes: Cohort) -> np.ndarray:
    """Return (stays,) each stay's patient, numbered in the order of their ids."""
    return pd.factorize(episodes.stays["patient_id"], sort=True)[0]


def by_patient(by_stay: np.ndarray, episodes: Cohort) -> np.ndarray:
    """Sum (stays, ...) to (patients, ...), with patients in the order of their ids."""
    # Imported here, since advice loads this module and must start quickly.
    from scipy import sparse

    patient = patient_of(episodes)
    owns = sparse.csr_array((np.ones(len(patient), np.float32), (patient, np.arange(len(patient)))))
    return (owns @ by_stay.reshape(len(patient), -1)).reshape(-1, *by_stay.shape[1:])


def resample_by_patient(by_stay: np.ndarray, episodes: Cohort) -> np.ndarray:
    """Resample the sum of (stays, ...) over patients, giving (resamples, ...)."""
    return resample_sums(by_patient(by_stay, episodes))


def metric_estimates(values: Mapping[str, np.ndarray], resamples: np.ndarray) -> dict[str, Estimate]:
    """Join each metric's value to its resamples. The AUC has none.

    Args:
        values: (...) the metrics by name, and the `setting` that they were measured at.
        resamples: (resamples, ..., counts), from `resample_by_patient`.
    """
    checks_everything = (values["setting"] == CHECK_EVERYTHING) & (values["reduction"] == 0)
    estimates = {}
    for name, (part, whole) in _fractions(counts_by_name(resamples)).items():
        if name in _MEANS:
            estimates[name] = Estimate.of_mean(values[name], part, whole, _MEANS[name])
        else:
            estimates[name] = Estimate.of_share(values[name], part, whole, checks_everything)
    return estimates


def metrics_table(played: SettingCounts, resamples: np.ndarray) -> pd.DataFrame:
    """Tabulate the metrics with their intervals, and the counts behind them, in one row a setting."""
    values = pooled_metrics(played.counts) | {"auc": played.auc, "setting": played.settings}
    sums = counts_by_name(played.counts.sum(axis=0, dtype=float))
    counts = {name: sums[name].round().astype(int) for name in SHOWN_COUNTS}
    columns = {name: values[name] for name in ("setting", *METRICS)} | counts
    return pd.DataFrame(columns | with_intervals(metric_estimates(values, resamples)))
