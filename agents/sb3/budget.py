"""The agent for an allowance: it takes a whole draw, or saves it for later."""

import numpy as np

from ...envs import Observation
from ...predictors import Memory
from ...predictors.reward import PENALTIES, OmissionOutcomes
from ..baselines.task_thresholds import expected_harm
from .choices import ChoiceAgent

# The harm of one important result, which keeps the critic's targets near 1.
_HARM_UNIT = 5.0
_LEAST_HARM = 0.05
_DAY_MARKS = np.arange(0.5, 2.6, 0.25, dtype=np.float32)


class BudgetPpo(ChoiceAgent):
    """PPO on the coming draw's expected harms, the time and the allowance left."""

    needs_allowance = True
    temperature, epochs = 0.5, 4
    term_weights = np.array([-1 / _HARM_UNIT], np.float32)

    def memory(self, stays: int) -> Memory:
        """Start each stay's count of draws, and the sum of their log expected harms."""
        return [np.zeros(stays, np.float32), np.zeros(stays, np.float32)]

    def features(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Summarise each stay's draw as (stays, 1, features)."""
        assert observation.left is not None, "the task has an allowance"
        ordered, by_lab = observation.ordered, expected_harm(observation, self.layout)
        tests = np.maximum(ordered.sum(axis=1), 1)

        def log_sum(harms: np.ndarray) -> np.ndarray:
            return np.log(harms.sum(axis=1) + _LEAST_HARM)

        harm = log_sum(by_lab * ordered)
        draws, earlier_harms = memory
        draws += 1
        earlier_harms += harm
        # Without a warm start the gain is 0. There is a choice while some allowance is left.
        leading = [np.zeros_like(harm), observation.left > 0, np.ones_like(harm)]
        # A result that stays critical is as harmful at the next draw, and a change is seen only once.
        lasting = self.layout.weights["critical"] * observation.p_critical
        harms = [harm, log_sum(lasting * ordered), log_sum(by_lab * (1 - ordered)), earlier_harms / draws]
        waits = [np.log(observation.gap + 0.05), np.log((observation.since * ordered).sum(1) / tests + 0.05)]
        days = observation.days
        times = [np.log1p(days), 2 * np.minimum(days, 3) - 2, np.log(draws) - 1]
        rest = [2 * np.log1p(observation.left) - 1.5, tests / self.layout.labs]
        # Soft steps let a small network treat each part of the first days differently.
        past_each_mark = np.tanh(4 * (days[:, None] - _DAY_MARKS))
        by_lab_features = [ordered - 0.5, np.log(by_lab + _LEAST_HARM) / 2 + 1]
        columns = [*leading, *harms, *waits, *times, *rest, past_each_mark, *by_lab_features]
        return np.column_stack(columns).astype(np.float32)[:, None]

    def training_terms(
        self, observation: Observation, outcomes: OmissionOutcomes, important: np.ndarray, omitted: np.ndarray
    ) -> np.ndarray:
        """Compute the (stays, 1, 1) harm hidden, part expected and part real."""
        real = sum(self.layout.weights[name] * outcomes[name] for name in PENALTIES)
        harm = real + self.options.expected_share * (expected_harm(observation, self.layout) - real)
        return (harm * omitted).sum(axis=1)[:, None, None]
