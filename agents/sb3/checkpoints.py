"""Choosing among an agent's weights on held-out patients."""

import copy

import numpy as np
from torch.nn.utils import parameters_to_vector

from ...predictors import Fitting
from ..base import Policy, PolicyTrainingData
from ..rollout import RolloutStep, reward, sum_by_stay
from .learning_curve import RETURN_TAG, LearningCurve
from .networks import OmissionValueNet, require_finite
from .per_lab_reward import training_rewards


class Checkpoints(LearningCurve):
    """A learning curve that also keeps the best weights of the agent's `network`."""

    def __init__(
        self,
        agent: Policy,
        network: OmissionValueNet,
        data: PolicyTrainingData,
        fitting: Fitting,
        envs_per_stay: int,
    ) -> None:
        super().__init__(agent, data, fitting, envs_per_stay)
        self.network, self.best_return, self.best_weights = network, -np.inf, {}

    def _on_rollout_start(self) -> None:
        require_finite(parameters_to_vector(self.network.parameters()))
        super()._on_rollout_start()

    def measure(self, steps: int) -> None:
        """Log the guarded agent's returns and omissions, and keep the weights of its best training return."""
        replay = self.data.stopping

        def count(step: RolloutStep) -> np.ndarray:
            outcomes, share = step.omission_outcomes, self.agent.options.expected_share
            rewards = training_rewards(replay, step.observation, outcomes, step.omitted, share)
            by_lab = np.stack([rewards, step.ordered, step.omitted, step.omitted * outcomes["wrong_call"]])
            return np.column_stack([reward(replay, step), *by_lab.sum(axis=2)])

        means = sum_by_stay(replay, self.data.guard(self.agent), [0], count).mean(axis=0)[0]
        mean_return, training_return, ordered, omitted, wrong = means.tolist()
        self.log(RETURN_TAG, mean_return, steps)
        self.log("held_out/training_return", training_return, steps)
        self.log("held_out/reduction", omitted / ordered, steps)
        if omitted:
            self.log("held_out/wrong_calls", wrong / omitted, steps)
        if training_return > self.best_return:
            self.best_return = training_return
            self.best_weights = copy.deepcopy(self.network.state_dict())
