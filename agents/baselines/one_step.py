"""The decisions that are best for the coming draw alone."""

import json
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...cohorts.savings import Savings
from ...common.settings import Settings
from ...envs import Layout, Observation
from ...predictors import Fitting, Memory
from ...predictors.reward import PENALTIES, OmissionOutcomes, expected_costs
from ..base import Policy, PolicyTrainingData
from ..thresholds import best_for_return
from .panel_harm import Bonus, HarmWeights, PanelScale

_BONUS_SHARES = (1.0, 0.85, 0.7, 0.5, 1.2)
_SHARE_FILE, _SAVINGS_FILE = "bonus_share.json", "savings.json"


def expected_gain(
    observation: Observation, layout: Layout, truth: OmissionOutcomes | None = None
) -> np.ndarray:
    """Compute the (stays, labs) reward that the predictor expects for omitting each lab.

    A penalty that the predictor does not forecast costs nothing here, unless the `truth` is there to fill in.
    """
    costs = expected_costs(observation, layout.weights)
    if truth is not None:
        costs |= {name: layout.weights[name] * truth[name] for name in PENALTIES if name not in costs}
    return layout.weights["saved"] - sum(costs.values())


def break_even(
    gain: np.ndarray, bonus: np.ndarray | float, observation: Observation, layout: Layout
) -> np.ndarray:
    """Compute the extra reward for each omitted test above which the best action omits each lab.

    A lab or panel is omitted once its own gain is positive, or once the bonus covers the losses of all
    those whose gain is not.

    Args:
        gain: (stays, labs) the reward for omitting each lab.
        bonus: The reward for avoiding a whole draw, as one number or (stays, 1).
        observation: Says which labs are ordered and free.
        layout: Says which labs are checked together.

    Returns:
        (stays, labs) scores, which are infinite where a guard has claimed the lab or its panel.
    """
    tests = observation.ordered @ layout.action_groups
    loss = -(gain * observation.ordered) @ layout.action_groups
    blocked = (observation.ordered - observation.free) @ layout.action_groups > 0
    threshold = np.where(tests > 0, loss / np.maximum(tests, 1), -np.inf)
    if np.any(bonus):
        worst_first = np.argsort(-threshold, axis=1)
        losses, counts = (np.take_along_axis(each, worst_first, 1).cumsum(axis=1) for each in (loss, tests))
        whole_draw = ((losses - bonus) / np.maximum(counts, 1)).max(axis=1, keepdims=True)
        threshold = np.where(blocked.any(axis=1, keepdims=True), threshold, np.minimum(threshold, whole_draw))
    return np.where(blocked, np.inf, threshold).take(layout.action_groups.argmax(axis=1), axis=1)


class OneStepOptions(Settings):
    """The config keys of the `one-step` policy. `harm` and `bonus` belong to the objective "harm"."""

    objective: Literal["reward", "harm"] = "reward"
    harm: HarmWeights = HarmWeights()
    bonus: Bonus = Bonus()


class OneStep(Policy):
    """Takes the action that is best for the coming draw, by one of two objectives.

    With "reward", that is the best expected reward, bonus included. The setting is added to the reward for
    each omitted test, and fitting tunes how much of the bonus to count.

    With "harm", it omits the whole panels whose expected harm is under the setting times their price,
    counting a bonus for each tube or needle that is really spared. Fitting only takes the prices.
    """

    Options = OneStepOptions
    bonus_share = 1.0

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        super().__init__(layout, options, seed)
        self.weighs_harm = self.decides_panels = self.sees_other_tests = self.options.objective == "harm"
        self.use_savings(Savings().for_labs(layout.catalogue))

    @property
    def learns_from_results(self) -> bool:
        """Whether there is a share of the reward's bonus to tune."""
        return not self.weighs_harm and self.layout.rules.reward.draw_avoided > 0

    def fit(self, training_data: PolicyTrainingData, fitting: Fitting) -> None:
        """Take the prices, or choose the share of the bonus that gives the stopping patients' best return."""

        def best_return(share: float) -> float:
            self.bonus_share = share
            return best_for_return(training_data.stopping, training_data.guard(self))[1]

        if self.weighs_harm:
            self.use_savings(training_data.savings.for_labs(self.layout.catalogue))
        elif self.learns_from_results:
            self.bonus_share = max(_BONUS_SHARES, key=best_return)

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab by the setting above which the best action omits it."""
        if self.weighs_harm:
            harm = np.sum(list(self.options.harm.expected(observation).values()), axis=0)
            return self._scale.break_even(harm, observation)
        bonus = self.bonus_share * self.layout.rules.reward.draw_avoided
        return break_even(expected_gain(observation, self.layout), bonus, observation, self.layout)

    def save(self, folder: Path) -> None:
        """Write the prices and tubes, or the chosen share of the bonus."""
        if self.weighs_harm:
            (folder / _SAVINGS_FILE).write_text(self._savings.model_dump_json(indent=1), "utf-8")
        else:
            (folder / _SHARE_FILE).write_text(json.dumps(self.bonus_share), "utf-8")

    def load(self, folder: Path) -> None:
        """Read what `save` wrote. A panel that was not known then gets its default price and tube."""
        if self.weighs_harm:
            self.use_savings(Savings.model_validate_json((folder / _SAVINGS_FILE).read_bytes()))
        else:
            self.bonus_share = float(json.loads((folder / _SHARE_FILE).read_text("utf-8")))

    def use_savings(self, savings: Savings) -> None:
        """Weigh each panel's harm against these prices and tubes."""
        self._savings, self._scale = savings, PanelScale(self.layout.catalogue, savings, self.options.bonus)


class Hindsight(Policy):
    """`OneStep` for reward, with the true results in hand. It is no competitor, and looks one draw ahead."""

    sees_truth = True

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab by the `break_even` of its true gain."""
        if observation.true_gain is None:
            raise ValueError("hindsight needs the truth, which only an evaluation gives it")
        bonus = self.layout.rules.reward.draw_avoided
        return break_even(observation.true_gain, bonus, observation, self.layout)
