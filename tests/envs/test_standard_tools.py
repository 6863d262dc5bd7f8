"""Gymnasium, Stable-Baselines3, sb3-contrib, TorchRL and Minari take the environments as they are."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from drawless.cohorts import DrawlessError
from drawless.envs import LabBudget, LabReduction
from drawless.envs.sb3 import HarmCallback, LabBudgetVecEnv, LabReductionVecEnv

IDS = [f"drawless.envs:{name}-v0" for name in ("LabReduction", "LabBudget")]
BRIEF = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "device": "cpu", "seed": 0}


@pytest.fixture
def worked(worked_stay, no_change):
    return no_change(worked_stay[0])


@pytest.mark.parametrize("env_id", IDS)
def test_stable_baselines_makes_an_environment_from_its_id(env_id):
    assert PPO("MlpPolicy", env_id, **BRIEF).learn(16).num_timesteps == 16
    envs = make_vec_env(env_id, n_envs=1, seed=0)
    assert envs.reset()[0] in envs.observation_space
    assert envs.render().shape == (480, 800, 3)


@pytest.mark.parametrize("env_id", IDS)
def test_torchrl_makes_an_environment_from_its_id(env_id):
    from torchrl.envs import GymEnv, check_env_specs

    env = GymEnv(env_id)
    check_env_specs(env)
    assert env.rollout(1000)["next", "terminated"][-1]


@pytest.mark.filterwarnings("ignore:.* is set to None")
@pytest.mark.parametrize("env_id", IDS)
def test_minari_records_the_infos(env_id, tmp_path, monkeypatch):
    from minari import DataCollector

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, costs, done = DataCollector(gymnasium.make(env_id), record_infos=True), [0], False
    env.reset(seed=0, options={"minari_autoseed": False})
    while not done:
        _, _, done, _, info = env.step(0 * env.action_space.sample())
        costs.append(info["cost"])
    (episode,) = env.create_dataset("stay-v0")
    assert episode.infos["cost"].tolist() == costs


@pytest.mark.parametrize("options", [{}, {"actions": "labs"}, {"actions": "panels", "multi_discrete": True}])
def test_maskable_ppo_never_asks_the_batch_for_a_draw_that_is_spent(options, worked):
    model = MaskablePPO("MlpPolicy", LabBudgetVecEnv(4, worked, **options), **BRIEF)
    asked_when_spent = []

    def note(variables, _):
        spent = variables["self"]._last_obs[:, -1] == 0
        asked_when_spent.extend(variables["actions"][spent])
        return True

    model.learn(64, note)
    assert asked_when_spent
    assert not np.any(asked_when_spent)


def test_set_options_takes_a_list(by_hand, no_change):
    envs = LabReductionVecEnv(3, no_change(by_hand(["Na"], *[[(0, 140), (6, 140)]] * 9)))

    def stays(options):
        envs.set_options(options)
        envs.reset()
        return [info["stay"] for info in envs.reset_infos]

    assert stays([{"stay": 4}, {"stay": "stay-7"}, {}])[:2] == [4, 7]
    assert stays({"stay": [3, 1, 2]}) == [3, 1, 2]
    assert stays({"stay": 5}) == [5, 5, 5]
    with pytest.raises(DrawlessError, match="one for each of the 3"):
        stays([{"stay": 1}, {"stay": 1}])


FORKING = f"""
import gymnasium, torch
from stable_baselines3.common.vec_env import SubprocVecEnv

torch.set_num_threads(2)
torch.rand(600, 600).exp() @ torch.rand(600, 600)
make = lambda: gymnasium.make("{IDS[-1]}")
envs = SubprocVecEnv([make], start_method="fork")
envs.reset()
print(len(envs.step([envs.action_space.sample()])[0]))
envs.close()
envs = gymnasium.make_vec("{IDS[0]}", 2, vectorization_mode="async", vector_kwargs={{"context": "fork"}})
envs.reset(seed=0)
print(len(envs.step(envs.action_space.sample())[0]), len(envs.call("action_masks")), torch.get_num_threads())
envs.close()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_workers_that_are_forked_after_torch_has_used_its_threads_do_not_hang():
    command = [sys.executable, "-c", FORKING]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            assert process.communicate(timeout=180)[0].split() == ["1", "2", "2", "2"]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(("algorithm", "options"), [(PPO, BRIEF), (DQN, {"buffer_size": 100})])
def test_the_callback_shows_reduction_and_harms_in_tensorboard(algorithm, options, worked, tmp_path):
    model = algorithm("MlpPolicy", LabBudget(worked, allowance=0), tensorboard_log=tmp_path, **options)
    model.learn(32, HarmCallback(stays=2))
    events = EventAccumulator(str(next(tmp_path.iterdir()))).Reload()
    logged = {tag: events.Scalars(f"labs/{tag}")[0].value for tag in ("reduction", "cost", "critical_count")}
    assert logged == {"reduction": 1, "cost": 9, "critical_count": 5}


def test_the_picture_shows_checked_results_and_no_omitted_one(by_hand, no_change):
    def picture(sodium, action):
        env = LabReduction(no_change(by_hand(["Na"], [(0, 140), (6, sodium)])), render_mode="rgb_array")
        env.reset()
        env.step([action])
        return env.render()

    np.testing.assert_array_equal(picture(141, 0), picture(115, 0))
    assert (picture(141, 1) != picture(115, 1)).any()
