"""One stay's observations and rewards, worked out by hand."""

import numpy as np
import pytest

from drawless.cohorts import DrawlessError
from drawless.envs import LabReduction, Observation
from drawless.predictors.reward import PARTS


def steps(replay, actions):
    env = LabReduction(replay)
    env.reset()
    return [env.step(action) for action in actions]


def test_each_part_of_the_reward(worked_stay, no_change):
    cohort, checks = worked_stay
    parts = [
        # Na 134 after 140, and K 4.4 after 4.0.
        {"saved": 2, "wrong_call": -5, "value_error": -0.5 * (6 / 10 + 0.4 / 1.6)},
        # Hgb 6.5 after 12. K was not ordered.
        {"saved": 1, "sharp_change": -5, "critical": -25, "action_limit": -5, "value_error": -0.5 * 5.5 / 4},
        # Na 135, which is normal, after 133. K 6.4 and Hgb 6.0 are judged against the last seen, 4.0 and 12.
        {
            "saved": 3,
            "wrong_call": -10,
            "sharp_change": -10,
            "critical": -50,
            "action_limit": -10,
            "value_error": -0.5 * 3.2,
        },
        {},
        # K 6.0 after 6.5, and Hgb 8.4 after 8.0. The critical Na is checked.
        {"saved": 2, "value_error": -0.5 * (0.5 / 1.6 + 0.4 / 4)},
    ]
    for expected, (_, reward, _, _, info) in zip(parts, steps(no_change(cohort), checks), strict=True):
        assert {name: info[name] for name in PARTS if info[name]} == pytest.approx(expected)
        assert reward == pytest.approx(sum(expected.values()))


def test_the_optional_weights(worked_stay, no_change):
    cohort, checks = worked_stay
    reward = {"missed_transition": 2, "draw_avoided": 4, "labs": {"K": {"critical": 7, "saved": 3}}}
    infos = [info for *_, info in steps(no_change(cohort, reward=reward), checks)]
    assert [info["missed_transition"] for info in infos] == [-2, 0, -2, 0, 0]
    assert [info["draw_avoided"] for info in infos] == [0, 0, 4, 0, 0]
    assert [info["critical"] for info in infos] == [0, -25, -32, 0, 0]
    assert [info["saved"] for info in infos] == [4, 1, 5, 0, 4]


def test_an_action_limit_is_charged_only_when_it_is_passed(by_hand, no_change):
    cohort = by_hand(["Na", "K", "Mg"], [(0, 133, 3.2, 1.6), (6, 129, 3.1, 1.5)])
    ((*_, info),) = steps(no_change(cohort), [[0, 0, 0]])
    assert (info["action_limit"], info["sharp_change"]) == (-5, 0)


def test_the_default_environment_keeps_its_spaces_limits_and_rewards():
    env = LabReduction()
    assert env.observation_space.shape == (13 * 12 + 4,)
    assert env.replay.rules.reward.action_limit == 0
    assert env.replay.catalogue["Na"].sharp_fall is None


@pytest.mark.parametrize(
    "weights", [{"critical": 1e39}, {"saved": 1e-39}, {"labs": {"K": {"critical": 1e39}}}]
)
def test_a_weight_that_would_overflow_is_refused(weights):
    with pytest.raises(DrawlessError, match="than or equal to"):
        LabReduction(reward=weights)


def test_a_value_error_is_charged_for_three_widths_at_most(by_hand, no_change):
    ((*_, info),) = steps(no_change(by_hand(["Na"], [(0, 140), (1, 190)])), [[0]])
    assert info["value_error"] == -1.5


def test_a_lab_that_was_never_seen_cannot_change_sharply(by_hand, no_change):
    ((*_, info),) = steps(no_change(by_hand(["Na", "Hgb"], [(0, 140, None), (1, None, 8)])), [[0, 0]])
    assert (info["saved"], info["sharp_change"]) == (1, 0)


def test_the_observation_holds_what_was_checked(worked_stay, no_change):
    cohort, checks = worked_stay
    before_30_hours = steps(no_change(cohort), checks)[2][0]
    seen = Observation.of(before_30_hours[None])
    expected = {
        "last": [(133 - 140) / 10, (4.0 - 4.4) / 1.6, (12 - 15.5) / 4],
        "last_abnormal": [1, 0, 1],
        "last_critical": [0, 0, 0],
        "since": [18 / 24, 30 / 24, 24 / 24],
        "ordered": [0, 1, 1],
        "p_abnormal": [0.7, 0.2, 0.9],
        "days": 30 / 24,
        "gap": 6 / 24,
        "sex": 1,
        "age": 0.7,
    }
    for field, values in expected.items():
        assert getattr(seen, field)[0] == pytest.approx(values, abs=1e-6), field


def test_the_docstring_lists_the_blocks_in_their_order(worked_stay, no_change):
    flat = np.arange(LabReduction(no_change(worked_stay[0])).observation_space.shape[0])
    rows = [line.split("|") for line in LabReduction.__doc__.splitlines()]
    blocks = {int(row[1]): row[2].strip("` ") for row in rows if len(row) > 2 and row[1].strip().isdigit()}
    assert 3 * len(blocks) + 4 == len(flat)
    for block, field in blocks.items():
        assert getattr(Observation.of(flat[None]), field)[0, 0] == 3 * block


def test_bit_i_of_a_panel_action_checks_all_of_panel_i(worked_stay, no_change):
    cohort, _ = worked_stay
    env = LabReduction(no_change(cohort, actions="panels"))
    assert (env.panel_names, env.action_space.n) == (("basic", "blood count"), 4)
    by_panel = steps(env.replay, [1, 2, 0, 3, 1])
    by_lab = steps(no_change(cohort), [(1, 1, 0), (0, 0, 1), (0, 0, 0), (1, 1, 1), (1, 1, 0)])
    for ours, theirs in zip(by_panel, by_lab, strict=True):
        np.testing.assert_array_equal(ours[0], theirs[0])
        assert ours[1:] == theirs[1:]


def test_the_render_hides_what_was_omitted(worked_stay, no_change):
    cohort, checks = worked_stay
    env = LabReduction(no_change(cohort), render_mode="ansi")
    env.reset()
    for action in checks[:4]:
        env.step(action)
    assert env.render().splitlines()[:-1] == [
        "stay stay-0",
        "  hours     Na      K    Hgb",
        "    0.0    140      4     14",
        "    6.0     --     --    12*",
        "   12.0   133*            --",
        "   24.0     --     --     --",
        "   30.0          6.5!     8*",
        "   36.0      ?      ?      ?",
    ]
