"""Someone else's agent as a policy, and whether a policy suits a replay."""

import filecmp
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import DrawlessError
from ..envs import Layout, Observation, Replay
from ..envs.constraints import Constraints
from ..predictors import Memory
from .base import Policy


class ExternalPolicy(Policy):
    """Wraps a Stable-Baselines3 model, which acts deterministically, or a function of the observations.

    A recurrent model is given each stay's own state, and one that takes `action_masks` is given those.
    """

    setting = 0.5

    def __init__(self, layout: Layout, agent: Any) -> None:
        super().__init__(layout)
        self.agent, self._constraints = agent, Constraints(layout)
        # An SB3 policy network has `predict` and is callable too, but only on tensors.
        self._is_model = hasattr(agent, "predict")
        self._takes_masks = self._is_model and "action_masks" in signature(agent.predict).parameters
        shape = getattr(getattr(agent, "observation_space", None), "shape", layout.observation_shape)
        if shape != layout.observation_shape:
            raise DrawlessError(
                f"the agent takes observations of shape {shape}, and these are {layout.observation_shape}: "
                "pass the task= and the arguments of the environment that it was trained in"
            )

    def memory(self, stays: int) -> Memory:
        """Make a recurrent model's state of new stays: zeros, each (stays, layers, units)."""
        if not self._is_model:
            return []
        _, state = self.agent.predict(
            np.zeros((1, *self.layout.observation_shape), np.float32), deterministic=True
        )
        return [np.zeros((stays, len(part), *part.shape[2:]), part.dtype) for part in state or ()]

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Score 1 for each lab that the agent's action checks, and 0 for the others."""
        actions = self._predict(observation, memory) if self._is_model else self.agent(observation.flat)
        return self.layout.checks(actions, len(observation.flat)).astype(np.float32)

    def _predict(self, observation: Observation, memory: Memory) -> np.ndarray:
        arguments: dict[str, Any] = {"deterministic": True}
        if self._takes_masks:
            ordered = observation.ordered > 0
            forced = self._constraints.if_affordable(ordered & ~observation.free, observation.left)
            arguments["action_masks"] = self._constraints.masks(ordered, observation.left, forced)
        if memory:
            # Stable-Baselines3 has the stays on the second axis.
            arguments["state"] = tuple(np.ascontiguousarray(part.swapaxes(0, 1)) for part in memory)
            arguments["episode_start"] = np.zeros(len(observation.flat), bool)
        actions, state = self.agent.predict(observation.flat, **arguments)
        memory[:] = [part.swapaxes(0, 1) for part in state or ()]
        return actions


def as_policy(agent: Any, replay: Replay) -> Policy:
    """Wrap a model or a function as a policy for a replay, or check that a `Policy` was made for it.

    Raises:
        DrawlessError: If the agent is for other labs, actions or observations, or for another predictor.
    """
    if not isinstance(agent, Policy):
        return ExternalPolicy(replay.layout, agent)
    own, given = agent.layout, replay.layout
    if (own.catalogue, own.by_panel) != (given.catalogue, given.by_panel):
        raise DrawlessError(
            "the policy is for other labs or actions: pass the run= that it comes from, "
            "and for pretrained give open_policy the same data="
        )
    if given.raw and not own.raw:
        raise DrawlessError("the policy reads the predictor's outputs, which a raw observation leaves out")
    tuned_with, played_with = own.predictor_folder, replay.predictor_folder
    if tuned_with and played_with and not _same_predictor(tuned_with, played_with):
        raise DrawlessError(
            f"the policy was tuned with the predictor in {tuned_with}, and not that in {played_with}: "
            f"pass its run= and predictor='{tuned_with.name}'"
        )
    return agent


def _same_predictor(folder: Path, other: Path) -> bool:
    """Compare the stored files, since `evaluate` and users copy predictors from folder to folder."""
    names = [path.name for path in folder.iterdir() if path.is_file() and path.name != "rules.json"]
    same, _, _ = filecmp.cmpfiles(folder, other, names, shallow=False)
    return len(same) == len(names)
