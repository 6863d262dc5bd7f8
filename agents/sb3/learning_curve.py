"""Playing an agent on held-out patients while it trains."""

from time import perf_counter

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from ...predictors import Fitting
from ..base import Policy, PolicyTrainingData
from ..task_tuning import returns_and_costs

RETURN_TAG, COST_TAG = "held_out/return", "held_out/cost"


class LearningCurve(BaseCallback):
    """Plays the agent on the stopping patients now and then, and logs how it did.

    Args:
        agent: The policy that is being trained. Its options have `steps` and `checkpoints`.
        data: Holds the stopping patients.
        fitting: Holds the log.
        envs_per_stay: How many of the algorithm's steps make one draw.
    """

    def __init__(
        self, agent: Policy, data: PolicyTrainingData, fitting: Fitting, envs_per_stay: int = 1
    ) -> None:
        super().__init__()
        self.agent, self.data, self.log, self.envs_per_stay = agent, data, fitting.log, envs_per_stay
        self.judged, self.resumed_at, self.resumed_steps = 0, perf_counter(), 0

    def measure(self, steps: int) -> None:
        """Log the mean return and cost a stay, after training on `steps` draws."""
        mean_return, cost = returns_and_costs(self.data.stopping, self.agent, [self.agent.setting])[:, 0]
        self.log(RETURN_TAG, mean_return, steps)
        self.log(COST_TAG, cost, steps)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        options = self.agent.options
        if self.num_timesteps * options.checkpoints >= self.judged * options.steps * self.envs_per_stay:
            self._judge()

    def _on_training_end(self) -> None:
        self._judge()

    def _judge(self) -> None:
        steps = self.num_timesteps // self.envs_per_stay
        if steps > self.resumed_steps:
            speed = (steps - self.resumed_steps) / (perf_counter() - self.resumed_at)
            self.log("time/steps_per_second", speed, steps)
        self.measure(steps)
        for tag, value in self.logger.name_to_value.items():
            if np.isfinite(value):
                self.log(tag, value, steps)
        self.judged += 1
        self.resumed_at, self.resumed_steps = perf_counter(), steps
