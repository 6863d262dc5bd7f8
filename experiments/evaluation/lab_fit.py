"""How well a forecaster fits a cohort, lab by lab, and whether the cohort is unlike its training data.

Among many results even a harmless misfit is beyond chance, and among few a large one may be chance. So a lab
counts as unlike only if it lies outside a tolerance, and does so by more than chance explains.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...cohorts import Cohort
from .intervals import Estimate, resample_sums, share, with_intervals
from .metrics import patient_of
from .suppression import withheld_groups

NOMINAL_COVERAGE = 0.9
POINTS_TOLERATED = 0.05
"""How far the share of abnormal results, and the intervals' coverage, may lie from what is expected."""
FACTOR_TOLERATED = 1.5
"""By what factor the count of important events may differ from what is expected."""
FALSE_ALARMS = 0.05
"""The chance that any lab is called unlike, where each lies at the very edge of its tolerances."""
CHECKS = ("abnormal", "important_events", "coverage")
# The forecaster gives no chance of their union, so a result that is both counts twice.
_IMPORTANT = {"p_action": "actions", "p_change": "changes"}


class _Check(NamedTuple):
    """What happened, what was expected, and the least and most that is tolerated: each (patients, labs)."""

    observed: np.ndarray
    expected: np.ndarray
    least: np.ndarray
    most: np.ndarray


def is_covered(trace: pd.DataFrame) -> np.ndarray:
    """Tell (results,) whether each lies within its 90% interval."""
    return ((trace["low"] <= trace["value"]) & (trace["value"] <= trace["high"])).to_numpy()


def lab_fit(trace: pd.DataFrame, episodes: Cohort) -> pd.DataFrame:
    """Compare each lab's results with their forecasts.

    Args:
        trace: As `trace_decisions` gives it.
        episodes: The stays that were played.

    Returns:
        One row for each `lab` that is no small group's, with its `patients` and `results`. Each of `CHECKS`
        has its rate with an interval, `NAME_expected` and `NAME_differs`. `unlike` is whether any differs.
        It is empty for a predictor that gives no intervals.
    """
    events = {chance: event for chance, event in _IMPORTANT.items() if chance in trace}
    if "low" not in trace or not events or trace.empty:
        return pd.DataFrame()
    patient, labs = patient_of(episodes), episodes.catalogue.names
    shape = (patient.max() + 1, len(labs))
    cell = patient[trace["stay"].to_numpy()] * len(labs) + trace["lab"].to_numpy()

    def summed(*columns: np.ndarray) -> np.ndarray:
        return np.sum([np.bincount(cell, column, np.prod(shape)) for column in columns], axis=0).reshape(
            shape
        )

    def within_points(observed: np.ndarray, expected: np.ndarray) -> _Check:
        margin = POINTS_TOLERATED * results
        return _Check(observed, expected, expected - margin, expected + margin)

    results = summed(np.ones(len(trace)))
    happened, foreseen = (summed(*trace[list(names)].to_numpy().T) for names in (events.values(), events))
    checks = {
        "abnormal": within_points(*map(summed, trace[["abnormal", "p_abnormal"]].to_numpy(float).T)),
        "important_events": _Check(
            happened, foreseen, foreseen / FACTOR_TOLERATED, foreseen * FACTOR_TOLERATED
        ),
        "coverage": within_points(summed(is_covered(trace)), NOMINAL_COVERAGE * results),
    }

    total, members = results.sum(axis=0), results > 0
    by_chance = _critical_value(results)
    by_patient = np.stack([results, *(check.observed for check in checks.values())], 1, dtype=np.float32)
    counts, *hits = resample_sums(by_patient).swapaxes(0, 1)
    columns = {"lab": labs, "patients": members.sum(axis=0), "results": total.astype(int)}
    for (name, check), resamples in zip(checks.items(), hits, strict=True):
        rate = Estimate.of_share(share(check.observed.sum(axis=0), total), resamples, counts)
        is_above = _standard_errors_above(check.observed, check.most, results) > by_chance
        is_below = _standard_errors_above(check.observed, check.least, results) < -by_chance
        columns |= with_intervals({name: rate})
        columns[f"{name}_expected"] = share(check.expected.sum(axis=0), total)
        columns[f"{name}_differs"] = is_above | is_below
    frame = pd.DataFrame(columns)
    frame["unlike"] = frame[[f"{name}_differs" for name in checks]].any(axis=1)
    return frame.loc[(total > 0) & ~withheld_groups(members)]


def _standard_errors_above(observed: np.ndarray, limit: np.ndarray, results: np.ndarray) -> np.ndarray:
    """Tell (labs,) by how many standard errors a count lies above a limit. Each array is (patients, labs).

    A patient's results count together. The error is the larger of what the patients' own spread shows, and
    what it would be if the limit were the truth.
    """
    total, excess = results.sum(axis=0), observed - limit
    spread = ((excess - results * share(excess.sum(axis=0), total)) ** 2).sum(axis=0)
    rate, rate_at_limit = (share(count.sum(axis=0), total).clip(0, 1) for count in (observed, limit))
    # The design effect: how many results go together. While few patients show the rarer outcome, nothing
    # says that it is not a whole patient's.
    whole_patient = share((results**2).sum(axis=0), total)
    seen = np.fmin(np.fmax(share(spread, total * rate * (1 - rate)), 1), whole_patient)
    witnesses = np.count_nonzero(np.where(rate < 0.5, observed, results - observed) > 0, axis=0)
    together = seen + (whole_patient - seen) / (1 + witnesses)
    variance = np.maximum(spread, together * total * rate_at_limit * (1 - rate_at_limit))
    return share(excess.sum(axis=0), np.sqrt(variance))


def _critical_value(results: np.ndarray) -> np.ndarray:
    """Return (labs,) the standard errors that chance explains, given (patients, labs) their results."""
    # Imported here, since advice loads this module and must start quickly.
    from scipy.special import stdtrit

    total = results.sum(axis=0)
    # A few long stays among many short ones are worth fewer patients than their number.
    patients = share(total**2, (results**2).sum(axis=0))
    tests = len(CHECKS) * np.count_nonzero(total)
    return stdtrit(patients - 1, 1 - FALSE_ALARMS / tests)
