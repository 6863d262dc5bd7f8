"""The most saving setting that holds a stated risk, by learn-then-test with the patient as the unit.

Each limit is on the mean, over the patients who had any, of each patient's share. Each setting is a
hypothesis, "some limit is exceeded here". The settings are tested in rising order until the first fails,
which keeps the chance of any false promise within 1 - confidence. No error decides where the tests start.
"""

from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np

from ..config import Risk
from .betting import evidence_above, evidence_below, evidence_needed, upper_bound
from .metrics import counts_by_name


class Rate(NamedTuple):
    """A share that a limit can be set on: a patient's count `part` over their count `whole`."""

    part: str
    whole: str
    label: str
    meaning: str


RATES = {
    "wrong_calls": Rate("omitted_wrong", "omitted_results", "wrong calls", "omitted results called wrongly"),
    "new_criticals_hidden": Rate(
        "omitted_new_criticals", "new_criticals", "new criticals hidden", "new criticals omitted"
    ),
    "changes_hidden": Rate("omitted_changes", "changes", "sharp changes hidden", "sharp changes omitted"),
    "important_hidden": Rate(
        "omitted_important", "important", "important results hidden", "important results omitted"
    ),
}
# Lower settings touch too few patients to pass, and higher ones make more errors.
_REACH_AT_START = 2 / 3
# It does not follow `confidence`, or a user who asks for more certainty would keep a false promise longer.
_CONTRADICTION_LEVEL = 0.05
_MAX_GROWTH = 1e5


def patient_shares(patients: np.ndarray, name: str) -> np.ndarray:
    """Compute one of `RATES` for each patient who had any of its whole. `patients`: (patients, counts)."""
    counts, rate = counts_by_name(patients), RATES[name]
    had_any = counts[rate.whole] > 0
    return counts[rate.part][had_any].astype(float) / counts[rate.whole][had_any]


def first_tested(stopping: np.ndarray, risk: Risk) -> int:
    """Find the position of the setting at which the tests start.

    It is the lowest that omits anything. But wrong calls are measured only on patients who had a result
    omitted, so with a limit on those it is the lowest that reaches most of the patients that any does.

    Args:
        stopping: (patients, ascending settings, counts) of patients who do not calibrate. Without a limit
            on wrong calls there need be none.
        risk: The limits.
    """
    if not risk.wrong_calls:
        return min(1, stopping.shape[1] - 1)
    reached = np.count_nonzero(counts_by_name(stopping)["omitted_results"], axis=0)
    return int(np.argmax(reached >= _REACH_AT_START * reached.max()))


def certify(stopping: np.ndarray, calibration: np.ndarray, risk: Risk) -> int | None:
    """Find the position of the most saving certified setting, or None.

    Args:
        stopping: (patients, ascending settings, counts) of the patients who choose where to start.
        calibration: The same of other patients, each unseen by the model that replayed them.
        risk: The limits and the confidence.
    """
    needed, certified = evidence_needed(1 - risk.confidence), None
    for position in range(first_tested(stopping, risk), calibration.shape[1]):
        for name, limit in risk.limits.items():
            if evidence_below(patient_shares(calibration[:, position], name), limit) < needed:
                return certified
        certified = position
    return certified


def tightest_limits(patients: np.ndarray, risk: Risk) -> dict[str, float]:
    """Loosen each limit just until it passes, to two digits. A limit of 1 means that none would.

    Args:
        patients: (patients, counts) at the first setting tested, which must pass before any other can.
        risk: The limits and the confidence.
    """
    rounding_up, tightest = Context(prec=2, rounding=ROUND_CEILING), {}
    for name, limit in risk.limits.items():
        bound = upper_bound(patient_shares(patients, name), 1 - risk.confidence)
        tightest[name] = limit if bound < limit else float(rounding_up.create_decimal(bound))
    return tightest


def growth_needed(patients: np.ndarray, risk: Risk) -> float | None:
    """Estimate how many times as many patients would pass at the rates seen, or None if no number would.

    Args:
        patients: (patients, counts) at the first setting tested.
        risk: The limits and the confidence.
    """
    if not len(patient_shares(patients, "wrong_calls")):
        return None
    evidence = []
    for name, limit in risk.limits.items():
        shares = patient_shares(patients, name)
        # Where no critical result has been seen yet, suppose that the next patient brings one.
        evidence.append(evidence_below(shares if len(shares) else np.zeros(1), limit))
    needed = evidence_needed(1 - risk.confidence)
    return needed / min(evidence) if min(evidence) * _MAX_GROWTH > needed else None


def contradicted(patients: np.ndarray, risk: Risk) -> list[str]:
    """Name the limits that (patients, counts) exceed beyond chance."""
    needed = evidence_needed(_CONTRADICTION_LEVEL)
    return [
        name
        for name, limit in risk.limits.items()
        if evidence_above(patient_shares(patients, name), limit) >= needed
    ]
