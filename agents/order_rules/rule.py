"""One panel's rule: as a user writes it, in words, and as arrays that a draw is matched against."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from ...cohorts import Catalogue
from ...cohorts.labs import MEASURES
from ...cohorts.panels import panel_key
from ...common.errors import DrawlessError
from ...common.settings import Settings, unknown
from ...common.wording import listed
from ...envs import Layout, Observation
from ...envs.guards import Guards
from ...envs.movement import SLACK_HOURS

MAX_HOURS = 720
# Results are float32, and one that lies on a limit must stay inside it. In widths of the normal range.
_TOLERANCE = 1e-4


class Range(Settings):
    """The range that a lab's last result must lie in, with its ends. A pair stands for `min` and `max`."""

    min: float | None = None
    max: float | None = None
    unit: str | None = None
    """By default, the unit that a run holds the lab in."""

    @model_validator(mode="wrap")
    @classmethod
    def _from_pair(cls, given: Any, validate: Any) -> Any:
        if isinstance(given, list | tuple) and len(given) == 2:
            given = {"min": given[0], "max": given[1]}
        if not isinstance(given, dict | cls):
            raise ValueError("give a range, as in [1.8, 2.6] or {min: 0.75, unit: mmol/L}")
        checked = validate(given)
        if checked.min is None and checked.max is None:
            raise ValueError("give `min`, `max` or both")
        if checked.min is not None and checked.max is not None and checked.min > checked.max:
            raise ValueError(f"the lower end, {checked.min:g}, is above the upper, {checked.max:g}")
        return checked

    def in_words(self, usual_unit: str) -> str:
        """Write the range as in "1.8 to 2.6 mg/dL" or "9 g/dL or more"."""
        unit = self.unit or usual_unit
        if unit[:1].isdigit():
            unit = f"x {unit}"
        if unit not in ("", "%"):
            unit = f" {unit}"
        if self.max is None:
            return f"{self.min:g}{unit} or more"
        if self.min is None:
            return f"{self.max:g}{unit} or less"
        return f"{self.min:g} to {self.max:g}{unit}"


class Rule(Settings):
    """When a panel is skipped.

    Attributes:
        last: By lab, the range that its last seen result must lie in. A lab of the panel counts whenever it
            is ordered, and a lab of another panel always.
        within_hours: Each lab that counts, with a range or without, must have a seen result that is under
            this many hours old at the draw.
    """

    last: dict[str, Range] = Field(default_factory=dict)
    within_hours: float = Field(gt=0, le=MAX_HOURS)

    def for_labs(self, catalogue: Catalogue, where: str) -> Self:
        """Spell the labs as a run does, and refuse a wrong lab or unit. `where` names the rule."""
        last: dict[str, Range] = {}
        for name, limits in self.last.items():
            lab = _lab_named(name, catalogue)
            if lab is None:
                raise DrawlessError(f"{where}.last: {unknown('lab', name, list(catalogue.names))}")
            if lab in last:
                raise DrawlessError(f"{where}.last: {lab} is given twice")
            if fault := _unit_fault(limits, lab, catalogue):
                raise DrawlessError(f"{where}.last.{name}: {fault}")
            last[lab] = limits
        return self.model_copy(update={"last": last})

    def in_words(self, panel: str, catalogue: Catalogue, guards: Guards | None = None) -> str:
        """Write the rule as a sentence, with the guards that it runs under as its exceptions."""
        labs, age = catalogue.labs_of(panel), f"under {self.within_hours:g} hours old"
        ranges = [f"{lab} was {limits.in_words(catalogue[lab].unit)}" for lab, limits in self.last.items()]
        if len({*self.last, *labs}) == 1:
            condition = f"the last {ranges[0]} and is {age}" if ranges else f"the last {labs[0]} is {age}"
        elif ranges:
            condition = f"the last {listed(ranges)}, and the last results are {age}"
        else:
            condition = f"its last results are {age}"
        if exceptions := self._exceptions(labs, guards):
            return f"Skip {panel} if {condition}, unless {listed(exceptions, 'or')}."
        return f"Skip {panel} if {condition}."

    def _exceptions(self, labs: Sequence[str], guards: Guards | None) -> list[str]:
        """Word the guards that can claim a panel of these labs. No rule skips a lab that was never seen."""
        if guards is None:
            return []
        exceptions = [f"{lab} is ordered" for lab in labs if lab in guards.always_check]
        states = []
        if guards.beyond_action:
            # Every critical result is beyond an action limit too.
            states.append("was last beyond an action limit")
        elif guards.last_critical:
            states.append("was last critical")
        if guards.moving:
            states.append("is moving")
        if guards.stale_hours and guards.stale_hours < self.within_hours:
            states.append(f"was last seen over {guards.stale_hours:g} hours ago")
        if states:
            subject = labs[0] if len(labs) == 1 else "an ordered lab"
            exceptions.append(f"{subject} {listed(states, 'or')}")
        return exceptions


def written_rules(rules: Mapping[str, Rule], catalogue: Catalogue) -> dict[str, Rule]:
    """Spell the panels and labs of a user's rules as a run does, and refuse those that it cannot apply."""
    by_key = {panel_key(panel): panel for panel in catalogue.panels}
    spelled: dict[str, Rule] = {}
    for name, rule in rules.items():
        panel = by_key.get(panel_key(name))
        if panel is None and (lab := _lab_named(name, catalogue)):
            panel = catalogue[lab].panel
            if len(catalogue.labs_of(panel)) > 1:
                raise DrawlessError(f"skip: {lab} is run with the panel '{panel}', which is skipped whole")
        if panel is None:
            raise DrawlessError(f"skip: {unknown('panel', name, list(catalogue.panels))}")
        if panel in spelled:
            raise DrawlessError(f"skip: there are two rules for '{panel}'; keep one")
        spelled[panel] = rule.for_labs(catalogue, f"skip.{name}")
    return spelled


class RuleMatcher:
    """Several rules for one panel, as arrays.

    Args:
        panel: The panel that they skip.
        rules: The rules, which spell the labs as the layout does.
        layout: The labs of the observations.
    """

    def __init__(self, panel: str, rules: Sequence[Rule], layout: Layout) -> None:
        catalogue = layout.catalogue
        self.in_panel = catalogue.in_panel[:, catalogue.panels.index(panel)]
        named = {lab for rule in rules for lab in rule.last}
        self._named = [catalogue.names.index(lab) for lab in sorted(named)]
        self._hours = np.array([rule.within_hours for rule in rules], np.float32) - SLACK_HOURS
        # (labs, rules), of which only the named labs' rows are read.
        self._low = np.full((len(catalogue), len(rules)), -np.inf, np.float32)
        self._high, self._is_named = -self._low, np.zeros(self._low.shape, bool)
        for column, rule in enumerate(rules):
            for name, limits in rule.last.items():
                lab = catalogue.names.index(name)
                low, high = _converted(limits, name, catalogue)
                tolerance = _TOLERANCE * catalogue.width[0, lab]
                self._low[lab, column], self._high[lab, column] = low - tolerance, high + tolerance
                self._is_named[lab, column] = True

    def matches(self, last: np.ndarray, hours: np.ndarray, ordered: np.ndarray) -> np.ndarray:
        """Tell (stays, rules) which rules skip the panel.

        Args:
            last: (stays, labs) the last seen values, in the labs' own units.
            hours: (stays, labs) their ages, from `result_ages`.
            ordered: (stays, labs) whether each lab is ordered.
        """
        oldest = np.where(ordered & self.in_panel, hours, 0).max(axis=1, keepdims=True)
        matched = oldest < self._hours
        for lab in self._named:
            value, age = last[:, lab, None], hours[:, lab, None]
            holds = (value >= self._low[lab]) & (value <= self._high[lab]) & (age < self._hours)
            counts = ordered[:, lab, None] | ~self.in_panel[lab]
            matched &= holds | ~(counts & self._is_named[lab])
        return matched


def result_ages(observation: Observation) -> np.ndarray:
    """Give the (stays, labs) hours from each lab's last seen result to the draw, or infinity for none."""
    return np.where(observation.seen > 0, 24 * observation.since, np.inf)


def _lab_named(name: str, catalogue: Catalogue) -> str | None:
    by_lower_case = {lab.lower(): lab for lab in catalogue.names}
    index = MEASURES.find(name)
    usual = MEASURES[index].name if index >= 0 else ""
    return by_lower_case.get(name.strip().lower()) or by_lower_case.get(usual.lower())


def _other_units(lab: str, catalogue: Catalogue) -> Mapping[str, float]:
    """Give the factor from each known unit to the run's. A hospital's own lab has only the one unit."""
    unit = catalogue[lab].unit
    return MEASURES[lab].units if lab in MEASURES.names and MEASURES[lab].unit == unit else {unit: 1}


def _factor(unit: str | None, lab: str, catalogue: Catalogue) -> float | None:
    if unit is None or unit == catalogue[lab].unit:
        return 1
    return MEASURES[lab].factor(unit) if len(_other_units(lab, catalogue)) > 1 else None


def _converted(limits: Range, lab: str, catalogue: Catalogue) -> tuple[float, float]:
    """Give a range's ends in the run's unit, and infinity for an open one."""
    ends = np.array(
        [-np.inf if limits.min is None else limits.min, np.inf if limits.max is None else limits.max]
    )
    factor = _factor(limits.unit, lab, catalogue) or 1
    if factor != 1:
        # Results are rounded alike when they are converted, so one that lay on an end still does.

        ends = np.round(ends * factor, replace(MEASURES[lab], normal=catalogue[lab].normal).decimals)
    return float(ends[0]), float(ends[1])


def _unit_fault(limits: Range, name: str, catalogue: Catalogue) -> str | None:
    """Say what is wrong with a range's unit, if it is unknown, or missing where another may be meant."""
    lab, units = catalogue.completed[name], _other_units(name, catalogue)
    factor = _factor(limits.unit, name, catalogue)
    if factor is None:
        return unknown("unit", str(limits.unit), list(units))
    ends = np.array([end for end in (limits.min, limits.max) if end])

    def lie_within(bounds: tuple[float | None, float | None], factor: float) -> bool:
        low, high = bounds
        return bool(((ends * factor >= (low or -np.inf)) & (ends * factor <= (high or np.inf))).all())

    # Where a lab has no action limit on a side, half of its normal limit or twice it is as far as rules go.
    action_low, action_high = lab.action or (None, None)
    usual = (action_low or lab.normal[0] / 2, action_high or lab.normal[1] * 2)
    if limits.unit is None and not lie_within(usual, 1):
        for unit, other_factor in units.items():
            if lie_within(usual, other_factor):
                return f"{limits.in_words(lab.unit)} is unusual, and may be in {unit}: give its `unit`"
    if not lie_within(lab.plausible, factor):
        return f"{limits.in_words(lab.unit)} is implausible: correct it, or its `unit`"
    return None
