"""A policy's episodes as a Minari dataset, for offline reinforcement learning."""

import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ..common.errors import DrawlessError
from ..envs import LabReduction, Replay, open_task
from ..envs.episode_batch import EpisodeBatch
from ..envs.opening import LAB_REDUCTION
from .base import Policy
from .external import as_policy
from .rollout import observation_for

try:
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.storage import get_dataset_path
except ImportError as error:
    raise DrawlessError("offline datasets need Minari: pip install 'drawless[offline]'") from error

PATIENT_DATA = "PATIENT DATA: it holds single patients' results. Keep and share it as you do its source."
_STAYS_AT_ONCE = 256


def write_dataset(
    dataset_id: str,
    agent: Any,
    task: str = LAB_REDUCTION,
    *,
    exploration: float = 0.1,
    seed: int = 0,
    replay: Replay | None = None,
    **arguments: Any,
) -> minari.MinariDataset:
    """Play each stay of a split once, and store the episodes in Minari's folder of datasets.

    An episode's `infos` hold the environment's own, `cost` among them, and `action_probability`. As always in
    Minari, entry 0 belongs to the reset, and entry `t + 1` to action `t`. From real data the dataset is
    patient data: its description and a warning say so, and only its owner may open its folder.

    Args:
        dataset_id: Minari's name for it, such as "drawless/budget-v0".
        agent: A `Policy`, a Stable-Baselines3 model, or a function from a batch of observations to actions.
            A model acts deterministically. If an agent draws random numbers of its own, the probabilities
            are those given its draw, which still makes importance weights unbiased.
        task: The id of the environment.
        exploration: The chance that a random open action takes the place of the agent's. Where an action has
            an entry for each lab or panel, each is replaced on its own. At 1 the agent plays no part.
        seed: Seeds the exploration.
        replay: A replay that is already open.
        **arguments: The environment's arguments. `split` is "train" unless it is given.

    Returns:
        The dataset. `recover_environment` works if the arguments were plain values, such as paths.

    Raises:
        DrawlessError: If the id is taken, or the agent does not suit the task.
    """
    if not 0 <= exploration <= 1:
        raise DrawlessError(f"exploration is a chance from 0 to 1, not {exploration}")
    if (folder := get_dataset_path(dataset_id)).exists():
        raise DrawlessError(f"the dataset {dataset_id} already exists in {folder}; choose another id")
    if not folder.is_absolute():
        # Minari would fail on it halfway through writing, and leave the id taken.
        raise DrawlessError("MINARI_DATASETS_PATH must be an absolute path")
    opened = open_task(task, replay, **arguments)
    policy, rng = as_policy(agent, opened), np.random.default_rng(seed)
    policy.reset()
    # Stays of like length go together, so that few steps are spent on those that have ended.
    order, episodes = np.argsort(opened.steps, kind="stable"), {}
    for start in range(0, len(order), _STAYS_AT_ONCE):
        episodes |= _play(opened, policy, order[start : start + _STAYS_AT_ONCE], exploration, rng)

    env = LabReduction(opened)
    env.spec = None if replay else _spec(task, arguments)
    synthetic = opened.episodes.synthetic
    source = "Synthetic patients." if synthetic else PATIENT_DATA
    with warnings.catch_warnings():
        # Minari asks for an author, an address and a link, which only a published dataset needs.
        warnings.filterwarnings("ignore", message=".* is (set to )?None")
        dataset = minari.create_dataset_from_buffers(
            dataset_id,
            [],
            env,
            algorithm_name=f"{type(agent).__name__}, exploration {exploration:g}",
            description=f"{source} One episode of Drawless's {task} for each of {len(episodes):,} stays.",
        )
    dataset.storage.update_metadata({"patient_data": not synthetic})
    if not synthetic:
        folder.chmod(0o700)
        warnings.warn(f"{folder} is {PATIENT_DATA}", stacklevel=2)
    dataset.update_dataset_from_buffer([episodes[stay] for stay in sorted(episodes)])
    return dataset


def _spec(task: str, arguments: dict[str, Any]) -> EnvSpec | None:
    """Describe the environment, unless an argument cannot be stored as JSON, as a cohort cannot."""
    plain = {key: str(value) if isinstance(value, Path) else value for key, value in arguments.items()}
    try:
        json.dumps(plain)
    except TypeError:
        return None
    return replace(gymnasium.spec(task.removeprefix("drawless.envs:")), kwargs=plain)


def _play(
    replay: Replay, policy: Policy, stays: np.ndarray, exploration: float, rng: np.random.Generator
) -> dict[int, EpisodeBuffer]:
    """Play some stays side by side, and give each one's episode by its position."""
    batch, memory = EpisodeBatch(replay, len(stays), same_step=False), policy.memory(len(stays))
    first_observations, _ = batch.reset(rng, stays)
    steps, actions, probabilities, infos = [], [], [np.ones(len(stays))], [batch.info()]
    for _ in range(replay.steps[stays].max()):
        outcomes = batch.replay.omission_outcomes(batch.pending)
        observation = observation_for(policy, replay, batch.pending, outcomes)
        score = policy.score(observation, memory)
        own = replay.layout.actions(policy.decide(score, policy.setting) & (observation.ordered > 0))
        action, probability = _explore(own, batch.action_masks(), exploration, rng)
        steps.append(batch.step(rng, action))
        actions.append(action)
        probabilities.append(probability)
        infos.append(batch.info(steps[-1]))

    observations = np.stack([first_observations, *(step.observations for step in steps)], axis=1)
    by_key = dict(zip(batch.info_keys, np.stack(infos, axis=2), strict=True))
    by_key["action_probability"] = np.stack(probabilities, axis=1)
    by_step = {
        "actions": np.stack(actions, axis=1),
        "rewards": np.stack([step.rewards.sum(axis=0) for step in steps], axis=1),
        "terminations": np.stack([step.terminated for step in steps], axis=1),
        "truncations": np.stack([step.truncated for step in steps], axis=1),
    }
    episodes = {}
    for env, (stay, length) in enumerate(zip(stays.tolist(), replay.steps[stays], strict=True)):
        info = {key: values[env, : length + 1] for key, values in by_key.items()}
        fields: dict[str, Any] = {name: values[env, :length] for name, values in by_step.items()}
        fields["observations"] = observations[env, : length + 1]
        episodes[stay] = EpisodeBuffer(infos=info | {"stay": np.full(length + 1, stay)}, **fields)
    return episodes


def _explore(
    own: np.ndarray, masks: np.ndarray, exploration: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Mix an agent's own actions with random open ones, and give the actions and their (stays,) chances."""
    entries = own.reshape(len(own), -1)
    is_open = masks.reshape(*entries.shape, -1)
    is_own = entries[..., None] == np.arange(is_open.shape[-1])
    chances = (1 - exploration) * is_own + exploration * is_open / is_open.sum(axis=-1, keepdims=True)
    chosen = rng.multinomial(1, chances)
    return chosen.argmax(axis=-1).reshape(own.shape).astype(own.dtype), (chances * chosen).sum(-1).prod(-1)
