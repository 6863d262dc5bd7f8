"""The tuned thresholds that agents must beat under an allowance, or under a cost limit."""

import json
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from ...common.errors import DrawlessError
from ...common.settings import Settings
from ...envs import Layout, Observation
from ...predictors import Fitting, Memory
from ...predictors.reward import expected_costs
from ..base import Policy, PolicyTrainingData
from ..task_tuning import best_setting

_SHAPE_FILE = "shape.json"
_LAST_DAY = 7


def require_forecast(layout: Layout, allowance: bool = False) -> None:
    """Refuse a task whose observation lacks the predictor's outputs or, if asked for, the allowance left."""
    if layout.raw:
        raise DrawlessError("this policy needs the full observation, which has the predictor's outputs")
    if allowance and layout.task.allowance is None:
        raise DrawlessError("this policy needs a task with an allowance")


def expected_harm(observation: Observation, layout: Layout) -> np.ndarray:
    """Compute the (stays, labs) harm that the predictor expects from omitting each lab, ordered or not."""
    return np.sum(list(expected_costs(observation, layout.weights).values()), axis=0)


def p_important(observation: Observation) -> np.ndarray:
    """Estimate the (stays, labs) chance of an important result, from above: its kinds overlap."""
    return np.minimum(observation.p_change + observation.p_action + observation.p_critical, 1)


class AllowanceOptions(Settings):
    """The config keys of `AllowanceThreshold`."""

    exponents: tuple[float, ...] = Field(default=(0, 0.5, 1, 1.5, 2), min_length=1)
    """The powers of the allowance left to try. With 0 alone, the threshold ignores it."""
    growths: tuple[float, ...] = Field(default=(0,), min_length=1)
    """The rates to try at which the score's logarithm grows each day, for the stay's first week."""


class AllowanceThreshold(Policy):
    """Takes a draw whose expected harm, times a power of the allowance left, reaches the setting.

    With two draws allowed, the power and the setting give the first draw and the last a threshold each. With
    a growth, the threshold also falls as the stay goes on.
    """

    Options = AllowanceOptions
    exponent = growth = 0.0

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        require_forecast(layout, allowance=True)
        super().__init__(layout, options, seed)

    def fit(self, training_data: PolicyTrainingData, fitting: Fitting) -> None:
        """Choose the power and the growth whose best setting has the best return."""

        def best_return(shape: tuple[float, float]) -> float:
            self.exponent, self.growth = shape
            return best_setting(training_data.stopping, self)[1]

        shapes = list(product(self.options.exponents, self.options.growths))
        self.exponent, self.growth = max(shapes, key=best_return) if len(shapes) > 1 else shapes[0]

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Give every lab the score of its whole draw."""
        harm = (expected_harm(observation, self.layout) * observation.ordered).sum(axis=1)
        assert observation.left is not None, "the task has an allowance"
        score = harm * np.maximum(observation.left, 1) ** np.float32(self.exponent)
        score *= np.exp(self.growth * np.minimum(observation.days, _LAST_DAY))
        return np.broadcast_to(score[:, None], observation.free.shape)

    def save(self, folder: Path) -> None:
        """Write the chosen power and growth."""
        (folder / _SHAPE_FILE).write_text(json.dumps([self.exponent, self.growth]), "utf-8")

    def load(self, folder: Path) -> None:
        """Read the chosen power and growth."""
        self.exponent, self.growth = json.loads((folder / _SHAPE_FILE).read_text("utf-8"))


class ImportanceThreshold(Policy):
    """Checks a lab whose chance of an important result reaches the setting."""

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        require_forecast(layout)
        super().__init__(layout, options, seed)

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab by `p_important`."""
        return p_important(observation)
