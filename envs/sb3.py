"""Many environments of a task as one Stable-Baselines3 `VecEnv`, and a callback that logs their harms."""

from collections import Counter
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from ..common.errors import DrawlessError
from .episode_batch import EpisodeBatch, StepResult, wanted_stay
from .opening import LAB_BUDGET, LAB_REDUCTION, SAFE_LAB_REDUCTION, open_task
from .replay import Replay


class LabReductionVecEnv(VecEnv):
    """Many `LabReduction` environments that step as one batch, for Stable-Baselines3.

    Wrap it in `VecMonitor` for episode curves.

    Args:
        num_envs: The number of environments.
        replay: A ready `Replay`, of this task or any other.
        **arguments: Those of the single environment, such as `run` and `split`.
    """

    task_id = LAB_REDUCTION
    render_mode = None

    def __init__(self, num_envs: int = 1, replay: Replay | None = None, **arguments: Any) -> None:
        self.replay = open_task(self.task_id, replay, **arguments)
        self.cost_limit = self.replay.task.cost_limit
        self.lab_names, self.panel_names = self.replay.catalogue.names, self.replay.catalogue.panels
        self._batch = EpisodeBatch(self.replay, num_envs, same_step=True)
        self._rng = np.random.default_rng()
        super().__init__(num_envs, self.replay.layout.observation_space(), self.replay.layout.action_space())

    def reset(self) -> np.ndarray:
        """Start a stay in each environment, with the seed and options that were set since the last reset."""
        if self._seeds[0] is not None:
            self._rng = np.random.default_rng(self._seeds[0])
        stays = [wanted_stay(options) for options in self._options]
        self._reset_seeds()
        self._reset_options()
        # `set_options` copies one dictionary to every environment, and its stay may be a list for all.
        alike = len(stays) == self.num_envs and all(np.array_equal(stay, stays[0]) for stay in stays)
        observations, positions = self._batch.reset(self._rng, stays[0] if alike else stays)
        self.reset_infos = self._infos(self._batch.info(), positions)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        """Keep the actions for `step_wait`, which does the work."""
        self._actions = actions

    def advance(self, actions: np.ndarray) -> StepResult:
        """Take a step and return it as arrays, for a wrapper that needs no info for each environment."""
        return self._batch.step(self._rng, actions)

    def step_wait(self) -> VecEnvStepReturn:
        """Take the step. Each info is as the single environment's, and an ended episode is reset at once."""
        step = self.advance(self._actions)
        infos = self._infos(self._batch.info(step), step.stays)
        done = step.terminated | step.truncated
        for env, final in zip(np.flatnonzero(done), step.final_observations, strict=True):
            infos[env] |= {"terminal_observation": final, "TimeLimit.truncated": bool(step.truncated[env])}
        return step.observations, step.rewards.sum(axis=0), done, infos

    def _infos(self, table: np.ndarray, stays: np.ndarray) -> list[dict[str, Any]]:
        # Most entries are 0, and copying a dictionary is far quicker than building one.
        zeros = dict.fromkeys((*self._batch.info_keys, "stay"), 0.0)
        infos = [zeros.copy() for _ in range(self.num_envs)]
        for key, row in zip(self._batch.info_keys, table, strict=True):
            (envs,) = row.nonzero()
            for env, value in zip(envs.tolist(), row[envs].tolist(), strict=True):
                infos[env][key] = value
        for info, stay in zip(infos, stays.tolist(), strict=True):
            info["stay"] = stay
        return infos

    def action_masks(self) -> np.ndarray:
        """Mark the open actions, with one row an environment, each as the single environment gives it."""
        return self._batch.action_masks()

    def close(self) -> None:
        """Do nothing, as there is nothing to release."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Give the batch's own attribute, once for each of the environments."""
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set an attribute of the whole batch, whatever the indices."""
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Give each environment's `action_masks`. The batch holds none to call another method on."""
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        raise AttributeError(f"the environments are one batch, so there is none to call '{method_name}' on")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Give False for each environment, as none can have a wrapper of its own."""
        return [False for _ in self._get_indices(indices)]


class LabBudgetVecEnv(LabReductionVecEnv):
    """Many `LabBudget` environments that step as one batch, for Stable-Baselines3."""

    task_id = LAB_BUDGET


class SafeLabReductionVecEnv(LabReductionVecEnv):
    """Many `SafeLabReduction` environments that step as one batch, for Stable-Baselines3."""

    task_id = SAFE_LAB_REDUCTION


class HarmCallback(BaseCallback):
    """Logs the reduction and the harms of any agent's training steps, which TensorBoard shows under `labs/`.

    `labs/reduction` is the share of the ordered labs that was omitted. `labs/cost` and each
    `labs/PENALTY_count` are means a stay. They include the agent's exploration.

    Args:
        stays: Each figure covers the steps since the previous one, and waits for so many stays to end.
    """

    def __init__(self, stays: int = 100) -> None:
        super().__init__()
        self.stays = stays
        self._sums: Counter[str] = Counter()

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        if "omitted" not in infos[0]:
            raise DrawlessError("HarmCallback needs the infos of one of Drawless's environments")
        harms = ["cost", *(key for key in infos[0] if key.endswith("_count"))]
        self._sums.update({key: sum(info[key] for info in infos) for key in ("ordered", "omitted", *harms)})
        self._sums["stays"] += int(np.sum(self.locals["dones"]))
        if self._sums["stays"] >= self.stays:
            self.logger.record_mean("labs/reduction", self._sums["omitted"] / self._sums["ordered"])
            for key in harms:
                self.logger.record_mean(f"labs/{key}", self._sums[key] / self._sums["stays"])
            self._sums.clear()
        return True
