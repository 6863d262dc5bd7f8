"""A policy under guards, which check a lab whatever the policy says."""

from dataclasses import replace

import numpy as np

from ..cohorts.savings import Savings
from ..envs import Observation
from ..envs.constraints import guarded_labs
from ..envs.guards import Guards
from ..envs.movement import RecentResults
from ..predictors import Memory
from .base import Policy

_OWN_MEMORY = len(RecentResults._fields)


class Guarded(Policy):
    """Another policy, with every lab that a guard claims checked. It remembers the recent results."""

    def __init__(self, inner: Policy, guards: Guards | None = None) -> None:
        self.inner, self.guards, self.setting = inner, guards or Guards(), inner.setting
        self.sees_truth, self.monotone = inner.sees_truth, inner.monotone
        self.sees_other_tests, self.decides_panels = inner.sees_other_tests, inner.decides_panels
        self.reads_forecast = inner.reads_forecast
        super().__init__(inner.layout, seed=inner.seed)

    @property
    def learns_from_results(self) -> bool:
        """Whether the inner policy learns."""
        return self.inner.learns_from_results

    def reset(self) -> None:
        """Reset the inner policy too."""
        super().reset()
        self.inner.reset()

    def use_savings(self, savings: Savings) -> None:
        """Pass the prices and tubes on to the inner policy."""
        self.inner.use_savings(savings)

    def memory(self, stays: int) -> Memory:
        """Start the recent results, followed by the inner policy's memory."""
        return [*RecentResults.none(stays, self.layout.labs), *self.inner.memory(stays)]

    def free(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Add the previous draw to the recent results, and mark the ordered labs that no guard claims."""
        recent = RecentResults(*memory[:_OWN_MEMORY])
        claimed, recent = guarded_labs(self.guards, self.layout, observation, recent)
        memory[:_OWN_MEMORY] = recent
        return observation.free & ~self.with_whole_panels(claimed)

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Give the inner policy's scores, with infinity for each lab that is not free."""
        free = self.free(observation, memory)
        inner_memory = memory[_OWN_MEMORY:]
        score = self.inner.score(replace(observation, free=free), inner_memory)
        memory[_OWN_MEMORY:] = inner_memory
        return np.where(free, score, np.inf)

    def decide(self, score: np.ndarray, setting: np.ndarray | float) -> np.ndarray:
        """Decide as the inner policy does."""
        return self.inner.decide(score, setting)

    def describe(self, panel: str, setting: float, guards: Guards | None = None) -> str | None:
        """Give the inner policy's rule in words, with these guards as its exceptions."""
        return self.inner.describe(panel, setting, self.guards)
