"""The policies that follow a rule for each panel."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, TypeAdapter

from ...cohorts import Catalogue
from ...common.settings import Settings
from ...envs import Layout, Observation, Replay, Rules
from ...envs.guards import Guards
from ...predictors import Fitting, Memory
from ..base import Policy, PolicyTrainingData
from ..baselines.simple import Random
from .intervals import SameInterval, search_intervals
from .rule import Rule, RuleMatcher, result_ages, written_rules
from .search import Orders, Step, search_rules

_FILE = "steps.json"
_STEPS = TypeAdapter(dict[str, list[Step]])
_SKIPPED_IN_SEARCH = 0.5


class SteppedRules(Policy):
    """A policy with a series of rules for each panel, which loosen as the setting rises.

    Attributes:
        steps: By panel, its rules from the tightest to the loosest. Change them with `follow`.
    """

    decides_panels = True

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        super().__init__(layout, options, seed)
        self.follow({})

    def follow(self, steps: dict[str, list[Step]]) -> None:
        """Take these rules. A panel that the layout lacks, or whose rules name such a lab, has none."""
        catalogue = self.layout.catalogue
        self.steps = {
            panel: series
            for panel, series in steps.items()
            if series and panel in catalogue.panels and set(series[0].rule.last) <= set(catalogue.names)
        }
        self._matchers = [
            (
                RuleMatcher(panel, [step.rule for step in series], self.layout),
                np.array([step.setting for step in series], np.float32),
            )
            for panel, series in self.steps.items()
        ]

    def rules_at(self, setting: float) -> dict[str, Rule]:
        """Give the rule in force at a setting, for each panel that has one."""
        return {
            panel: step.rule
            for panel, series in self.steps.items()
            for step in series
            if not self.decide(np.array(step.setting, np.float32), np.float32(setting).item())
        }

    def describe(self, panel: str, setting: float, guards: Guards | None = None) -> str | None:
        """Give the panel's rule in words, or None if it has none at this setting."""
        rule = self.rules_at(setting).get(panel)
        return rule and rule.in_words(panel, self.layout.catalogue, guards)

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab by the setting of the tightest rule that skips its panel."""
        last, hours = self.layout.last_values(observation), result_ages(observation)
        score = np.full(last.shape, np.inf, np.float32)
        for matcher, settings in self._matchers:
            matched = matcher.matches(last, hours, observation.ordered > 0)
            score[:, matcher.in_panel] = np.where(matched, settings, np.inf).min(axis=1, keepdims=True)
        return score

    def save(self, folder: Path) -> None:
        """Write the rules."""
        if self.learns_from_results:
            (folder / _FILE).write_bytes(_STEPS.dump_json(self.steps, exclude_defaults=True))

    def load(self, folder: Path) -> None:
        """Read the rules."""
        if self.learns_from_results:
            self.follow(_STEPS.validate_json((folder / _FILE).read_bytes()))


class RetestInterval(SteppedRules):
    """Skips a panel until its minimum retest interval has passed, whatever its last results were.

    Fitting chooses each panel's interval, for every share of the panels that may be skipped.
    """

    reads_forecast = False

    def fit(self, training_data: PolicyTrainingData, fitting: Fitting) -> None:
        """Search for the intervals that hide fewest important results of the training patients."""
        same_interval = SameInterval(Layout(self.layout.catalogue, Rules(actions="panels")))
        self.follow(search_intervals(training_data.train, training_data.guard(same_interval)))


class RulesOptions(Settings):
    """The config keys of the `rules` policy."""

    skip: dict[str, Rule] | None = None
    """A user's own rule for each panel that may be skipped. Without this key, rules are searched for."""
    searched_on: str | None = None
    """The fingerprint of the data that `skip` was found on. That data cannot show the rules to be safe."""
    max_labs: int = Field(default=3, ge=0)
    """The most labs that a searched rule names."""


class OrderRules(SteppedRules):
    """Skips a panel whose last results are recent and lie in given ranges.

    The rules are the user's own, which hold at every setting, or else those that fitting finds. The setting
    is then the number of important results that one more skipped order may hide.
    """

    Options = RulesOptions

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        super().__init__(layout, options, seed)
        if not self.learns_from_results:
            self.monotone = self.reads_forecast = False
            rules = written_rules(self.options.skip, layout.catalogue)
            self.follow({panel: [Step(-np.inf, rule)] for panel, rule in rules.items()})

    @classmethod
    def check_options(cls, options: Any, catalogue: Catalogue) -> None:
        """Refuse a written rule with a wrong panel, lab or unit."""
        written_rules(options.skip or {}, catalogue)

    @property
    def learns_from_results(self) -> bool:
        """Whether the rules are searched for."""
        return self.options.skip is None

    def fit(self, training_data: PolicyTrainingData, fitting: Fitting) -> None:
        """Search on the training patients, unless the rules are the user's own."""
        if not self.learns_from_results:
            return
        catalogue = self.layout.catalogue
        replay = Replay(training_data.train, training_data.stopping.predictor, Rules(actions="panels"))
        by_chance = Random(replay.layout, seed=self.seed)
        by_chance.setting = _SKIPPED_IN_SEARCH
        orders = Orders.played(replay, training_data.guard(by_chance))
        max_labs = self.options.max_labs
        self.follow({panel: search_rules(orders, panel, catalogue, max_labs) for panel in catalogue.panels})

    def decide(self, score: np.ndarray, setting: np.ndarray | float) -> np.ndarray:
        """Check what no rule skips. A user's own rules ignore the setting."""
        return score >= setting if self.learns_from_results else score > np.zeros_like(setting)
