"""Stable-Baselines3's own algorithms and networks, trained on the environment as any user gets it."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
from pydantic import Field
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from ...common.errors import DrawlessError
from ...common.settings import Settings
from ...common.store import read_weights, save_weights
from ...envs import Layout, Observation
from ...envs.sb3 import LabReductionVecEnv
from ...predictors import Fitting, Memory
from ..base import Policy, PolicyTrainingData
from ..external import ExternalPolicy
from .learning_curve import LearningCurve

_ALGORITHMS = {
    "PPO": ("stable_baselines3", "MlpPolicy"),
    "A2C": ("stable_baselines3", "MlpPolicy"),
    "DQN": ("stable_baselines3", "MlpPolicy"),
    "RecurrentPPO": ("sb3_contrib", "MlpLstmPolicy"),
    "MaskablePPO": ("sb3_contrib", "MlpPolicy"),
}


class StockOptions(Settings):
    """The config keys of `StockAgent`."""

    model: Literal["PPO", "A2C", "DQN", "RecurrentPPO", "MaskablePPO"] = "PPO"
    steps: int = Field(default=80_000, ge=1)
    """Draws to train on, rounded up to whole rollouts."""
    environments: int = Field(default=128, ge=1)
    checkpoints: int = Field(default=4, ge=1)
    """Points of the learning curve. They choose nothing: the last weights are kept."""
    algorithm: dict[str, Any] = Field(default_factory=dict)
    """Arguments for the algorithm, such as `{"n_steps": 16}`. The rest have the library's defaults."""


class _Spaces(gymnasium.Env):
    """A task's spaces without its patients, which is all that building a model needs."""

    def __init__(self, layout: Layout) -> None:
        self.observation_space, self.action_space = layout.observation_space(), layout.action_space()


class StockAgent(Policy):
    """Stable-Baselines3's PPO, or the model named, unmodified and on the plain observation and reward."""

    Options = StockOptions
    learns_by_playing = True
    setting = ExternalPolicy.setting

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        super().__init__(layout, options, seed)
        self.model = self._model("cpu")
        self._player = ExternalPolicy(layout, self.model)

    def _model(self, device: str) -> BaseAlgorithm:
        name, env = self.options.model, _Spaces(self.layout)
        package, network = _ALGORITHMS[name]
        if not find_spec(package):
            raise DrawlessError(f"{name} needs the `benchmark` extra: pip install 'drawless[benchmark]'")
        if name == "RecurrentPPO" and isinstance(env.action_space, gymnasium.spaces.MultiBinary):
            raise DrawlessError(f"{name} needs a task with `multi_discrete: true`")
        envs = DummyVecEnv([lambda: _Spaces(self.layout)] * self.options.environments)
        algorithm = getattr(import_module(package), name)
        try:
            return algorithm(network, envs, seed=self.seed, device=device, **self.options.algorithm)
        # Stable-Baselines3 checks its arguments, and the kind of action, by assertions.
        except (TypeError, AssertionError) as error:
            raise DrawlessError(f"{name}: {error}") from error

    def memory(self, stays: int) -> Memory:
        """Make a recurrent network's first states."""
        return self._player.memory(stays)

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score 1 for each lab that the agent's action checks, and 0 for the others."""
        return self._player.score(observation, memory)

    def fit(self, training_data: PolicyTrainingData, fitting: Fitting) -> None:
        """Train on the cross-fitted stays for a fixed number of steps."""
        self.model = model = self._model(fitting.device)
        self._player = ExternalPolicy(self.layout, model)
        model.set_env(LabReductionVecEnv(self.options.environments, training_data.cross_fitted()))
        model.set_random_seed(fitting.seed)
        model.set_logger(Logger(None, []))
        model.learn(self.options.steps, LearningCurve(self, training_data, fitting), log_interval=None)  # pyright: ignore[reportArgumentType]

    def save(self, folder: Path) -> None:
        """Write the network's weights. The library's own format holds pickles."""
        save_weights(folder, self.model.policy.state_dict())

    def load(self, folder: Path) -> None:
        """Read the network's weights."""
        self.model.policy.load_state_dict(read_weights(folder))
