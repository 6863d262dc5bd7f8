"""Many environments of a task as one Gymnasium `VectorEnv`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..common.errors import DrawlessError
from ..common.settings import unknown
from .episode_batch import EpisodeBatch, wanted_stay
from .opening import LAB_BUDGET, LAB_REDUCTION, SAFE_LAB_REDUCTION, open_task
from .replay import Replay

_MODES = [AutoresetMode.NEXT_STEP.value, AutoresetMode.SAME_STEP.value]


class LabReductionVector(VectorEnv):
    """Many `LabReduction` environments that step as one batch, for Gymnasium.

    Args:
        num_envs: The number of environments.
        replay: A ready `Replay`, of this task or any other.
        autoreset_mode: "NextStep" or "SameStep", as Gymnasium defines them.
        render_mode: Must be None, since only a single environment renders.
        **arguments: Those of the single environment, such as `run` and `split`.
    """

    task_id = LAB_REDUCTION
    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        replay: Replay | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        if render_mode is not None:
            raise DrawlessError("only a single environment renders: use gymnasium.make")
        if (name := getattr(autoreset_mode, "value", autoreset_mode)) not in _MODES:
            raise DrawlessError(unknown("autoreset_mode", str(name), _MODES))
        mode = AutoresetMode(name)
        self.metadata = self.metadata | {"autoreset_mode": mode}
        self.num_envs, self.replay = num_envs, open_task(self.task_id, replay, **arguments)
        self.cost_limit = self.replay.task.cost_limit
        self.lab_names, self.panel_names = self.replay.catalogue.names, self.replay.catalogue.panels
        self._same_step = mode is AutoresetMode.SAME_STEP
        self._batch = EpisodeBatch(self.replay, num_envs, self._same_step)
        self.single_observation_space = self.replay.layout.observation_space()
        self.single_action_space = self.replay.layout.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode in every environment.

        Args:
            seed: Seeds the choice of these stays and of later ones.
            options: `{"stay": ...}` picks one stay for all environments, or one for each, by id or
                position.

        Returns:
            The (num_envs, size) observations, and an info with the position of each `stay`.
        """
        super().reset(seed=seed)
        observations, stays = self._batch.reset(self.np_random, wanted_stay(options))
        entries = dict(zip(self._batch.info_keys, self._batch.info(), strict=True), stay=stays)
        return observations, _masked(entries, np.ones(self.num_envs, bool))

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Decide the coming draw in every environment.

        Args:
            actions: (num_envs, labs) with a 1 for each lab to check, or (num_envs,) in panel mode.

        Returns:
            The observations, rewards, terminations and truncations, and the info.
        """
        step = self._batch.step(self.np_random, actions)
        entries = dict(zip(self._batch.info_keys, self._batch.info(step), strict=True), stay=step.stays)
        info = _masked(entries, np.ones(self.num_envs, bool))
        if self._same_step and len(step.final_observations):
            done = step.terminated | step.truncated
            finals = np.full(self.num_envs, None)
            finals[done] = np.fromiter(step.final_observations, object, len(step.final_observations))
            info |= _masked({"final_obs": finals, "final_info": _masked(entries, done)}, done)
        return step.observations, step.rewards.sum(axis=0), step.terminated, step.truncated, info

    def action_masks(self) -> np.ndarray:
        """Mark the open actions, with one row an environment, each as the single environment gives it."""
        return self._batch.action_masks()


class LabBudgetVector(LabReductionVector):
    """Many `LabBudget` environments that step as one batch, for Gymnasium."""

    task_id = LAB_BUDGET


class SafeLabReductionVector(LabReductionVector):
    """Many `SafeLabReduction` environments that step as one batch, for Gymnasium."""

    task_id = SAFE_LAB_REDUCTION


def _masked(entries: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Gymnasium wants a mask beside each entry, of the environments that it holds for."""
    return entries | {f"_{name}": mask for name in entries}
