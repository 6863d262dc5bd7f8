"""The base class of policies, and the data that they may learn from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..cohorts import Catalogue, Cohort
from ..cohorts.savings import Savings
from ..common.settings import Settings
from ..envs import Layout, Observation, Replay
from ..envs.guards import Guards
from ..predictors import Fitting, Memory, restart


@dataclass(frozen=True, eq=False)
class PolicyTrainingData:
    """What a policy may learn from. No test or calibration patient is in it.

    Attributes:
        train: The training episodes.
        stopping: A replay of other patients, with which to stop early or choose among fits.
        cross_fitted: Makes a replay of the training stays, each with a predictor that was not fitted on
            it. Only a policy that `learns_by_playing` may call it.
        guard: Wraps a policy in the guards, if any, that the learner will run under.
        savings: The prices of the panels, and their tubes.
    """

    train: Cohort
    stopping: Replay
    cross_fitted: Callable[[], Replay]
    guard: Callable[["Policy"], "Policy"] = lambda policy: policy
    savings: Savings = field(default_factory=Savings)


class Policy:
    """A rule that scores each lab, and checks those whose score reaches a threshold, its `setting`.

    A subclass writes `score`. If it learns, it also writes `fit`, `save` and `load`, and if it carries
    anything from one draw to the next, `memory`. A run tunes the setting, so the scores may be on any
    scale.

    Args:
        layout: The labs, spaces and reward weights of the environment.
        options: An instance of `Options`. By default, its defaults.
        seed: The seed of `rng`.

    Attributes:
        Options: The `Settings` class whose keys a config may give this policy.
        action_modes: The kinds of action that it can take: "labs", "panels" or both.
        sees_truth: Whether evaluation gives it `Observation.true_gain`, which makes it a ceiling and no
            competitor.
        sees_other_tests: Whether evaluation gives it `Observation.other_tubes`.
        reads_forecast: Whether it relies on the predictor, and so must check a lab that was never learned.
        decides_panels: Whether it checks or omits whole panels, even where an action is by lab.
        learns_by_playing: Whether `fit` needs `PolicyTrainingData.cross_fitted`, for which a run fits more
            predictors.
        monotone: Whether a higher setting only ever turns checks into omissions.
        setting: The threshold that `act` uses.
        rng: A generator for any random choice, which `reset` starts afresh.
    """

    Options: ClassVar[type[Settings]] = Settings
    action_modes: ClassVar[tuple[str, ...]] = ("labs", "panels")
    sees_truth = False
    sees_other_tests = False
    reads_forecast = True
    decides_panels = False
    learns_by_playing = False
    monotone = True
    setting = 0.0

    def __init__(self, layout: Layout, options: Any = None, seed: int = 0) -> None:
        self.layout, self.seed = layout, seed
        self.options: Any = options or self.Options()
        self.reset()

    @classmethod
    def check_options(cls, options: Any, catalogue: Catalogue) -> None:
        """Raise a `DrawlessError` if the options do not suit a run's labs. By default they all do."""

    @property
    def learns_from_results(self) -> bool:
        """Whether `fit` learns from patients, who can then neither judge the policy nor certify its risk."""
        return type(self).fit is not Policy.fit

    def reset(self) -> None:
        """Forget every stay, and start the generator afresh."""
        self.rng = np.random.default_rng(self.seed)
        self._memory: Memory | None = None

    def fit(self, training_data: PolicyTrainingData, fitting: Fitting) -> None:
        """Learn from the training patients. By default there is nothing to learn.

        Args:
            training_data: The episodes and replays that it may learn from.
            fitting: The seed, the device and a function to log with.
        """

    def use_savings(self, savings: Savings) -> None:
        """Take the prices and tubes of exactly the layout's panels. By default they are not needed."""

    def memory(self, stays: int) -> Memory:
        """Make the memory with which new stays start. By default it is empty.

        Args:
            stays: How many stays start.

        Returns:
            A list of new arrays, each with one row a stay.
        """
        return []

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score each lab of the coming draw.

        It is called once a draw. It must not read `setting`, since evaluation tries many settings on one
        score.

        Args:
            observation: What is known and predicted before the draw, for a batch of stays.
            memory: What `memory` made for these stays. Change it in place to carry something to the next
                draw.

        Returns:
            (stays, labs) scores, where higher means more reason to check. Infinity always checks the lab.
        """
        raise NotImplementedError

    def decide(self, score: np.ndarray, setting: np.ndarray | float) -> np.ndarray:
        """Turn scores into checks. By default, a lab is checked if its score is at least the setting.

        Args:
            score: (..., labs) what `score` returned.
            setting: One setting, or an array of them that broadcasts against the scores.

        Returns:
            (..., labs) whether to check each lab.
        """
        return score >= setting

    def free(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Mark the (stays, labs) ordered labs that it might omit at some setting. It may update `memory`."""
        return observation.free

    def with_whole_panels(self, checks: np.ndarray) -> np.ndarray:
        """Widen a (stays, labs) mask of checks to whole panels, if the policy or its actions go by panel."""
        if self.decides_panels and not self.layout.by_panel:
            catalogue = self.layout.catalogue
            return (checks @ catalogue.in_panel).take(catalogue.panel_of, axis=1)
        return self.layout.with_whole_panels(checks)

    def describe(self, panel: str, setting: float, guards: Guards | None = None) -> str | None:
        """Say in a sentence when it omits a panel under `guards`, or give None if no rule says that."""
        return None

    def act(self, observations: np.ndarray, starts: np.ndarray | bool = False) -> Any:
        """Choose the environment's action at the policy's `setting`, in a loop of your own.

        It keeps each stay's memory between calls, so call it once a step, with the environments in the
        same order.

        Args:
            observations: One (size,) observation, or (stays, size) of them.
            starts: Whether each observation opens a new stay.

        Returns:
            One action, or one for each stay.
        """
        batch = np.atleast_2d(observations)
        if self._memory is None:
            self._memory = self.memory(len(batch))
        elif len(new := np.flatnonzero(np.broadcast_to(starts, len(batch)))):
            restart(self._memory, new, self.memory(len(new)))
        observation = Observation.of(batch, self.layout.raw)
        checks = self.decide(self.score(observation, self._memory), self.setting)
        actions = self.layout.actions(checks & observation.free)
        return actions if np.ndim(observations) > 1 else actions[0]

    def save(self, folder: Path) -> None:
        """Write what `fit` learned into an existing folder."""

    def load(self, folder: Path) -> None:
        """Read what `save` wrote into the folder."""
