"""Stable-Baselines3 agents that start as the best myopic policy and learn what it overlooks.

The library is imported only to train one, so that opening a run for advice does not wait for it.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pydantic import Field

from ...common.errors import DrawlessError
from ...common.settings import Settings
from ...common.store import read_weights, save_weights
from ...envs import Layout, Observation
from ...predictors import Fitting, Memory
from ..base import Policy, PolicyTrainingData
from ..baselines.one_step import break_even, expected_gain
from ..thresholds import best_for_return
from .networks import Q_UNIT, OmissionValueNet, lab_features

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

    from .per_lab_reward import PerLabRewardWrapper

_ON_POLICY: dict[str, Any] = {"gae_lambda": 0.95, "ent_coef": 0.01}


class AgentOptions(Settings):
    """The config keys that all agents share."""

    steps: int = Field(default=800_000, ge=1)
    """Draws to train on."""
    environments: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=2.5e-3, gt=0)
    """At the start. It falls linearly to zero."""
    width: int = Field(default=32, ge=1)
    expected_share: float = Field(default=0.5, ge=0, le=1)
    """How much of the training reward is the expected one, where the predictor forecasts costs."""
    checkpoints: int = Field(default=10, ge=1)
    algorithm: dict[str, Any] = Field(default_factory=dict)
    """Further arguments for Stable-Baselines3, such as `{"gae_lambda": 0.9}`."""


class ActorOptions(AgentOptions):
    """The config keys of the `ppo` and `a2c` agents."""

    temperature: float = Field(default=0.2, gt=0)
    """The difference in reward that makes one action e times as likely as another while training."""


class DqnOptions(AgentOptions):
    """The config keys of the `dqn` agent.

    DQN's Huber loss would underrate the rare large penalties, so by default it learns from their
    expectation.
    """

    steps: int = Field(default=400_000, ge=1)
    expected_share: float = Field(default=1.0, ge=0, le=1)


class Agent(Policy):
    """A policy that learns, by reinforcement, to correct a warm start's gain for omitting each lab.

    Its setting is a bias, in reward for each omitted test. At 0 it acts as it was trained. A subclass
    writes `algorithm`.
    """

    learns_by_playing = True

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        super().__init__(layout, options, seed)
        torch.manual_seed(seed)
        self.omission_net = OmissionValueNet.for_labs(layout, self.options.width)
        self.from_costs, self.shift = False, 0.0

    def algorithm(self, env: "PerLabRewardWrapper", common: dict[str, Any]) -> "BaseAlgorithm":
        """Make the Stable-Baselines3 algorithm that trains `omission_net`.

        Args:
            env: The environments to train in.
            common: Arguments for the algorithm, the user's own among them, which take the place of any
                default.

        Returns:
            The untrained algorithm.
        """
        raise NotImplementedError

    def features(self, observation: Observation) -> np.ndarray:
        """Compute the network's (stays, labs, features).

        The warm start among them is the one-step policy if the predictor forecasts costs, and else the
        threshold.
        """
        gain = expected_gain(observation, self.layout) if self.from_costs else -4 * observation.necessity
        return lab_features(observation, gain + np.float32(self.shift), self.layout)

    @torch.no_grad()
    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab by the `break_even` of its learned gain."""
        features = torch.from_numpy(self.features(observation)).to(self.omission_net.omits.device)
        gain, bonus = (part.cpu().numpy() for part in self.omission_net(features))
        return break_even(gain, bonus, observation, self.layout)

    def fit(self, training_data: PolicyTrainingData, fitting: Fitting) -> None:
        """Tune the warm start, train on the cross-fitted stays, and keep the best checkpoint."""
        from stable_baselines3.common.logger import Logger

        from ...envs.sb3 import LabReductionVecEnv
        from .checkpoints import Checkpoints
        from .per_lab_reward import PerLabRewardWrapper

        self.from_costs = training_data.stopping.predictor.forecasts_costs
        guarded = training_data.guard(self)
        best_setting, _ = best_for_return(training_data.stopping, guarded)
        self.shift = best_setting if np.isfinite(best_setting) else 0.0
        stays = LabReductionVecEnv(self.options.environments, training_data.cross_fitted())
        env = PerLabRewardWrapper(stays, guarded, self.features, self.options.expected_share)
        common = {
            "learning_rate": lambda remaining: self.options.learning_rate * max(remaining, 0),
            "gamma": 1.0,
            "seed": fitting.seed,
            "device": fitting.device,
        }
        try:
            model = self.algorithm(env, common | self.options.algorithm)
        except TypeError as error:
            raise DrawlessError(f"algorithm: {error}") from error
        model.set_logger(Logger(None, []))
        checkpoints = Checkpoints(self, self.omission_net, training_data, fitting, env.envs_per_stay)
        model.learn(self.options.steps * env.envs_per_stay, checkpoints, log_interval=None)  # pyright: ignore[reportArgumentType]
        self.omission_net.load_state_dict(checkpoints.best_weights)
        self.omission_net.cpu()

    def save(self, folder: Path) -> None:
        """Write the network's weights and the warm start."""
        start = torch.tensor([self.from_costs, self.shift], dtype=torch.float64)
        save_weights(folder, self.omission_net.state_dict() | {"warm_start": start})

    def load(self, folder: Path) -> None:
        """Read the network's weights and the warm start."""
        weights = read_weights(folder)
        from_costs, self.shift = weights.pop("warm_start").tolist()
        self.from_costs = bool(from_costs)
        self.omission_net.load_state_dict(weights)


class Ppo(Agent):
    """An agent trained by proximal policy optimisation."""

    Options = ActorOptions

    def algorithm(self, env: "PerLabRewardWrapper", common: dict[str, Any]) -> "BaseAlgorithm":
        """Make PPO, with short rollouts that are each used once."""
        from stable_baselines3 import PPO

        from .shared_policies import SharedActorCritic

        head = {"omission_net": self.omission_net, "temperature": self.options.temperature}
        defaults: dict[str, Any] = {"n_steps": 16, "batch_size": 2 * env.num_envs, "n_epochs": 1}
        return PPO(SharedActorCritic, env, policy_kwargs=head, **_ON_POLICY | defaults | common)


class A2c(Agent):
    """An agent trained by advantage actor-critic."""

    Options = ActorOptions

    def algorithm(self, env: "PerLabRewardWrapper", common: dict[str, Any]) -> "BaseAlgorithm":
        """Make A2C, with Adam and normalised advantages."""
        from stable_baselines3 import A2C

        from .shared_policies import SharedActorCritic

        head = {"omission_net": self.omission_net, "temperature": self.options.temperature}
        defaults: dict[str, Any] = {"n_steps": 5, "normalize_advantage": True, "use_rms_prop": False}
        return A2C(SharedActorCritic, env, policy_kwargs=head, **_ON_POLICY | defaults | common)


class Dqn(Agent):
    """An agent trained by deep Q-learning, which needs the discrete actions of panel mode."""

    Options = DqnOptions
    action_modes = ("panels",)

    def algorithm(self, env: "PerLabRewardWrapper", common: dict[str, Any]) -> "BaseAlgorithm":
        """Make DQN, with constant exploration and rewards in units of `Q_UNIT`."""
        from stable_baselines3 import DQN

        from .shared_policies import SharedQ

        env.reward_unit = Q_UNIT
        defaults = {
            "buffer_size": 100_000,
            "learning_starts": 0,
            "batch_size": 2 * env.num_envs,
            "train_freq": 1,
            "target_update_interval": 20 * env.num_envs,
            "exploration_initial_eps": 0.3,
            "exploration_final_eps": 0.3,
        }
        return DQN(SharedQ, env, policy_kwargs={"omission_net": self.omission_net}, **defaults | common)
