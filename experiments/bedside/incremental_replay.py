"""A batch of stays on the replay core, as far as they have come."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from ...agents import Policy
from ...cohorts import Cohort
from ...envs import Observation, PendingDraw, Replay, ReplayState, Rules
from ...predictors import Memory, Predictor, restart


class Checkpoint(NamedTuple):
    """Where some stays stand before a draw, with what the policy remembers of them."""

    state: ReplayState
    memory: Memory

    def at(self, stays: np.ndarray) -> "Checkpoint":
        """Copy the stays at these positions."""
        return Checkpoint(self.state.at(stays), [part[stays] for part in self.memory])

    def parts(self) -> Memory:
        """List all of its arrays, each of which has one row a stay."""
        return [self.state.row, self.state.seen_at, *self.state.memory, *self.memory]


class IncrementalReplay:
    """The replay of stays that are still going on, in which each check is the one that was really made.

    It keeps a checkpoint before each draw. So when it follows one stay again, a new or corrected result
    replays only what comes after.

    Attributes:
        replay: The replay of the episodes that were last followed.
    """

    replay: Replay

    def __init__(self, predictor: Predictor, rules: Rules, policy: Policy) -> None:
        self._predictor, self._rules, self._policy = predictor, rules, policy
        self._followed = np.zeros((0, 1))
        self._checkpoints: list[Checkpoint] = []

    def follow(self, episodes: Cohort, seen: np.ndarray) -> Checkpoint:
        """Move each stay to just before its last draw.

        Args:
            episodes: The stays, each with the coming draw as its last.
            seen: (draws, labs) the results that were seen.

        Returns:
            Where the stays stand, in their order.
        """
        self.replay = Replay(episodes, self._predictor, self._rules)
        past_draws = episodes.draws.lengths - 1
        # With the longest first, the stays that go on are always a prefix.
        order = np.argsort(-past_draws, kind="stable")
        past_draws = past_draws[order]
        self._checkpoints = self._still_valid(seen) or [self._start(order)]

        latest = self._start(np.arange(len(order)))
        for draw in range(len(self._checkpoints), past_draws[0] + 1):
            checkpoint, going_on = self._checkpoints[-1], np.count_nonzero(past_draws > draw)
            if len(ended := np.arange(going_on, len(checkpoint.state.row))):
                restart(latest.parts(), order[ended], checkpoint.at(ended).parts())
                checkpoint = checkpoint.at(np.arange(going_on))
            if going_on:
                self._checkpoints.append(self._advance(checkpoint, seen))
        return latest

    def pending(self, draw: int) -> PendingDraw:
        """Forecast a lone stay's draw after its first, from the results before it."""
        return self.replay.predict(self._checkpoints[draw - 1].state, interval=True)

    def _start(self, stays: np.ndarray) -> Checkpoint:
        return Checkpoint(self.replay.start(stays), self._policy.memory(len(stays)))

    def _advance(self, checkpoint: Checkpoint, seen: np.ndarray) -> Checkpoint:
        pending, memory = self.replay.predict(checkpoint.state), deepcopy(checkpoint.memory)
        if memory:
            self._policy.score(Observation.of(self.replay.observe(pending)), memory)
        # The record has a blank row before the first draw.
        return Checkpoint(self.replay.advance(pending.state, seen[pending.state.row - 1]), memory)

    def _still_valid(self, seen: np.ndarray) -> list[Checkpoint]:
        """Keep a lone stay's checkpoints from before the first draw that has changed."""
        record, earlier = self.replay.record, self._followed
        if len(record.starts) > 1:
            self._followed = earlier[:0]
            return []
        inputs = (record.hours, record.values, record.ordered, record.context)
        self._followed = past = np.column_stack([*(column[1:-1] for column in inputs), seen[:-1]])
        shared = min(len(past), len(earlier))
        unchanged = np.logical_and.accumulate((past[:shared] == earlier[:shared]).all(axis=1))
        return self._checkpoints[: unchanged.sum()]
