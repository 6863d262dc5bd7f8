"""What can honestly be said of a policy's risk. The terminal, the report and advice all say it from here."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ...common.errors import DrawlessError
from ...common.paths import RISK_FILE
from ...common.store import reading
from ...common.wording import listed
from ..config import Config, Risk
from ..evaluation.certificate import BettingCertificate, Certificate, RiskCheck, read_certificate
from ..evaluation.risk import RATES
from .folder import RunFolder
from .results import StoredResults, read_table


@dataclass(frozen=True)
class RiskStatement:
    """The verdict on the stated risk, for one predictor, policy and seed."""

    risk: Risk
    certificate: Certificate
    check: RiskCheck
    evaluation: bool
    """Whether `check` is from an evaluation of the run that made the certificate."""
    sources: tuple[str, ...] = ()
    """The sources whose patients made the certificate, where they are not the user's own."""
    cross_validated: bool = False
    """Whether `check` is from the patients who calibrated, each at a setting that the others chose."""

    @property
    def stands(self) -> bool:
        """Whether a finite-sample test certified the risk, and no patients have contradicted it."""
        return not self.withheld and isinstance(self.certificate, BettingCertificate)

    @property
    def withheld(self) -> str:
        """Why every lab is to be checked, or "" where the setting may be used."""
        if self.check.withdrawn:
            return "the stated risk was withdrawn"
        if self.certificate.certified:
            return ""
        if needed := self.certificate.patients_needed:
            return f"too few patients to certify the risk (about {needed:,} needed)"
        if self.certificate.calibration_patients:
            return "no setting held the risk"
        return "too few patients to measure the risk"

    @property
    def text(self) -> str:
        """The whole statement, in a few sentences."""
        limits = f"at most {_figures(self.risk.limits)}, with {100 * self.risk.confidence:g}% confidence"
        is_finite_sample = isinstance(self.certificate, BettingCertificate)
        if self.withheld:
            where = "the source run" if self.evaluation and not self.check.contradicted else "this run"
            sentences = [f"Check everything: in {where}, {self.withheld}.", f"That risk is {limits}."]
        elif is_finite_sample:
            whose = " of the source run" if self.evaluation else ""
            if self.sources:
                which = "those sources" if len(self.sources) > 1 else "that source"
                whose = f" of {listed(self.sources)}. It holds for {which} only"
            sentences = [
                f"Stated risk: {limits}.",
                f"It was certified on the past records of {self.certificate.calibration_patients:,} "
                f"patients{whose}, and is no guarantee for any one patient or for other data.",
            ]
        else:
            sentences = [
                "No risk is stated: an earlier Drawless chose this setting by an approximate test, which can "
                f"promise too much. Its aim was {limits}. A new run can certify a risk."
            ]
        if is_finite_sample or self.test_rates:
            sentences.append(self._definition())
        return " ".join([*sentences, *self._findings(), *self._tightest()])

    @property
    def test_rates(self) -> dict[str, float]:
        """The rates that the limits are on, among the patients that the run is judged on."""
        rates = {name: getattr(self.check, f"test_{name}") for name in self.risk.limits}
        return {name: rate for name, rate in rates.items() if rate is not None}

    def _definition(self) -> str:
        meanings = listed(f"of {RATES[name].meaning}" for name in self.risk.limits)
        return f"Each rate is the mean, over patients who had any, of each patient's own share: {meanings}."

    def _findings(self) -> list[str]:
        """Say whether the limits held among the patients that the run is judged on."""
        who = "the patients evaluated here" if self.evaluation else "the test patients"
        setting = "the setting that had passed" if self.withheld else "its setting"
        if self.cross_validated:
            who, setting = "the patients", "settings that the other patients chose"
        rates, sentences = self.test_rates, []
        exceeded = self.check.contradicted.split()
        over = [name for name, rate in rates.items() if rate > self.risk.limits[name]]
        if rates:
            figures = listed(f"{rate:.1%} {RATES[name].label}" for name, rate in rates.items())
            sentences.append(f"At {setting}, {who} had {figures}.")
        if exceeded:
            subject = "That is" if rates else f"{who.capitalize()} were"
            sentences.append(f"{subject} over the limit for {_labels(exceeded)}, beyond chance.")
        elif over:
            sentences.append(f"That is over the limit for {_labels(over)}, though within chance.")
        elif len(rates) == len(self.risk.limits):
            sentences.append("The limits held among them.")
        elif rates:
            unmeasured = [name for name in self.risk.limits if name not in rates]
            sentences.append(f"That is within the limits, but they cannot test {_labels(unmeasured)}.")
        elif self.evaluation and not self.withheld:
            sentences.append("The patients evaluated here had no result that could test the limits.")
        return sentences

    def _tightest(self) -> list[str]:
        """Say which risk would have passed, where the one asked for did not."""
        if self.certificate.certified or not isinstance(self.certificate, BettingCertificate):
            return []
        tightest = {name: getattr(self.certificate, f"tightest_{name}") or 1 for name in self.risk.limits}
        possible = {name: limit for name, limit in tightest.items() if limit < 1}
        if not possible or tightest.get("wrong_calls", 0) >= 1:
            return []
        impossible = [name for name in tightest if name not in possible]
        without = f", with no limit on {_labels(impossible)}" if impossible else ""
        sentences = [f"The tightest risk that would pass is {_figures(possible)}{without}."]
        results, panels = self.certificate.tightest_reduction, self.certificate.tightest_panels_avoided
        if results is not None and panels is not None:
            sentences.append(f"That would omit {results:.1%} of the results, and {panels:.1%} of the panels.")
        return sentences


def risk_statement(results: StoredResults, predictor: str, policy: str, seed: int) -> RiskStatement:
    """Make the statement of one row of a run's `risk` table."""
    row = one_row(results.tables["risk"], predictor=predictor, policy=policy, seed=seed)
    kind = BettingCertificate if "method" in row else Certificate
    certificate = kind.model_validate({name: row.get(name) for name in kind.model_fields})
    return _statement(results.config, certificate, row, results.tables["leaderboard"])


def saved_statement(run: str | Path | RunFolder, predictor: str, policy: str, seed: int) -> RiskStatement:
    """Read the statement of one policy from a finished run's folder."""
    folder = run if isinstance(run, RunFolder) else RunFolder(run)
    saved = folder.paths.policy(seed, predictor, policy)
    if folder.config.is_fixed and not (saved / RISK_FILE).exists():
        raise DrawlessError(f"{folder.name} states no risk for '{policy}': it has no certificate")
    certificate = read_certificate(saved)
    risks, board = read_table(folder.paths.table("risk")), read_table(folder.paths.leaderboard)
    with reading(folder.paths.table("risk")):
        row = one_row(risks, predictor=predictor, policy=policy, seed=seed)
        return _statement(folder.config, certificate, row, board)


def _statement(
    config: Config, certificate: Certificate, row: Mapping[str, Any], leaderboard: pd.DataFrame
) -> RiskStatement:
    if isinstance(certificate, BettingCertificate) or "withdrawn" in row:
        check = RiskCheck.model_validate(row)
    else:
        # Format 1 stored no check, and its limits were on the leaderboard's pooled rates.
        who = {key: row[key] for key in ("predictor", "policy", "seed")}
        scored = one_row(leaderboard, tuned_for="risk", **who)
        scored["wrong_calls_low"] = 1 - scored.get("accuracy_high", 1)
        exceeded = [
            name for name, limit in config.risk.limits.items() if scored.get(f"{name}_low", 0) > limit
        ]
        check = RiskCheck(withdrawn=bool(exceeded), contradicted=" ".join(exceeded))
    assert config.provenance, "a stored config has its provenance"
    evaluation = bool(config.provenance.evaluates)
    # A run with fixed predictors has certified its risk on its own patients.
    sources = () if config.is_fixed else config.provenance.fitted_on
    return RiskStatement(config.risk, certificate, check, evaluation, sources, config.cross_validates)


def one_row(table: pd.DataFrame, **keys: object) -> dict[str, Any]:
    """Give the cells that are not empty, of the one row with these keys."""
    (row,) = table.loc[(table[list(keys)] == pd.Series(keys)).all(axis=1)].to_dict("records")
    return {str(name): cell for name, cell in row.items() if pd.notna(cell)}


def _figures(limits: Mapping[str, float]) -> str:
    return listed(f"{100 * limit:g}% {RATES[name].label}" for name, limit in limits.items())


def _labels(names: list[str]) -> str:
    return listed(RATES[name].label for name in names)
