"""The budget task, the safe task and the options of every task, on stays that are worked out by hand."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from drawless.agents import Guarded, Policy
from drawless.agents.rollout import reward, roll_out, sum_by_stay
from drawless.cohorts import DrawlessError, split
from drawless.envs import (
    LabBudget,
    LabReduction,
    LabReductionVector,
    Observation,
    Replay,
    SafeLabReduction,
    open_task,
)
from drawless.envs.sb3 import LabReductionVecEnv
from drawless.experiments import score

BUDGET, SAFE = "LabBudget-v0", "SafeLabReduction-v0"
OPTIONS = [
    (BUDGET, {}),
    (BUDGET, {"unit": "millilitres", "allowance": 14, "refill": 4, "guards": True}),
    (BUDGET, {"unit": "panels", "allowance": 3, "multi_discrete": True, "delay": 12}),
    (SAFE, {"observation": "raw", "guards": True, "delay": 30}),
]


@pytest.fixture
def worked(worked_stay, no_change):
    return no_change(worked_stay[0])


@pytest.fixture(scope="module")
def ward(episodes, fitted):
    return Replay(split(episodes, "test").capped(10), fitted("forecaster"))


def play(env, actions):
    """The observations before each action, the rewards and the infos."""
    first, _ = env.reset(options={"stay": 0})
    observations, rewards, _, _, infos = zip(*(env.step(action) for action in actions), strict=True)
    return Observation.of(np.array([first, *observations[:-1]]), env.replay.layout.raw), list(rewards), infos


def column(infos, key):
    return [info[key] for info in infos]


def at_random(layout):
    rng = np.random.default_rng(0)
    return lambda batch: layout.actions(
        rng.random((len(batch), layout.labs)) < 0.1 + 0.4 * (not layout.by_panel)
    )


class Oldest(Policy):
    def score(self, observation, memory):
        return observation.since


def test_the_budget_pays_minus_the_harm_and_refuses_a_third_draw(worked):
    seen, rewards, infos = play(LabBudget(worked), [1, 0, 1, 1, 1])
    assert seen.left.tolist() == [2, 1, 1, 0, 0]
    # Hgb 6.5 after 12 is all three harms. K 6.5 after 6.4 is only critical. Na 119 after 135 is all three.
    assert rewards == [0, -35, 0, -25, -35]
    assert column(infos, "omitted") == [0, 2, 0, 2, 3]


@pytest.mark.parametrize(
    ("options", "actions", "left", "omitted"),
    [
        ({"allowance": 1, "refill": 1}, [1, 1, 1, 1, 1], [1, 0, 1, 0, 0], [0, 2, 0, 2, 3]),
        ({"allowance": 1, "refill": 1}, [0, 0, 0, 1, 1], [1, 1, 2, 2, 1], [3, 2, 3, 0, 0]),
        ({"allowance": 3, "unit": "panels"}, [3, 3, 2, 1, 0], [3, 1, 1, 0, 0], [0, 2, 2, 2, 3]),
        ({"allowance": 13, "unit": "millilitres"}, [3, 1, 2, 0, 0], [13, 4, 4, 0, 0], [0, 2, 2, 2, 3]),
    ],
)
def test_units_and_refills(options, actions, left, omitted, worked):
    seen, _, infos = play(LabBudget(worked, **options), actions)
    assert (seen.left.tolist(), column(infos, "omitted")) == (left, omitted)


def test_a_panel_that_is_not_ordered_costs_nothing(by_hand, no_change):
    stay = by_hand(["Na", "Hgb"], [(0, 140, 14), (6, 140, None), (12, 140, 14)])
    seen, _, infos = play(LabBudget(no_change(stay), unit="panels", allowance=1), [3, 0])
    assert (seen.left.tolist(), infos[0]["omitted"]) == ([1, 0], 0)


def test_the_safe_task_pays_the_saving_and_counts_important_results(worked, worked_stay):
    env = SafeLabReduction(worked, cost_limit=0.5)
    _, rewards, infos = play(env, worked_stay[1])
    assert rewards == [2, 1, 3, 0, 2]
    # Hgb 6.5, and then K 6.4 and Hgb 6.0, which is still a sharp fall from the last seen 12.
    assert column(infos, "cost") == [0, 1, 2, 0, 0]
    assert env.cost_limit == 0.5
    assert score(lambda batch: np.zeros((len(batch), 3)), env.replay)["mean_cost"] == 9


def test_the_counts_are_unweighted_and_a_reset_has_the_same_keys(worked_stay, no_change):
    env = LabReduction(no_change(worked_stay[0], reward={"critical": 7, "wrong_call": 0}))
    *_, infos = play(env, worked_stay[1])
    assert column(infos, "critical_count") == column(infos, "sharp_change_count") == [0, 1, 2, 0, 0]
    assert column(infos, "wrong_call_count") == [1, 0, 2, 0, 0]
    assert column(infos, "ordered") == [3, 2, 3, 2, 3]
    assert env.reset()[1] == dict.fromkeys(infos[0], 0)


def test_guards_check_what_they_claim_and_yield_to_the_allowance(by_hand, no_change):
    replay = no_change(by_hand(["Na", "Hgb"], [(hours, 125, 14) for hours in (0, 6, 12, 18)]))
    env = LabReduction(replay, guards=True)
    assert column(play(env, [[0, 0]] * 2)[2], "omitted") == [1, 1]
    assert env.action_masks().tolist() == [False, True, True, True]
    seen, _, infos = play(LabBudget(replay, guards=True, unit="panels", allowance=2), [0, 2, 3])
    assert (seen.left.tolist(), column(infos, "omitted")) == ([2, 1, 0], [1, 1, 2])


@pytest.mark.parametrize("delay", [0, 20])
def test_guards_in_the_environment_are_those_around_a_policy(delay, ward):
    def omitted(policy, **options):
        replay = open_task(replay=ward, delay=delay, **options)
        return np.concatenate([step.omitted for step in roll_out(replay, policy, [1.5])])

    inside = omitted(Oldest(ward.layout), guards=True)
    np.testing.assert_array_equal(inside, omitted(Guarded(Oldest(ward.layout))))
    assert 0 < inside.sum() < omitted(Oldest(ward.layout)).sum()


def test_a_delayed_result_is_seen_once_its_hours_have_passed(by_hand, no_change):
    stay = by_hand(["Na"], [(0, 140), (2, 141), (4, 142), (8, 143), (9, 129), (15, 145), (30, 140)])
    env = LabReduction(no_change(stay), delay=6, guards={"moving": False}, render_mode="ansi")
    seen, *_ = play(env, [[1], [0], [1], [1], [0]])
    assert env.replay.layout.last_values(seen)[:, 0].tolist() == [140, 140, 141, 141, 129]
    # The late 129 is beyond an action limit, so the guard checks the 145 although the action omits it.
    assert env.render().splitlines()[-3].split() == ["15.0", "145"]
    play(env, [[1]])
    assert env.render().splitlines()[3].split() == ["2.0", ".."]


@pytest.mark.parametrize(("task", "options"), OPTIONS)
def test_no_hidden_or_awaited_result_and_no_length_of_stay_reaches_an_observation(task, options, ward):
    def observed(stays):
        replay = open_task(task, Replay(stays, ward.predictor), **options)
        envs, act = LabReductionVector(len(stays), replay), at_random(replay.layout)
        batch, _ = envs.reset(seed=0, options={"stay": np.arange(len(stays))})
        seen = []
        for _ in range(4):
            seen.append(np.hstack([batch, envs.action_masks()]))
            batch, *_ = envs.step(act(batch))
        return np.array(seen)

    def doubled(where):
        return replace(stays, draws=replace(draws, values=np.where(where, 2 * draws.values, draws.values)))

    stays = ward.episodes.select(ward.episodes.draws.lengths > 5)
    draws, first = stays.draws, observed(stays)
    number = np.arange(len(draws.hours)) - draws.offsets[draws.stay]
    hours_before = draws.hours[number == 4][draws.stay] - draws.hours
    unknown = ((number >= 4) | ((number > 0) & (hours_before < options.get("delay", 0) - 0.01)))[:, None]
    np.testing.assert_array_equal(observed(doubled(unknown)), first)
    np.testing.assert_allclose(observed(stays.capped(5)), first, atol=1e-5)
    assert (observed(doubled(~unknown & (number > 0)[:, None])) != first).any()


def test_a_refused_draw_stays_hidden(worked):
    seen, *_ = play(LabBudget(worked, allowance=0), [1] * 5)
    assert (seen.last == seen.last[0]).all()


@pytest.mark.parametrize(("task", "options"), OPTIONS)
def test_a_rollout_at_many_settings_agrees_with_the_single_environment(task, options, ward):
    replay, settings = open_task(task, ward, **options), [0.3, 0.8, 1.6]
    policy, env = Oldest(replay.layout), LabReduction(replay)
    returns = sum_by_stay(replay, policy, settings, lambda step: reward(replay, step)[:, None])[..., 0]
    for stay, (index, policy.setting) in itertools.product(range(6), enumerate(settings)):
        observation, total = env.reset(options={"stay": stay})[0], 0
        for _ in range(replay.steps[stay]):
            seen = Observation.of(observation[None], replay.layout.raw)
            action = replay.layout.actions((seen.since >= np.float32(policy.setting)) & seen.free)[0]
            observation, earned, *_ = env.step(action)
            total += earned
        assert total == pytest.approx(returns[stay, index])
    assert np.ptp(returns[:6], axis=1).any()


@pytest.mark.parametrize(("task", "options"), OPTIONS)
def test_the_batches_agree_and_each_new_stay_starts_afresh(task, options, ward):
    replay = open_task(task, ward, **options)
    theirs, ours, single = (
        LabReductionVecEnv(4, replay),
        LabReductionVector(4, replay, "SameStep"),
        LabReduction(replay),
    )
    theirs.seed(1)
    theirs.reset()
    (batch, info), act = ours.reset(seed=1), at_random(replay.layout)
    ended = np.ones(4, bool)
    for _ in range(25):
        actions, masks, before = act(batch), ours.action_masks(), batch
        np.testing.assert_array_equal(theirs.env_method("action_masks"), masks)
        batch, _, terminated, _, info = ours.step(actions)
        infos = theirs.step(actions)[3]
        if ended[0]:
            observation, _ = single.reset(options={"stay": info["stay"][0]})
        np.testing.assert_allclose(before[0], observation, atol=1e-4)
        np.testing.assert_array_equal(single.action_masks(), masks[0])
        observation, *_, own = single.step(actions[0])
        assert own == pytest.approx({key: info[key][0] for key in own}, abs=1e-3)
        assert own == pytest.approx({key: infos[0][key] for key in own}, abs=1e-3)
        ended = terminated


def test_the_open_actions_are_those_that_the_task_leaves_as_they_are(ward):
    replay = open_task(BUDGET, ward, unit="millilitres", allowance=14, guards=True)
    layout = replay.layout
    for step in roll_out(replay, Oldest(layout), [1.0]):
        masks = replay.action_masks(step.pending)
        for action, labs in enumerate(layout.action_labs):
            checked = replay.permitted(step.pending, np.tile(labs, (len(masks), 1)))
            np.testing.assert_array_equal(masks[:, action], layout.actions(checked) == action)
        assert masks.any(axis=1).all()
        assert (step.pending.left >= 0).all()


def test_a_raw_observation_is_the_rest_of_the_full_one_and_needs_no_predictor(worked, monkeypatch):
    actions = [1, 0, 1, 1, 1]
    full, rewards, _ = play(LabBudget(worked), actions)
    assert play(LabReduction(worked, observation="raw"), [[0, 0, 0]])[2][0]["wrong_call"] == -10
    monkeypatch.setattr(worked.predictor, "step", None)
    raw, raw_rewards, infos = play(LabBudget(worked, observation="raw"), actions)
    assert raw.flat.shape == (5, 6 * 3 + 5)
    np.testing.assert_array_equal(raw.flat, np.hstack([full.flat[:, 7 * 3 : 13 * 3], full.flat[:, -5:]]))
    assert (raw_rewards, raw.left.tolist()) == (rewards, full.left.tolist())
    assert "wrong_call_count" not in infos[0]


def test_a_raw_observation_changes_no_metric(ward):
    def omit_all(batch):
        return np.zeros((len(batch), 12))

    assert score(omit_all, ward, observation="raw").equals(score(omit_all, ward))


def test_a_multi_discrete_action_is_the_same_decision(worked):
    by_number = play(LabReduction(worked, actions="panels"), [1, 2, 0, 3, 1])
    env = LabReduction(worked, actions="panels", multi_discrete=True)
    by_entry = play(env, [[1, 0], [0, 1], [0, 0], [1, 1], [1, 0]])
    assert (env.action_space.nvec.tolist(), by_entry[1:]) == ([2, 2], by_number[1:])


@pytest.mark.parametrize("labs", range(1, 41))
def test_an_observation_of_any_size_is_read_alone_or_in_a_batch(labs):
    layouts = [(14, False, 0), (14, False, 1), (6, True, 0), (6, True, 1), *[(13, False, 0)] * (labs <= 12)]
    for blocks, raw, left in layouts:
        flat = np.arange(blocks * labs + 4 + left, dtype=np.float32)
        one, batch = Observation.of(flat, raw), Observation.of(flat[None], raw)
        assert (one.age, one.left) == (blocks * labs + 3, flat[-1] if left else None)
        assert one.fresh.shape == one.p_action.shape == (labs,)
        np.testing.assert_array_equal(batch.since, [one.since])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"allowence": 3}, "did you mean 'allowance'"),
        ({"allowance": -1}, "allowance: .* greater than or equal to 0"),
        ({"unit": "millilitres"}, "give the allowance too, in millilitres"),
        ({"delay": 100}, "delay: .* 72"),
        ({"guards": {"stale": 3}}, "did you mean 'stale_hours'"),
        ({"guards": {"always_check": ["Sodium"]}}, "unknown lab 'Sodium'"),
        ({"task": "LabBudget"}, "did you mean 'LabBudget-v0'"),
    ],
)
def test_a_wrong_option_is_named(arguments, cause, worked):
    with pytest.raises(DrawlessError, match=cause):
        open_task(**{"task": BUDGET, "replay": worked} | arguments)


def test_one_tasks_limits_do_not_follow_its_replay_into_another(worked):
    budget = open_task(BUDGET, worked, unit="panels", allowance=6, refill=1, delay=12)
    safe = open_task(SAFE, worked, delay=12)
    assert open_task(SAFE, budget).task == safe.task
    assert open_task(BUDGET, safe).task == open_task(BUDGET, worked, delay=12).task
    assert open_task("LabReduction-v0", budget).task == budget.task
