"""The search for each panel's minimum retest interval."""

import numpy as np

from ...cohorts import Cohort
from ...envs import Observation, Replay, Rules
from ...envs.movement import SLACK_HOURS
from ...predictors import Memory, Prediction, Predictor, PredictorInput, Reward
from ..base import Policy
from ..rollout import RolloutStep, sum_by_stay
from .rule import Rule, result_ages
from .search import Step

_HOURS = np.array([*range(2, 30, 2), 32, 36, 42, 48, 60, 72])


class _NoForecast(Predictor):
    """Stands in for a predictor, which no interval reads, so that the search runs no network."""

    def step(
        self, known: PredictorInput, memory: Memory, interval: bool = False
    ) -> tuple[Prediction, Memory]:
        nothing = np.zeros_like(known.last)
        return Prediction(nothing, nothing, known.last), memory


class SameInterval(Policy):
    """Omits every panel whose ordered labs were all seen under `setting` hours ago."""

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab by the age of its last result."""
        return result_ages(observation) + SLACK_HOURS


def search_intervals(episodes: Cohort, policy: Policy) -> dict[str, list[Step]]:
    """Put the lengthening of the panels' intervals in the order that hides fewest important results.

    Skipping one panel changes nothing in another, so one replay at each interval measures them all.

    Args:
        episodes: The stays to search on.
        policy: A `SameInterval` on whole panels, under any guards that the intervals will run under.

    Returns:
        Each panel's intervals, shortest first. A step's setting is the share of all ordered panels that
        are skipped before it, which changes little from one sample of patients to the next.
    """
    # Imported here, since advice loads this module and must start quickly.
    from scipy.optimize import isotonic_regression

    catalogue = episodes.catalogue
    replay = Replay(episodes, _NoForecast(None, catalogue, Reward()), Rules(actions="panels"))
    in_panel = catalogue.in_panel.astype(np.float32)

    def count(step: RolloutStep) -> np.ndarray:
        important = replay.important(step.pending, step.omission_outcomes).take(step.parent, axis=0)
        by_panel = (
            step.ordered @ in_panel > 0,
            step.omitted @ in_panel > 0,
            (important * step.omitted) @ in_panel,
        )
        return np.concatenate(by_panel, axis=1, dtype=np.float32)

    sums = sum_by_stay(replay, policy, _HOURS, count).sum(axis=0, dtype=float)
    ordered, skipped, hidden = np.split(sums.T, 3)

    lengthenings = []
    for position, panel in enumerate(catalogue.panels):
        more_skipped = np.diff(np.maximum.accumulate(skipped[position]), prepend=0)
        is_gain = more_skipped > 0
        more_skipped, more_hidden = more_skipped[is_gain], np.diff(hidden[position, is_gain], prepend=0)
        # A costly step is worth taking if cheap ones follow it, so such neighbours share their mean cost.
        costs = (
            isotonic_regression(more_hidden / more_skipped, weights=more_skipped).x if is_gain.any() else []
        )
        lengthenings += zip(costs, [panel] * len(costs), _HOURS[is_gain], more_skipped, strict=True)

    steps: dict[str, list[Step]] = {panel: [] for panel in catalogue.panels}
    share = 0.0
    for _, panel, hours, more_skipped in sorted(lengthenings):
        steps[panel].append(Step(share, Rule(within_hours=float(hours))))
        share += float(more_skipped / ordered[:, 0].sum())
    return steps
