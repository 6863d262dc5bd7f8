"""What a run stores of a stated risk: the calibration patients' certificate, and the test patients' check."""

import json
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, ValidationError

from ...common.paths import RISK_FILE
from ...common.store import reading
from ..config import Risk
from .metrics import pooled_metrics
from .risk import RATES, certify, contradicted, first_tested, growth_needed, patient_shares, tightest_limits


class Certificate(BaseModel):
    """Whether a policy holds the stated risk. Format 1 had only these keys, from an approximate test."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    certified: bool
    certified_reduction: float | None
    """On the patients who calibrated."""
    calibration_patients: NonNegativeInt
    patients_needed: PositiveInt | None
    """In the whole cohort, to certify at the rates seen."""


class BettingCertificate(Certificate):
    """A certificate from the finite-sample test. The `tightest_` limits are given where nothing passed."""

    method: Literal["betting"]
    cross_fitted_patients: NonNegativeInt
    """Of those who calibrated, the training patients that fold models replayed."""
    tightest_wrong_calls: float | None
    tightest_new_criticals_hidden: float | None
    tightest_changes_hidden: float | None
    tightest_important_hidden: float | None
    certified_panels_avoided: float | None = None
    tightest_reduction: float | None = None
    """What the `tightest_` limits would certify, like `tightest_panels_avoided`."""
    tightest_panels_avoided: float | None = None


class RiskCheck(BaseModel):
    """What the patients that a run is judged on show at the certified setting."""

    model_config = ConfigDict(frozen=True)

    withdrawn: bool
    """Whether these patients, or those of the run that is evaluated, contradict a limit."""
    contradicted: str = ""
    """The names of the limits that these patients exceed beyond chance, with spaces between them."""
    test_wrong_calls: float | None = None
    test_new_criticals_hidden: float | None = None
    test_changes_hidden: float | None = None
    test_important_hidden: float | None = None

    def save(self, folder: Path) -> None:
        """Write the columns that this adds to the `risk` table, where a withdrawn risk is not certified."""
        columns = self.model_dump()
        if self.withdrawn:
            columns["certified"] = False
        (folder / RISK_FILE).write_text(json.dumps(columns, indent=1), "utf-8")


def make_certificate(
    stopping: np.ndarray, calibration: np.ndarray, risk: Risk, cross_fitted: int, cohort_patients: int
) -> tuple[int | None, BettingCertificate]:
    """Certify the most saving setting that holds the risk, or else find the tightest risk that would pass.

    Args:
        stopping: (patients, ascending settings, counts) of the patients who choose where the tests start.
        calibration: The same of the patients who calibrate.
        risk: The limits and the confidence.
        cross_fitted: How many of those who calibrate were replayed by fold models.
        cohort_patients: The number of patients in the whole cohort.

    Returns:
        The position of the certified setting or None, and the record of it.
    """
    held = certify(stopping, calibration, risk)
    tightest, growth, held_at_tightest = {}, None, None
    if held is None:
        at_start = calibration[:, first_tested(stopping, risk)]
        tightest, growth = tightest_limits(at_start, risk), growth_needed(at_start, risk)
        possible = {name: limit if limit < 1 else None for name, limit in tightest.items()}
        if any(possible.values()) and tightest.get("wrong_calls", 0) < 1:
            held_at_tightest = certify(stopping, calibration, risk.model_copy(update=possible))

    def omitted(position: int | None, metric: str) -> float | None:
        return None if position is None else float(pooled_metrics(calibration[:, position])[metric])

    return held, BettingCertificate(
        certified=held is not None,
        certified_reduction=omitted(held, "reduction"),
        certified_panels_avoided=omitted(held, "panels_avoided"),
        calibration_patients=len(calibration),
        patients_needed=int(float(f"{growth * cohort_patients:.2g}")) if growth else None,
        method="betting",
        cross_fitted_patients=cross_fitted,
        tightest_reduction=omitted(held_at_tightest, "reduction"),
        tightest_panels_avoided=omitted(held_at_tightest, "panels_avoided"),
        **{f"tightest_{name}": tightest.get(name) for name in RATES},
    )


def make_check(patients: np.ndarray, risk: Risk, already_withdrawn: bool) -> RiskCheck:
    """Check a certified setting on (patients, counts) of patients who had no part in choosing it."""
    exceeded = contradicted(patients, risk)
    shares = {name: patient_shares(patients, name) for name in risk.limits}
    means = {f"test_{name}": float(each.mean()) for name, each in shares.items() if len(each)}
    return RiskCheck(withdrawn=already_withdrawn or bool(exceeded), contradicted=" ".join(exceeded), **means)


def read_certificate(policy: Path) -> Certificate:
    """Read the certificate in a tuned policy's folder. A damaged one gets one line that names it."""
    with reading(path := policy / RISK_FILE):
        raw = json.loads(path.read_text("utf-8"))
        if not isinstance(raw, dict):
            raise TypeError("it holds no keys")
        kind = Certificate if raw.keys() <= Certificate.model_fields.keys() else BettingCertificate
        try:
            return kind.model_validate(raw, strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{first['loc'][0]}: {first['msg']}") from None
