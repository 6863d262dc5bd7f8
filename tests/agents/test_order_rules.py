import numpy as np
import pytest

from drawless.agents import Guarded, Guards, PolicyTrainingData, policy_kind
from drawless.agents.order_rules.policies import RulesOptions
from drawless.agents.rollout import roll_out
from drawless.agents.thresholds import candidates
from drawless.cohorts import CATALOGUE
from drawless.common.errors import DrawlessError
from drawless.common.overrides import parse_yaml, validated
from drawless.envs import Layout, Rules
from drawless.predictors import Fitting

LAYOUT = Layout(CATALOGUE.select(["Na", "K", "Cr", "Mg", "Hgb", "Plt"]), Rules())
NAN = np.nan


def written(text, layout=LAYOUT):
    return policy_kind("rules")(layout, validated(RulesOptions, {"skip": parse_yaml(text, "rules")}))


def skipped_hours(replay, policy, lab, setting=0.0):
    column = replay.catalogue.names.index(lab)
    steps = [step for step in roll_out(replay, policy, [setting]) if step.omitted[0, column]]
    return [float(step.pending.known.hours[0]) for step in steps]


@pytest.mark.parametrize(
    "rule",
    [
        "magnesium: {last: {Mg: [1.8, 2.6]}, within_hours: 48}",
        "MG: {last: {Magnesium: {min: 1.8, max: 2.6, unit: mg/dl}}, within_hours: 48}",
        "magnesium: {last: {Mg: {min: 0.74, max: 1.07, unit: mmol/L}}, within_hours: 48}",
    ],
)
@pytest.mark.parametrize("setting", [-np.inf, 1])
def test_a_written_rule_holds_on_its_limits_and_not_at_its_age(rule, setting, by_hand, no_change):
    stay = [(0, 1.8), (24, 1), (47.9, 1), (48, 2.6), (60, 1), (96, 2.7), (100, 1.7), (104, 2), (108, 1)]
    replay = no_change(by_hand(["Mg"], stay))
    assert skipped_hours(replay, written(rule, replay.layout), "Mg", setting) == pytest.approx(
        [24, 47.9, 60, 108]
    )


def test_a_range_on_the_panels_own_lab_applies_when_that_lab_is_ordered(by_hand, no_change):
    replay = no_change(by_hand(["Hgb", "Plt"], [(0, 8.5, 200), (6, NAN, 200), (12, 9, 200), (18, 9, 200)]))
    policy = written("CBC: {last: {Hgb: {min: 9}}, within_hours: 24}", replay.layout)
    assert skipped_hours(replay, policy, "Plt") == [6, 18]


def test_a_range_on_another_panels_lab_needs_a_recent_result(by_hand, no_change):
    stay = [(0, NAN, 2), (6, 1, 2), (12, NAN, 2), (29, NAN, 2), (31, NAN, 2), (32, 3, 2), (40, NAN, 2)]
    replay = no_change(by_hand(["Cr", "Mg"], stay))
    policy = written("magnesium: {last: {Cr: {max: 1.2}}, within_hours: 24}", replay.layout)
    assert skipped_hours(replay, policy, "Mg") == [12, 29]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("magnesum: {within_hours: 24}", "unknown panel 'magnesum'; did you mean 'magnesium'"),
        ("K: {within_hours: 24}", "K is run with the panel 'basic'"),
        ("{CBC: {within_hours: 1}, FBC: {within_hours: 2}}", "two rules for 'blood count'"),
        ("CBC: {last: {Hgb: [9, 17]}}", "within_hours: Field required"),
        ("CBC: {hours: 24}", "unknown key 'hours'"),
        ("CBC: {last: {PO4: [3, 4]}, within_hours: 24}", "skip.CBC.last: unknown lab 'PO4'"),
        ("CBC: {last: {Hgb: [9, 17], Hb: [8, 17]}, within_hours: 24}", "Hgb is given twice"),
        ("CBC: {last: {Hgb: 9}, within_hours: 24}", "give a range"),
        ("CBC: {last: {Hgb: [17, 9]}, within_hours: 24}", "the lower end, 17, is above the upper, 9"),
        ("CBC: {last: {Hgb: {min: 90}}, within_hours: 24}", "may be in g/L: give its `unit`"),
        ("CBC: {last: {Hgb: {min: 90, unit: g/dL}}, within_hours: 24}", "90 g/dL or more is implausible"),
        ("CBC: {last: {Hgb: {min: 9, unit: pints}}, within_hours: 24}", "unknown unit 'pints'"),
        ("magnesium: {last: {Mg: [0.75, 1.05]}, within_hours: 24}", "may be in mmol/L"),
        ("basic: {last: {Cr: {max: 110}}, within_hours: 24}", "may be in µmol/L"),
    ],
)
def test_a_wrong_rule_is_refused_by_its_cause(rule, message):
    with pytest.raises(DrawlessError, match=message):
        written(rule)


def test_a_rule_in_words_has_the_guards_that_can_act_on_it():
    policy = written(
        "{magnesium: {last: {Mg: [1.8, 2.6]}, within_hours: 48},"
        " CBC: {last: {Hgb: {min: 90, unit: g/L}, Plt: {min: 100}}, within_hours: 72}}"
    )
    assert policy.describe("basic", 0) is None
    assert Guarded(policy).describe("magnesium", 0) == (
        "Skip magnesium if the last Mg was 1.8 to 2.6 mg/dL and is under 48 hours old, unless Mg was last "
        "beyond an action limit or is moving."
    )
    guards = Guards(beyond_action=False, moving=False, always_check=("Plt", "K"))
    assert Guarded(policy, guards).describe("blood count", 0) == (
        "Skip blood count if the last Hgb was 90 g/L or more and Plt was 100 x 10^9/L or more, and the last "
        "results are under 72 hours old, unless Plt is ordered or an ordered lab was last critical or was "
        "last seen over 48 hours ago."
    )


def test_the_search_finds_the_limit_below_which_results_turn_important(by_hand, no_change, fit_policy):
    # Only a magnesium under 1.8 is followed by one beyond the action limit. Sodium always swings sharply.
    firsts = np.tile([1.6, 1.7, 1.8, 1.9, 2.0, 2.1, 2.2], 30)
    stays = [[(0, 135, first), (24, 145, 1.2 if first < 1.75 else 2)] for first in firsts]
    policy = fit_policy("rules", no_change(by_hand(["Na", "Mg"], *stays)))
    assert policy.describe("magnesium", 0.05).startswith(
        "Skip magnesium if the last Mg was 1.8 mg/dL or more and"
    )
    assert list(policy.rules_at(1)) == ["magnesium"]


def test_a_few_orders_make_no_rule(by_hand, no_change, fit_policy):
    assert not fit_policy("rules", no_change(by_hand(["Mg"], *[[(0, 2), (24, 2)]] * 10))).rules_at(1)


@pytest.mark.parametrize("max_labs", [1, 3])
def test_searched_rules_are_short_and_decide_as_they_do_when_written_down(max_labs, episodes, no_change):
    replay, kind = no_change(episodes, actions="panels"), policy_kind("rules")
    policy = kind(replay.layout, kind.Options(max_labs=max_labs))
    policy.fit(PolicyTrainingData(episodes, replay, lambda: replay, Guarded), Fitting())
    settings = candidates(replay, Guarded(policy))
    for setting in settings[[len(settings) // 2, -2]]:
        rules = policy.rules_at(setting)
        assert max(len(rule.last) for rule in rules.values()) in range(1, max_labs + 1)
        again = kind(replay.layout, kind.Options(skip=rules))
        plays = (roll_out(replay, Guarded(each), [setting]) for each in (policy, again))
        for searched, as_written in zip(*plays, strict=True):
            np.testing.assert_array_equal(searched.omitted, as_written.omitted)


def test_the_retest_interval_of_a_steady_panel_is_lengthened_first(by_hand, no_change, fit_policy):
    stays = [[(12 * draw, 2, 14 - 2 * draw) for draw in range(4)]] * 3
    replay = no_change(by_hand(["Mg", "Hgb"], *stays))
    policy = fit_policy("retest-interval", replay)

    def intervals(setting):
        return {panel: rule.within_hours for panel, rule in policy.rules_at(setting).items()}

    # Of 6 repeat panels a stay, a magnesium interval over 12 hours skips 2, and one over 36 skips 3.
    assert intervals(0.01) == {"magnesium": 14}
    assert intervals(0.49) == {"magnesium": 42}
    assert set(intervals(0.51)) == {"magnesium", "blood count"}
    assert skipped_hours(replay, policy, "Mg", 0.01) == [12, 36]
