"""Other people's agents in `score`, and any policy's episodes as a Minari dataset."""

import shutil
import stat

import minari
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO

from drawless.agents.baselines.simple import Random
from drawless.agents.offline import write_dataset
from drawless.cohorts import DrawlessError, split
from drawless.envs import LabReduction, Observation, Replay, open_task
from drawless.experiments import open_policy, score

BUDGET = "LabBudget-v0"


@pytest.fixture(scope="module")
def stays(episodes, fitted):
    return Replay(split(episodes, "test").capped(8), fitted("last-value"))


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def mean_return(env, predict):
    """Play every stay in a plain loop, in which `predict(observation, state)` gives an action and a state."""
    total = 0
    for stay, steps in enumerate(env.replay.steps):
        observation, state = env.reset(options={"stay": stay})[0], None
        for _ in range(steps):
            action, state = predict(observation, state)
            observation, reward, *_ = env.step(action)
            total += reward
    return total / len(env.replay.steps)


def test_a_recurrent_agent_is_scored_with_its_state(stays):
    env = LabReduction(stays, multi_discrete=True)
    network = {"lstm_hidden_size": 8, "n_lstm_layers": 2}
    model = RecurrentPPO("MlpLstmPolicy", env, seed=0, device="cpu", policy_kwargs=network)
    for name, weights in model.policy.lstm_actor.named_parameters():
        if "weight" in name:
            torch.nn.init.normal_(weights, std=0.5)
    true = mean_return(env, lambda observation, state: model.predict(observation, state, deterministic=True))
    forgetful = mean_return(env, lambda observation, _: model.predict(observation, deterministic=True))
    assert score(model, env.replay)["mean_return"] == pytest.approx(true, abs=1e-3)
    assert abs(true - forgetful) > 0.1


def test_a_maskable_agent_is_scored_with_its_masks(stays):
    env = LabReduction(open_task(BUDGET, stays, unit="panels", allowance=6, guards=True))
    model = MaskablePPO("MlpPolicy", env, seed=0, device="cpu")
    true = mean_return(
        env, lambda seen, _: model.predict(seen, deterministic=True, action_masks=env.action_masks())
    )
    unmasked = mean_return(env, lambda seen, _: model.predict(seen, deterministic=True))
    assert score(model, env.replay)["mean_return"] == pytest.approx(true, abs=1e-3)
    assert abs(true - unmasked) > 0.1
    with pytest.raises(DrawlessError, match="pass the task="):
        score(model, stays)


def test_a_stored_policy_is_refused_on_another_predictor_but_not_on_a_copy(small_run, tmp_path):
    policy = open_policy(small_run, "forecaster")
    with pytest.raises(DrawlessError, match="predictor='forecaster'"):
        score(policy, run=small_run)
    with pytest.raises(DrawlessError, match="raw observation"):
        score(policy, run=small_run, predictor="forecaster", observation="raw")
    copy = shutil.copytree(small_run, tmp_path / "copy")
    assert score(policy, run=copy, predictor="forecaster")["reduction"] > 0


def always_draw(batch):
    return np.ones(len(batch), int)


def test_a_dataset_replays_in_its_environment(small_run):
    arguments = {"run": small_run, "split": "test", "max_draws": 4, "actions": "panels"}
    write_dataset("tests/panels-v0", always_draw, exploration=0.5, **arguments)
    dataset = minari.load_dataset("tests/panels-v0")
    env = dataset.recover_environment()
    assert dataset.total_episodes == len(env.unwrapped.replay.steps)
    assert not dataset.storage.metadata["patient_data"]
    for episode in dataset.iterate_episodes(range(10)):
        observations = [env.reset(options={"stay": episode.id})[0]]
        for step, action in enumerate(episode.actions):
            observation, reward, *ends, info = env.step(action)
            observations.append(observation)
            assert reward == pytest.approx(episode.rewards[step], abs=1e-3)
            assert ends == [episode.terminations[step], episode.truncations[step]]
            assert info == pytest.approx({key: episode.infos[key][step + 1] for key in info}, abs=1e-3)
        np.testing.assert_allclose(episode.observations, observations, atol=1e-4)
        assert any(ends)


def test_action_probabilities_are_those_of_the_exploration(stays):
    dataset = write_dataset("budget-v0", always_draw, BUDGET, exploration=0.5, replay=stays, allowance=3)
    left = np.concatenate([Observation.of(episode.observations[:-1]).left for episode in dataset])
    actions = np.concatenate([episode.actions for episode in dataset])
    chances = np.concatenate([episode.infos["action_probability"][1:] for episode in dataset])
    # With nothing left, skipping is the only open action, so all of the exploration goes to it.
    np.testing.assert_array_equal(chances, np.where(left == 0, 0.5, np.where(actions, 0.75, 0.25)))
    assert actions[left > 0].mean() == pytest.approx(0.75, abs=0.12)


def test_a_dataset_of_real_patients_says_so_and_is_never_overwritten(worked_stay, no_change, tmp_path):
    replay = no_change(worked_stay[0])
    with pytest.warns(UserWarning, match="PATIENT DATA"):
        dataset = write_dataset("ward-v0", Random(replay.layout), replay=replay, exploration=1)
    assert dataset.storage.metadata["description"].startswith("PATIENT DATA")
    assert stat.S_IMODE((tmp_path / "ward-v0").stat().st_mode) == 0o700
    assert dataset[0].infos["action_probability"][1:].tolist() == [1 / 8, 1 / 4, 1 / 8, 1 / 4, 1 / 8]
    with pytest.raises(DrawlessError, match="already exists"):
        write_dataset("ward-v0", always_draw, replay=replay)


def test_a_relative_folder_of_datasets_is_refused_before_anything_is_written(stays, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", "datasets")
    with pytest.raises(DrawlessError, match="absolute path"):
        write_dataset("budget-v0", always_draw, BUDGET, replay=stays)
    assert not (tmp_path / "datasets" / "budget-v0").exists()
