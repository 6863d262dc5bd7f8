"""The agent for a cost limit: PPO on the saving less a multiple of the cost, which it learns as it goes."""

from typing import Any

import numpy as np
from pydantic import Field
from stable_baselines3.common.callbacks import BaseCallback

from ...common.errors import DrawlessError
from ...envs import Layout, Observation
from ...predictors import Fitting, Memory
from ...predictors.reward import OmissionOutcomes
from ..base import PolicyTrainingData
from ..baselines.task_thresholds import p_important
from ..rollout import roll_out
from ..thresholds import CHECK_EVERYTHING
from .choices import ChoiceAgent, ChoiceOptions, ChoiceWrapper
from .networks import lab_features

_LEAST_CHANCE = 1e-6


class LagrangianOptions(ChoiceOptions):
    """The config keys of `LagrangianPpo`."""

    steps: int = Field(default=120_000, ge=1)
    environments: int = Field(default=256, ge=2)
    learning_rate: float = Field(default=1e-3, gt=0)
    multiplier_rate: float = Field(default=0.1, gt=0)
    """The most that the multiplier's logarithm moves after a rollout."""


class LagrangianPpo(ChoiceAgent):
    """PPO with a Lagrange multiplier, which rises while the cost is over the limit and falls while under.

    It starts by omitting each lab whose expected cost, times the multiplier, is less than its saving.
    """

    Options = LagrangianOptions
    temperature, epochs = 0.2, 1
    term_weights = np.array([1, -1], np.float32)

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        if layout.task.cost_limit is None or layout.by_panel:
            raise DrawlessError("a Lagrangian agent needs a task with a cost_limit, and actions by lab")
        super().__init__(layout, options, seed)
        self.limit = layout.task.cost_limit

    @property
    def multiplier(self) -> float:
        """The tests that the agent would rather check than hide one important result."""
        return -float(self.term_weights[1])

    @multiplier.setter
    def multiplier(self, value: float) -> None:
        self.term_weights = np.array([1, -value], np.float32)

    def fit(self, training_data: PolicyTrainingData, fitting: Fitting) -> None:
        """Start the multiplier where the forecast alone would just keep the limit, and then train."""
        replay = training_data.stopping
        steps = roll_out(replay, self, [CHECK_EVERYTHING])
        chances = np.sort(np.concatenate([p_important(step.observation)[step.ordered] for step in steps]))
        affordable = np.searchsorted(chances.cumsum(dtype=float), self.limit * len(replay.steps))
        self.multiplier = 1 / max(chances.take(affordable, mode="clip"), _LEAST_CHANCE)
        super().fit(training_data, fitting)

    def features(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Compute the (stays, labs, features). The warm start is the log of the saving over its price."""
        price = self.multiplier * np.maximum(p_important(observation), _LEAST_CHANCE)
        return lab_features(observation, np.log(self.layout.weights["saved"] / price), self.layout)

    def training_terms(
        self, observation: Observation, outcomes: OmissionOutcomes, important: np.ndarray, omitted: np.ndarray
    ) -> np.ndarray:
        """Compute (stays, labs, 2): each lab's saving, and its cost, part expected and part real."""
        cost = important + self.options.expected_share * (p_important(observation) - important)
        return np.stack([self.layout.weights["saved"] * omitted, cost * omitted], axis=-1)

    def callbacks(self, env: ChoiceWrapper) -> list[BaseCallback]:
        """Make the multiplier's update."""
        return [DualAscent(self, env, self.limit)]


class DualAscent(BaseCallback):
    """Moves the multiplier after each rollout, by how far its real cost a stay was from the limit."""

    def __init__(self, agent: LagrangianPpo, env: ChoiceWrapper, limit: float) -> None:
        super().__init__()
        self.agent, self.env, self.limit = agent, env, limit

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        cost = float(np.mean(self.env.mean_costs) * self.env.venv.replay.steps.mean())
        self.env.mean_costs.clear()
        excess = np.clip((cost - self.limit) / max(self.limit, _LEAST_CHANCE), -1, 1)
        self.agent.multiplier *= np.exp(self.agent.options.multiplier_rate * excess)
        self.logger.record("train/cost", cost)
        self.logger.record("train/multiplier", self.agent.multiplier)
