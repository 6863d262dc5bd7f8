"""Plays a policy through every stay in closed loop, at many settings at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..envs import Layout, Observation, PendingDraw, Replay
from ..predictors.reward import OmissionOutcomes
from .base import Policy

# Pairs of a stay and a setting that are played together: enough to amortise Python, few enough for the cache.
_PAIRS = 1 << 14

SettingValues = Sequence[float] | np.ndarray


class RolloutStep(NamedTuple):
    """One draw of a group of stays, decided at every setting.

    Neighbouring settings that have decided a stay alike so far share a branch, and so one prediction. A
    branch splits into one fork for each decision that its settings now take. The forks are the next step's
    branches. At a single setting, each stay is one branch and one fork.

    Attributes:
        step: How many draws of these stays were decided before this one.
        stays: (stays,) the positions in the replay of those that are still running.
        pending: The draws, with one row a branch.
        omission_outcomes: What omitting each lab would bring about, with one row a branch.
        observation: What the policy saw, with one row a branch. If that was raw, the predictor's fields are
            filled in here for the metrics.
        score: What the policy scored, with one row a branch.
        parent: (forks,) the branch that each fork comes from.
        omitted: (forks, labs) the ordered labs that each fork omits.
        fork: (stays, settings) the fork that each stay takes at each setting.
    """

    step: int
    stays: np.ndarray
    pending: PendingDraw
    omission_outcomes: OmissionOutcomes
    observation: Observation
    score: np.ndarray
    parent: np.ndarray
    omitted: np.ndarray
    fork: np.ndarray

    @property
    def ordered(self) -> np.ndarray:
        """The (forks, labs) mask of the labs that were ordered."""
        return self.pending.known.ordered.take(self.parent, axis=0)


def roll_out(
    replay: Replay, policy: Policy, settings: SettingValues, interval: bool = False
) -> Iterator[RolloutStep]:
    """Play a policy through every stay once, at each of several settings.

    Args:
        replay: The stays, their predictor and the rules.
        policy: The policy, which is reset first.
        settings: The thresholds to play. They share most work when they ascend.
        interval: Whether to ask the predictor for 90% intervals.

    Yields:
        Each draw of one group of stays in order, and then those of the next group.
    """
    policy.reset()
    settings = np.asarray(settings, np.float32)
    # With the longest first, the stays that are still running are always a prefix.
    order = np.argsort(-replay.steps, kind="stable")
    size = int(np.clip(_PAIRS // len(settings), 1, 2048))
    for start in range(0, len(order), size):
        yield from _play_group(replay, policy, settings, order[start : start + size], interval)


def _play_group(
    replay: Replay, policy: Policy, settings: np.ndarray, stays: np.ndarray, interval: bool
) -> Iterator[RolloutStep]:
    state, memory, steps = replay.start(stays), policy.memory(len(stays)), replay.steps[stays]
    branch = np.repeat(np.arange(len(stays))[:, None], len(settings), axis=1)
    full_layout = Layout(replay.catalogue, replay.rules)
    for step in range(steps[0]):
        pending = replay.predict(state, interval)
        outcomes = replay.omission_outcomes(pending)
        observation = observation_for(policy, replay, pending, outcomes)
        score = policy.score(observation, memory)
        if replay.layout.raw:
            full = Observation.of(full_layout.observe(pending.known, pending.prediction))
            observation = replace(full, flat=observation.flat, free=observation.free, left=observation.left)

        ordered = pending.known.ordered.take(branch, axis=0)
        checked = policy.decide(score.take(branch, axis=-2), settings[:, None]) & ordered
        checked = replay.layout.with_whole_panels(checked.reshape(branch.size, -1))
        ordered = ordered.reshape(checked.shape)
        left, forced = (_by_pair(part, branch) for part in (pending.left, pending.forced))
        checked = replay.constraints.permitted(checked & ordered, left, forced)
        omitted = ordered ^ checked
        # A pair opens a fork where its branch, or its decision on any lab, differs from the pair before it.
        opens_fork = np.diff(branch.ravel(), prepend=-1) != 0
        opens_fork[1 + np.flatnonzero(omitted[1:] != omitted[:-1]) // replay.layout.labs] = True
        firsts = np.flatnonzero(opens_fork)
        parent, fork = branch.ravel()[firsts], (np.cumsum(opens_fork) - 1).reshape(branch.shape)
        yield RolloutStep(step, stays, pending, outcomes, observation, score, parent, omitted[firsts], fork)

        if running := np.count_nonzero(steps > step + 1):
            stays, branch = stays[:running], fork[:running]
            kept = branch[-1, -1] + 1
            state = replay.advance(pending.state.at(parent[:kept]), checked[firsts[:kept]])
            memory = [part[parent[:kept]] for part in memory]


def observation_for(
    policy: Policy, replay: Replay, pending: PendingDraw, outcomes: OmissionOutcomes
) -> Observation:
    """Make what a policy sees of pending draws. Only one that `sees_truth` is told their `outcomes`."""
    observation = Observation.of(replay.observe(pending), replay.layout.raw)
    if pending.forced is not None:
        observation = replace(observation, free=observation.free & ~pending.forced)
    if replay.task.delay:
        observation = replace(observation, arrived=pending.known.fresh)
    if policy.sees_truth:
        observation = replace(observation, true_gain=replay.gains(outcomes))
    if policy.sees_other_tests:
        observation = replace(observation, other_tubes=replay.other_tubes(pending))
    return observation


def _by_pair(by_branch: np.ndarray | None, branch: np.ndarray) -> np.ndarray | None:
    return None if by_branch is None else by_branch.take(branch.ravel(), axis=0)


def sum_by_stay(
    replay: Replay, policy: Policy, settings: SettingValues, count: Callable[[RolloutStep], np.ndarray]
) -> np.ndarray:
    """Roll a policy out, and sum some quantities over each stay's draws.

    Args:
        replay: The stays, their predictor and the rules.
        policy: The policy to play.
        settings: The thresholds to play.
        count: Gives the (forks, quantities) of one step.

    Returns:
        (stays, settings, quantities) the sums.
    """
    sums = running = np.zeros(0)
    for draw in roll_out(replay, policy, settings):
        counted = count(draw)
        if not sums.size:
            sums = np.zeros((len(replay.steps), len(settings), counted.shape[1]), np.float32)
        running = counted + running.take(draw.parent, axis=0) if draw.step else counted
        ending = replay.steps[draw.stays] == draw.step + 1
        sums[draw.stays[ending]] = running.take(draw.fork[ending], axis=0)
    return sums


def reward(replay: Replay, draw: RolloutStep) -> np.ndarray:
    """Compute the (forks,) reward that each fork of a step earns."""
    outcomes = OmissionOutcomes(draw.omission_outcomes.stacked.take(draw.parent, axis=1))
    return replay.rewards(outcomes, draw.ordered, draw.omitted).sum(axis=0)
