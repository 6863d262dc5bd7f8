"""What a policy earns and costs on a task, and the setting that serves the task best."""

import numpy as np

from ..envs import Replay
from .base import Policy
from .rollout import RolloutStep, SettingValues, reward, sum_by_stay
from .thresholds import candidates

_FINE_SETTINGS = 15


def returns_and_costs(replay: Replay, policy: Policy, settings: SettingValues) -> np.ndarray:
    """Compute (2, settings): the mean return a stay, and the mean count of important results hidden."""

    def count(step: RolloutStep) -> np.ndarray:
        important = replay.important(step.pending, step.omission_outcomes).take(step.parent, axis=0)
        return np.column_stack([reward(replay, step), (important & step.omitted).sum(axis=1)])

    return sum_by_stay(replay, policy, settings, count).mean(axis=0).T


def best_setting(replay: Replay, policy: Policy) -> tuple[float, float]:
    """Find the setting with the best mean return within the task's cost limit, and give both.

    A second, finer search lies between the neighbours of the first one's best. If no setting keeps the limit,
    the lowest is taken.
    """
    limit = np.inf if replay.task.cost_limit is None else replay.task.cost_limit

    def best_of(settings: np.ndarray) -> tuple[int, float]:
        returns, costs = returns_and_costs(replay, policy, settings)
        best = int(np.where(costs <= limit, returns, -np.inf).argmax())
        return best, float(returns[best])

    settings = candidates(replay, policy)
    best, mean_return = best_of(settings)
    around = settings[max(best - 1, 0) : best + 2]
    finite = around[np.isfinite(around)]
    if len(finite) > 1:
        settings = np.union1d(around, np.linspace(finite[0], finite[-1], _FINE_SETTINGS, dtype=np.float32))
        best, mean_return = best_of(settings)
    return float(settings[best]), mean_return
