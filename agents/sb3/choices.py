"""PPO for a task, as yes-or-no choices: one for a whole draw, or one for each lab."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from ...common.settings import Settings
from ...common.store import read_weights, save_weights
from ...envs import Layout, Observation
from ...envs.sb3 import LabReductionVecEnv
from ...predictors import Fitting, Memory, restart
from ...predictors.reward import OmissionOutcomes
from ..base import Policy, PolicyTrainingData
from ..baselines.task_thresholds import require_forecast
from ..rollout import roll_out
from .learning_curve import LearningCurve
from .networks import OmissionValueNet
from .shared_policies import SharedActorCritic

_ROLLOUT_STEPS = 8


class ChoiceOptions(Settings):
    """The config keys of the agents for an allowance and for a cost limit."""

    steps: int = Field(default=400_000, ge=1)
    """Draws to train on."""
    environments: int = Field(default=512, ge=2)
    gamma: float = Field(default=1.0, ge=0, le=1)
    learning_rate: float = Field(default=5e-3, gt=0)
    """At the start. It falls linearly to zero."""
    width: int = Field(default=32, ge=1)
    expected_share: float = Field(default=0.8, ge=0, le=1)
    """How much of the harm that it trains on is the predictor's expectation, and not what happened."""
    checkpoints: int = Field(default=5, ge=1)
    """Points of the learning curve. They choose nothing: the last weights are kept."""


class ChoiceAgent(Policy):
    """A policy that learns by PPO what each choice to omit gains, now and later.

    Its setting is a bias towards omitting. At 0 it acts as it was trained. A subclass writes `features`,
    whose first three are those that `networks` names, and `training_terms`.

    Attributes:
        needs_allowance: Whether its features hold the allowance left.
        temperature: The gain that makes omitting e times as likely as checking, while it trains.
        epochs: How often PPO goes through each rollout.
        term_weights: (terms,) what each of the training terms adds to the reward.
    """

    Options = ChoiceOptions
    learns_by_playing = True
    needs_allowance = False
    temperature: ClassVar[float]
    epochs: ClassVar[int]
    term_weights: np.ndarray

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        require_forecast(layout, self.needs_allowance)
        super().__init__(layout, options, seed)
        torch.manual_seed(seed)
        blank = Observation.of(np.zeros((1, *layout.observation_shape), np.float32))
        _, self.choices, features = self.features(blank, self.memory(1)).shape
        self.omission_net = OmissionValueNet(features, self.options.width)

    def features(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Compute the network's (stays, choices, features), once a draw."""
        raise NotImplementedError

    def training_terms(
        self, observation: Observation, outcomes: OmissionOutcomes, important: np.ndarray, omitted: np.ndarray
    ) -> np.ndarray:
        """Compute the (stays, choices, terms) that make up the reward for omitting the (stays, labs) mask."""
        raise NotImplementedError

    def callbacks(self, env: "ChoiceWrapper") -> list[BaseCallback]:
        """Make whatever must run beside PPO. By default there is nothing."""
        return []

    @torch.no_grad()
    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab by what omitting it would lose."""
        features = torch.from_numpy(self.features(observation, memory)).to(self.omission_net.omits.device)
        gain, _ = self.omission_net(features)
        return np.broadcast_to(-gain.cpu().numpy(), observation.free.shape)

    def fit(self, training_data: PolicyTrainingData, fitting: Fitting) -> None:
        """Train on the cross-fitted stays for a fixed number of steps."""
        options = self.options
        env = ChoiceWrapper(LabReductionVecEnv(options.environments, training_data.cross_fitted()), self)
        model = PPO(
            SharedActorCritic,
            env,
            learning_rate=lambda remaining: options.learning_rate * max(remaining, 0),
            n_steps=_ROLLOUT_STEPS,
            batch_size=2 * env.num_envs,
            n_epochs=self.epochs,
            gamma=options.gamma,
            gae_lambda=0.8,
            ent_coef=0.01,
            policy_kwargs={"omission_net": self.omission_net, "temperature": self.temperature},
            seed=fitting.seed,
            device=fitting.device,
        )
        model.set_logger(Logger(None, []))
        callbacks = [*self.callbacks(env), LearningCurve(self, training_data, fitting, self.choices)]
        model.learn(options.steps * self.choices, callbacks, log_interval=None)  # pyright: ignore[reportArgumentType]
        self.omission_net.cpu()

    def save(self, folder: Path) -> None:
        """Write the network's weights, and those of the reward's terms."""
        save_weights(folder, self.omission_net.state_dict() | {"terms": torch.tensor(self.term_weights)})

    def load(self, folder: Path) -> None:
        """Read what `save` wrote."""
        weights = read_weights(folder)
        self.term_weights = weights.pop("terms").numpy()
        self.omission_net.load_state_dict(weights)


class ChoiceWrapper(VecEnvWrapper):
    """Treats each of an agent's choices as its own environment, with its features and training reward.

    What the untrained agent earns at a draw is subtracted. That depends on no action, so the best policy
    stays the same, but the luck of drawing a long or a hard stay cancels. A truncated episode counts as
    ended, as it does in a score.

    Attributes:
        mean_costs: For each step so far, the mean of the environments' costs.
    """

    venv: LabReductionVecEnv

    def __init__(self, venv: LabReductionVecEnv, agent: ChoiceAgent) -> None:
        replay, self.agent = venv.replay, agent
        self.mean_costs: list[float] = []
        shape = len(replay.record.values), agent.choices, len(agent.term_weights)
        self._baseline = np.zeros(shape, np.float32)
        for step in roll_out(replay, agent, [0]):
            important = replay.important(step.pending, step.omission_outcomes)
            terms = agent.training_terms(step.observation, step.omission_outcomes, important, step.omitted)
            self._baseline[step.pending.state.row] = terms
        features = spaces.Box(-np.inf, np.inf, (agent.omission_net.features,), np.float32)
        super().__init__(venv, features, spaces.MultiBinary(1))
        self.num_envs = venv.num_envs * agent.choices

    def reset(self) -> np.ndarray:
        """Start new stays, and give the agent's features in place of their observations."""
        self._memory = self.agent.memory(self.venv.num_envs)
        return self._observe(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        """Keep the actions for `step_wait`, as the labs that each stay checks."""
        self._checks = (actions.reshape(-1, self.agent.choices) > 0) & self._observation.free

    def step_wait(self) -> VecEnvStepReturn:
        """Take the step, and give the training rewards less the baseline."""
        step = self.venv.advance(self.venv.replay.layout.actions(self._checks))
        terms = self.agent.training_terms(self._observation, step.outcomes, step.important, step.omitted)
        rewards = (terms - self._baseline[step.row]) @ self.agent.term_weights
        self.mean_costs.append(float(step.cost.mean()))
        done = step.terminated | step.truncated
        ended = np.flatnonzero(done)
        restart(self._memory, ended, self.agent.memory(len(ended)))
        # Stable-Baselines3 writes to no info, so all can share one.
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        return self._observe(step.observations), rewards.ravel(), done.repeat(self.agent.choices), infos

    def _observe(self, flat: np.ndarray) -> np.ndarray:
        self._observation = Observation.of(flat)
        return self.agent.features(self._observation, self._memory).reshape(self.num_envs, -1)
