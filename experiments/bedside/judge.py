"""Deciding the coming draws of a batch of stays, with a run's forecaster, policy and guards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...agents import Guards, Policy
from ...agents.baselines.one_step import OneStep
from ...agents.baselines.simple import Threshold
from ...cohorts import demographics
from ...cohorts.draws import HOUR
from ...common.errors import DrawlessError
from ...envs import Observation, PendingDraw, Rules
from ...envs.movement import RecentResults
from ...predictors import Predictor
from .advice import Alarm
from .doubts import Doubts, alarm
from .incremental_replay import IncrementalReplay
from .orders import Orders, panel_of, tube_of
from .reasons import Reasons, dangers
from .setting import AdviceSetting
from .stay import Stay
from .stay_draws import StayDraws, as_cohort

WITH_ITS_PANEL = "another lab of its panel is checked"
_OFF_SCALE = "the last result was far outside the normal range"


class ComingDraw(NamedTuple):
    """A stay's next draw, with the draws before it.

    Attributes:
        stay: The patient's results.
        draws: Those of the run's labs, in draws.
        other_draws: Those of the stay's other labs, in draws.
        seconds: The coming draw's time on the stay's clock.
        orders: What it orders.
    """

    stay: Stay
    draws: StayDraws
    other_draws: StayDraws
    seconds: float
    orders: Orders


class Decisions(NamedTuple):
    """What was decided of one coming draw.

    Attributes:
        labs: For each ordered lab of the run, whether it is checked, and why.
        omitted_panels: For each panel of which every ordered lab is omitted, why.
        forecasts: (labs, 5) the value, its interval's ends, and the chances of abnormal and of critical.
        alarms: The dangers in the labs that are not decided.
        notes: What was given but not used, and where this patient is unlike the run's.
    """

    labs: dict[str, tuple[bool, str]]
    omitted_panels: dict[str, str]
    forecasts: np.ndarray
    alarms: list[Alarm]
    notes: list[str]


class _Findings(NamedTuple):
    """What is known of one coming draw before the policy is asked."""

    must_check: dict[int, str]
    """By the position of an ordered lab, why it is checked at any setting."""
    alarms: list[Alarm]
    notes: list[str]
    other_tubes: set[str]
    """The tubes that tests need which the run does not decide."""


class Judge(NamedTuple):
    """A forecaster with a policy at a setting. Guards and doubts only add to the policy's checks.

    Attributes:
        predictor: The forecaster, whose catalogue has the labs that are decided.
        policy: The policy, without its guards.
        guards: The guards.
        rules: The rules that the policy was tuned under.
        promise: The setting.
        unlearned_labs: The labs that the model never saw in real data.
        adults_only: Whether the run is of adults.
    """

    predictor: Predictor
    policy: Policy
    guards: Guards
    rules: Rules
    promise: AdviceSetting
    unlearned_labs: tuple[str, ...]
    adults_only: bool

    @property
    def by_panel(self) -> bool:
        """Whether a panel's labs are checked or omitted together."""
        return self.policy.decides_panels or self.policy.layout.by_panel

    def new_replay(self) -> IncrementalReplay:
        """Make a replay that has followed no stay yet."""
        return IncrementalReplay(self.predictor, self.rules, self.policy)

    def decide(self, coming: Sequence[ComingDraw], followed: IncrementalReplay) -> list[Decisions]:
        """Replay the stays as one batch, and decide each one's coming draw."""
        catalogue, policy = self.predictor.catalogue, self.policy
        episodes = [draw.draws.episode(draw.seconds, _ordered(draw)) for draw in coming]
        latest = followed.follow(*as_cohort([draw.stay for draw in coming], episodes))
        pending = followed.replay.predict(latest.state, interval=True)
        if not np.isfinite(pending.prediction.necessity).all():
            raise DrawlessError("the run's forecaster is damaged: its forecast is not a number")
        observation = Observation.of(followed.replay.observe(pending))
        reasons = Reasons(pending, catalogue, self._terms(pending, observation))
        findings = [self._findings(draw, stay, observation, reasons) for stay, draw in enumerate(coming)]

        ordered, claimed = observation.free, np.zeros_like(observation.free)
        for stay, found in enumerate(findings):
            claimed[stay, list(found.must_check)] = True
        claimed = policy.with_whole_panels(claimed)
        observation = replace(observation, free=ordered & ~claimed)
        if policy.sees_other_tests:
            tubes = {tube for found in findings for tube in found.other_tubes}
            needed = {tube: np.array([tube in found.other_tubes for found in findings]) for tube in tubes}
            observation = replace(observation, other_tubes=needed)
        wanted = policy.decide(policy.score(observation, latest.memory), self.promise.setting) & ordered
        checked = policy.with_whole_panels(wanted) | claimed

        fields = ("value", "low", "high", "p_abnormal", "p_critical")
        forecasts = np.stack([getattr(pending.prediction, field) for field in fields], axis=-1)
        decisions = []
        for stay, found in enumerate(findings):
            explained = self._explained(stay, ordered[stay], wanted[stay], checked[stay], found, reasons)
            decisions.append(Decisions(*explained, forecasts[stay], found.alarms, found.notes))
        return decisions

    def _terms(self, pending: PendingDraw, observation: Observation) -> dict[str, np.ndarray]:
        """Split what the policy weighs into its (stays, labs) harms, by the name of the penalty."""
        if isinstance(self.policy, OneStep) and self.policy.weighs_harm:
            return self.policy.options.harm.expected(observation)
        return self.predictor.necessity_terms(pending.prediction)

    def _findings(self, draw: ComingDraw, row: int, observation: Observation, reasons: Reasons) -> _Findings:
        stay, draws, catalogue = draw.stay, draw.draws, self.predictor.catalogue
        ordered = [stay.run_lab(name) for name in draw.orders.labs]
        doubts = Doubts(stay, draws, draw.other_draws, draw.seconds)
        # The guards also see the sparse draws before the episode, so they can only claim more than in a run.
        recent = RecentResults.of_stay(draws.values, (draw.seconds - draws.seconds) / HOUR)
        claims = self.guards.claims(Observation.of(observation.flat[row : row + 1]), recent, catalogue)
        claims = {guard: claim[0].tolist() for guard, claim in claims.items()}
        danger_reasons = dangers(recent, catalogue)
        is_child = self.adults_only and stay.patient.age is not None and stay.patient.age < demographics.ADULT
        check_all_reason = "the model has only seen adults" if is_child else self.promise.withheld

        # A lab that stands in for one of the run's speaks through that one.
        undecided_alarms = [each for each in doubts.alarms if each.lab not in stay.stand_ins]
        undecided = [name for name in ordered if name not in catalogue.names]
        undecided += [each.lab for each in undecided_alarms]
        needed_panels = {panel_of(name, stay) for name in undecided}
        ordered_panels = {catalogue[name].panel for name in ordered if name in catalogue.names}

        must_check, alarms = {}, list(doubts.alarms)
        for column, lab in enumerate(catalogue):
            own_dangers = [] if lab.name in doubts.told_by_stand_in else list(danger_reasons[column].values())
            if lab.name not in ordered:
                if alarming := [*doubts.reasons[lab.name], *own_dangers]:
                    alarms.append(alarm(catalogue, draws, column, alarming))
                continue
            claimed = {guard for guard, claim in claims.items() if claim[column]}
            firm = self._guard_reasons(lab.name, claimed, own_dangers, reasons.last_seen(row, column))
            firm = [*doubts.reasons[lab.name], *firm]
            if claimed and not firm:
                # A guard that has no words of its own here must still be obeyed.
                is_off_scale = "off_scale" in claimed
                firm = [_OFF_SCALE if is_off_scale else "a guard of the run requires it"]
            if reason := "; ".join(firm or doubts.of_dates(column)) or check_all_reason:
                must_check[column] = reason
            elif self.by_panel and lab.panel in needed_panels:
                must_check[column] = WITH_ITS_PANEL

        apart = [
            name for name in (*undecided, *draw.orders.likely) if panel_of(name, stay) not in ordered_panels
        ]
        notes = doubts.notes(float(draw.seconds - draws.seconds[-1]) / HOUR)
        return _Findings(must_check, alarms, notes, {tube_of(name, stay) for name in apart})

    def _guard_reasons(self, lab: str, claimed: set[str], in_danger: list[str], last_seen: str) -> list[str]:
        """Put into words the guards that have `claimed` a lab."""
        reasons = []
        if lab in self.unlearned_labs:
            reasons.append("the model never saw this lab in real data")
        elif "always_check" in claimed:
            reasons.append("the run always checks it")
        if claimed & {"last_critical", "beyond_action", "moving"}:
            reasons += in_danger
        if claimed & {"never_seen", "stale_hours"}:
            reasons.append(last_seen)
        return reasons

    def _explained(
        self,
        row: int,
        ordered: np.ndarray,
        wanted: np.ndarray,
        checked: np.ndarray,
        found: _Findings,
        reasons: Reasons,
    ) -> tuple[dict[str, tuple[bool, str]], dict[str, str]]:
        """Give one stay's `Decisions.labs` and `omitted_panels`, from its (labs,) masks."""
        catalogue, policy = self.predictor.catalogue, self.policy
        by_lab, omitted_panels = {}, {}
        for panel, in_panel in zip(catalogue.panels, catalogue.in_panel.T, strict=True):
            if not (labs := np.flatnonzero(in_panel & ordered).tolist()):
                continue
            rule = policy.describe(panel, self.promise.setting)
            why = {lab: found.must_check[lab] for lab in labs if lab in found.must_check}
            chosen = [lab for lab in labs if wanted[lab] and lab not in why]
            if why and self.by_panel:
                chosen = []
            if rule:
                why |= dict.fromkeys(chosen, f"the rule does not apply: {rule}")
            elif not isinstance(policy, Threshold | OneStep):
                why |= dict.fromkeys(chosen, "the policy does not skip it")
            elif chosen and policy.decides_panels:
                why |= reasons.check_all(row, chosen)
            else:
                why |= {lab: reasons.check(row, lab) for lab in chosen}
            for lab in labs:
                reason = why.get(lab, WITH_ITS_PANEL) if checked[lab] else reasons.omit(row, lab)
                by_lab[catalogue.names[lab]] = bool(checked[lab]), reason
            if not checked[labs].any():
                omitted_panels[panel] = f"by the rule: {rule}" if rule else reasons.omit_all(row, labs)
        return by_lab, omitted_panels


def _ordered(draw: ComingDraw) -> np.ndarray:
    """Mark the (labs,) of the run that a coming draw orders."""
    ordered = set(map(draw.stay.run_lab, draw.orders.labs))
    return np.array([lab in ordered for lab in draw.stay.catalogue.names])
