"""The single, vector and Stable-Baselines3 environments are one replay."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from drawless.cohorts import DrawlessError, split
from drawless.envs import LabReduction, LabReductionVector, Observation, Replay, Rules
from drawless.envs.sb3 import LabReductionVecEnv
from drawless.experiments import score
from drawless.predictors import PREDICTORS

ID = "drawless.envs:LabReduction-v0"


def by_age(observations):
    """A rule that depends on the past, and on no digit that rounding could change."""
    return (Observation.of(np.atleast_2d(observations)).since > 0.4).astype(np.int8)


def episode(env, stay):
    """Its observations, the last one included, its rewards, and how it ended."""
    observations, rewards, ends = [env.reset(options={"stay": stay})[0]], [], (False, False)
    while not any(ends):
        observation, reward, *ends, _ = env.step(by_age(observations[-1])[0])
        observations.append(observation)
        rewards.append(reward)
    return np.array(observations), np.array(rewards), tuple(ends)


@pytest.mark.parametrize("arguments", [{}, {"actions": "panels"}, {"max_draws": 3}, {"render_mode": "ansi"}])
def test_both_checkers_pass_without_warnings(arguments):
    with warnings.catch_warnings(action="error"):
        env = gymnasium.make(ID, **arguments)
        check_env(env.unwrapped)
        check_for_sb3(env, skip_render_check=False)


@pytest.mark.parametrize("kind", PREDICTORS)
def test_single_vector_and_batched_replay_agree(kind, fitted, episodes, rollout):
    stays = split(episodes, "stopping").capped(8)
    replay = Replay(stays, fitted(kind))
    singly = [episode(LabReduction(replay), stay) for stay in range(len(stays))]
    together, later = rollout(replay, by_age), np.diff(stays.draws.stay, prepend=-1) == 0

    observations = np.concatenate([observations[:-1] for observations, _, _ in singly])
    rewards = np.concatenate([rewards for _, rewards, _ in singly])
    np.testing.assert_allclose(together.observations[later], observations, atol=1e-4)
    np.testing.assert_allclose(together.rewards[later], rewards, atol=1e-4)
    scored = score(by_age, replay)
    assert scored["mean_return"] == pytest.approx(rewards.sum() / len(stays), abs=1e-3)
    assert scored["omitted_results"] == together.omitted.sum() > 100


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_slot_forgets_its_last_stay(mode, fitted, episodes):
    replay = Replay(
        episodes.select(episodes.draws.lengths.argmax(keepdims=True)).capped(4), fitted("forecaster")
    )
    observations, rewards, _ = episode(LabReduction(replay), 0)
    envs = LabReductionVector(2, replay, mode)
    batch, _ = envs.reset(seed=0)
    for _ in range(3):
        for step in range(3):
            np.testing.assert_allclose(batch[1], observations[step], atol=1e-4)
            batch, reward, terminated, _, _ = envs.step(by_age(batch))
            assert (reward[1], terminated[1]) == (pytest.approx(rewards[step], abs=1e-4), step == 2)
        if mode == "NextStep":
            assert not batch.any()
            batch, reward, terminated, truncated, _ = envs.step(np.zeros((2, 12), int))
            assert not (reward.any() or terminated.any() or truncated.any())


def test_the_sb3_and_gymnasium_vectors_agree_across_resets(fitted, episodes):
    replay = Replay(episodes, fitted("lstm"), Rules(max_draws=8))
    theirs, ours = LabReductionVecEnv(6, replay), LabReductionVector(6, replay, "SameStep")
    theirs.seed(5)
    batch, endings = theirs.reset(), set()
    np.testing.assert_array_equal(batch, ours.reset(seed=5)[0])
    for _ in range(40):
        observations, rewards, terminated, truncated, info = ours.step(by_age(batch))
        batch, their_rewards, done, infos = theirs.step(by_age(batch))
        np.testing.assert_array_equal(batch, observations)
        np.testing.assert_array_equal(their_rewards, rewards)
        np.testing.assert_array_equal(done, terminated | truncated)
        assert [each["saved"] for each in infos] == info["saved"].tolist()
        for slot in np.flatnonzero(done):
            np.testing.assert_array_equal(infos[slot]["terminal_observation"], info["final_obs"][slot])
            assert infos[slot]["TimeLimit.truncated"] == truncated[slot]
            endings.add(bool(truncated[slot]))
    assert endings == {True, False}


def test_a_cap_truncates_only_a_stay_that_goes_on(worked_stay, no_change):
    cohort, _ = worked_stay
    whole, _, ends = episode(LabReduction(no_change(cohort)), 0)
    assert (len(whole), ends, whole[-1].any()) == (6, (True, False), False)
    assert episode(LabReduction(no_change(cohort, max_draws=6)), 0)[2] == (True, False)

    cut, _, ends = episode(LabReduction(no_change(cohort, max_draws=4)), 0)
    assert ends == (False, True)
    np.testing.assert_array_equal(cut, whole[:4])


def test_the_seed_decides_the_stays():
    envs = gymnasium.make_vec(ID, num_envs=16, render_mode=None)
    assert isinstance(envs, LabReductionVector)
    first, again, other = (envs.reset(seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first[0], again[0])
    assert first[0] in envs.observation_space
    assert first[1]["stay"].tolist() == again[1]["stay"].tolist() != other[1]["stay"].tolist()


def test_gymnasiums_own_vector_wrappers_count_episodes(worked_stay, no_change):
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(LabReductionVector(2, no_change(worked_stay[0])))
    envs.reset(seed=0)
    for checks in worked_stay[1]:
        *_, info = envs.step(np.stack([checks, np.ones(3, int)]))
    assert info["episode"]["r"] == pytest.approx([-114.91875, 0])
    assert info["episode"]["l"].tolist() == [5, 5]


def test_reset_picks_a_stay_by_id_or_position():
    env = LabReduction(split="test")
    by_id, info = env.reset(options={"stay": env.replay.episodes.stays["stay_id"][7]})
    assert info["stay"] == 7
    np.testing.assert_array_equal(by_id, env.reset(options={"stay": 7})[0])
    for options, cause in [({"stay": "nobody"}, "no stay 'nobody'"), ({"stay": -1}, "no stay -1")]:
        with pytest.raises(DrawlessError, match=cause):
            env.reset(options=options)
    with pytest.raises(DrawlessError, match="did you mean 'stay'"):
        env.reset(options={"stays": 1})


def test_a_finished_episode_takes_no_step(worked_stay, no_change):
    env = LabReduction(no_change(worked_stay[0]))
    episode(env, 0)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([1, 1, 1])


@pytest.mark.parametrize(
    ("actions", "action"),
    [
        *(("labs", action) for action in ([1, 1], [1, 2, 0], [0.5, 1, 1], [np.nan, 1, 1], "111", None)),
        *(("panels", action) for action in (4, -1, 1.5, [1, 0])),
    ],
)
def test_an_action_outside_the_space_is_refused_and_costs_no_step(actions, action, worked_stay, no_change):
    env = LabReduction(no_change(worked_stay[0], actions=actions))
    env.reset()
    with pytest.raises(DrawlessError, match="needs one action of"):
        env.step(action)
    observation, *_ = env.step(env.action_space.sample())
    assert Observation.of(observation[None]).days == 0.5
