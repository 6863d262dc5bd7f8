"""The policies that follow a fixed rule."""

from functools import cached_property

import numpy as np

from ...envs import Observation
from ...predictors import Memory
from ..base import Policy

_TABLE_ROWS = 1 << 16


class Threshold(Policy):
    """Checks a lab whose necessity is at least the setting."""

    setting = 0.5

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab by the predictor's necessity."""
        return observation.necessity


class CheckAll(Policy):
    """Checks every ordered lab, as the clinicians did."""

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score every lab as infinite, which no setting omits."""
        return np.full(observation.free.shape, np.inf, np.float32)


class Random(Policy):
    """Omits each lab, or each panel, with the setting as its probability.

    A stay reads a table of random numbers from its own random row. So it meets the same numbers at every
    setting and in any batch.
    """

    reads_forecast = False
    setting = 0.2

    @cached_property
    def _random_table(self) -> np.ndarray:
        groups = self.layout.action_groups
        by_group = np.random.default_rng([self.seed, 1]).random((_TABLE_ROWS, groups.shape[1]), np.float32)
        return by_group @ groups.T

    def memory(self, stays: int) -> Memory:
        """Pick each stay's first row in the table of random numbers."""
        return [(self.rng.random(stays) * _TABLE_ROWS).astype(np.intp)]

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab by the next row of random numbers."""
        memory[0] += 1
        return self._random_table.take(memory[0], axis=0, mode="wrap")


class TwoNormals(Policy):
    """Omits a lab after two normal results in a row, until the later one is `setting` hours old."""

    reads_forecast = False
    setting = 48.0

    def memory(self, stays: int) -> Memory:
        """Start each lab's count of normal results in a row."""
        return [np.zeros((stays, self.layout.labs), np.int32)]

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score a lab by the hours since it was seen, or as infinite until it has two normals in a row."""
        (normals_in_a_row,) = memory
        normals_in_a_row[:] = (normals_in_a_row + observation.fresh) * (observation.last_abnormal == 0)
        return np.where(normals_in_a_row >= 2, 24 * observation.since, np.inf)
