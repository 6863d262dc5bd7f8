from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drawless.experiments.report.answer import answer
from drawless.experiments.report.page import Caution
from drawless.experiments.report.pairing import paired
from drawless.experiments.report.run_tables import FORECASTER, PAPER, Contest, RunTables
from drawless.experiments.report.terminal import summarise

TREES, AGENT = Contest("boosted-trees"), Contest("forecaster", "ppo")


def opening(run):
    *_, headline, points, _, _ = answer(run, []).blocks
    return " ".join([headline, *points.items])


def test_the_answer_recommends_one_policy_and_setting_and_says_why(made_run):
    text = opening(made_run({PAPER: {"risk": False}, FORECASTER: {"risk": True, "important_hidden": 0.2}}))
    assert text.startswith(
        "The recommendation is forecaster with threshold (guarded), at its certified setting. On 500 test "
        "patients of north it omitted 15.0% of the ordered tests. It called 1.5% (1.3% to 1.7%) of the "
        "omitted results wrongly, and hid 3.0% (2.8% to 3.2%) of the important results"
    )
    assert "kept 900 past patients to at most 3% wrong calls and 10% new criticals hidden" in text
    assert "500 test patients then tested it. The stated limits held: the average patient had 2.0%" in text


@pytest.mark.parametrize(
    ("risk", "reason"),
    [
        (False, ": no setting held the risk."),
        ({"certified": False, "withdrawn": True}, ": the stated risk was withdrawn."),
        (None, ", since forecaster with threshold cannot be certified."),
    ],
)
def test_without_a_certified_setting_the_advice_is_to_check(made_run, risk, reason):
    text = opening(made_run({FORECASTER: {"risk": risk}}))
    assert text.startswith(f"The recommendation is to check everything{reason}")
    assert "tuned for the target of 20%, omitted 20.0%" in text


def test_only_the_calibration_patients_can_put_another_policy_forward(made_run):
    contests = {
        FORECASTER: {"risk": False},
        PAPER: {"risk": {"certified_reduction": 0.1}, "wrong_calls": 0.01},
    }
    contests[TREES] = {"risk": {"certified_reduction": 0.3}, "wrong_calls": 0.9}
    contests["lstm", "random"] = {"risk": {"certified_reduction": 0.5}}
    assert made_run(contests).headline == TREES
    assert "forecaster with threshold passed the stated risk at no setting" in opening(made_run(contests))
    # The test patients can withdraw a setting, and never choose the next.
    contests[FORECASTER] = {"risk": {"certified": False, "withdrawn": True}}
    assert made_run(contests).headline == FORECASTER


def test_a_rival_that_wins_throughout_is_named_once_and_not_recommended(made_run):
    text = opening(
        made_run({FORECASTER: {"risk": True}, TREES: {"wrong_calls": 0.01, "important_hidden": 0.01}})
    )
    assert text.startswith("The recommendation is forecaster")
    assert text.count("boosted-trees with threshold beats") == 1
    assert "confirm that on new ones before you switch" in text


def test_a_rivals_gain_and_its_price_share_a_sentence(made_run):
    run = made_run({FORECASTER: {}, TREES: {"wrong_calls": 0.035, "new_criticals_hidden": 2.15}})
    assert (
        "With 20% of the tests omitted by both, boosted-trees with threshold beats forecaster with threshold "
        "on wrong calls (0.7% against 2.0%), at the price of more new criticals hidden (43.0% against 2.0%)."
    ) in opening(run)


@pytest.mark.parametrize(
    ("slope", "words"),
    [
        (0.5, "forecaster with threshold clearly beats lstm with threshold."),
        (
            0.5,
            "beats the paper's method (lstm with threshold) on important results hidden (2.0% against 10.0%)",
        ),
        (0.1, "is not clearly better or worse than any rival."),
        (0.01, "lstm with threshold wins."),
        (0.01, "forecaster with threshold loses to the paper's method"),
    ],
)
def test_the_winner_is_whoever_hides_clearly_least(made_run, slope, words):
    assert words in opening(made_run({FORECASTER: {}, PAPER: {"important_hidden": slope}}))


@pytest.mark.parametrize(
    ("found", "verdict", "advice"),
    [
        (
            {},
            "held: the average patient had 2.0% wrong calls (limit 3%) and 4.0%",
            "The recommendation is for",
        ),
        ({"test_wrong_calls": 0.035}, "were exceeded, though within chance", "Evaluate more patients"),
        ({"test_new_criticals_hidden": np.nan}, "held, as far as these", "Evaluate more patients"),
        (
            {"test_wrong_calls": 0.2, "contradicted": "wrong_calls", "withdrawn": True, "certified": False},
            "did not hold: the average patient had 20.0% wrong calls",
            "The recommendation is to check everything",
        ),
    ],
)
def test_an_evaluation_says_first_whether_the_limits_held(made_run, found, verdict, advice):
    text = opening(
        made_run({FORECASTER: {"risk": found or True}}, evaluates="/runs/may", fitted_on=["south"])
    )
    assert text.startswith(f"The stated limits {verdict}")
    assert (
        "the run may, which was fitted on south, were applied unchanged to 500 test patients of north. "
        f"{advice}"
    ) in text


def test_an_evaluation_of_a_run_without_a_certificate_claims_nothing(made_run):
    text = opening(made_run({FORECASTER: {"risk": False}}, evaluates="/runs/may"))
    assert text.startswith("The run states no limits that could be tested here.")


@pytest.mark.parametrize(("patients", "warned"), [(29, True), (30, False)])
def test_a_tiny_cohort_is_warned_of_before_the_answer(made_run, patients, warned):
    first = answer(made_run({FORECASTER: {}}, patients=patients), []).blocks[0]
    assert isinstance(first, Caution) == warned


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(0.05, 0.6), st.floats(0.05, 0.6))
def test_where_the_settings_landed_does_not_move_a_comparison(made_run, ours, theirs):
    run = made_run({FORECASTER: {"tuned": ours}, PAPER: {"tuned": theirs, "wrong_calls": 0.3}})
    pair = paired(run, FORECASTER, PAPER, "wrong_calls")
    assert (pair.reduction, pair.ours, pair.theirs) == pytest.approx((0.2, 0.02, 0.06))
    assert pair.difference == pytest.approx((-0.04, -0.042, -0.038))
    assert paired(run, FORECASTER, PAPER, "changes_hidden").direction == "unclear"


def test_a_pair_that_is_stored_one_way_round_compares_both_ways(made_run):
    both_ways, one_way = (made_run({FORECASTER: {}, PAPER: {"wrong_calls": 0.3}}) for _ in range(2))
    one_way.tables["differences"] = one_way.tables["differences"].query("predictor == 'lstm'")
    expected, found = (paired(run, FORECASTER, PAPER, "wrong_calls") for run in (both_ways, one_way))
    assert found.difference == pytest.approx(expected.difference)
    assert found.ratio == pytest.approx((0.02 / 0.06, 0.02 / 0.062, 0.02 / 0.058))


def test_away_from_the_target_an_interval_is_not_narrowed_by_pairing(made_run):
    pair = paired(made_run({FORECASTER: {}, PAPER: {}}), FORECASTER, PAPER, "wrong_calls", 0.5)
    assert pair.difference == pytest.approx((0, -0.002 * 2**0.5, 0.002 * 2**0.5))


def test_a_policy_short_of_the_target_is_compared_at_the_most_that_it_omits(made_run):
    run = made_run({FORECASTER: {"most": 0.1, "tuned": 0.1}, PAPER: {}})
    assert "With 10% of the tests omitted by both, forecaster with threshold is not clearly" in opening(run)


@pytest.mark.parametrize(("earned", "verb"), [(3, "beats"), (2, "does not clearly beat"), (1, "loses to")])
def test_an_agent_is_judged_against_its_best_rival_but_not_hindsight(made_run, earned, verb):
    contests = {FORECASTER: {"return": 2}, AGENT: {"return": earned, "important_hidden": 0.5}}
    contests |= {("forecaster", "random"): {"return": 0.5}, ("forecaster", "hindsight"): {"return": 50}}
    gap = earned - 2
    assert (
        f"the ppo agent {verb} its best rival, threshold: its return is {earned}.00 a stay against 2.00, a "
        f"difference of {gap:+}.00 ({gap:+}.00 to {gap:+}.00), with 40.0% against 40.0% of the tests omitted "
        "and 20.0% against 4.0% of the important results hidden."
    ) in opening(made_run(contests))


def test_the_headline_gives_the_forecasters_own_figures(results):
    board = results.tables["leaderboard"].query("predictor == 'forecaster' and policy == 'threshold'")
    row = board.query("tuned_for == 'reduction'").iloc[0]
    assert (
        f"omitted {row.reduction:.1%} of the ordered tests. It called {1 - row.accuracy:.1%} "
        f"({1 - row.accuracy_high:.1%} to {1 - row.accuracy_low:.1%})"
    ) in opening(RunTables(results))


def test_the_terminal_ends_with_who_won_and_what_to_try(results, small_run):
    *_, findings, steps = summarise(small_run).split("\n\n")
    assert findings.startswith("The recommendation is") and "\nOn important results hidden" in findings
    assert all(line in opening(RunTables(results)) for line in findings.splitlines())
    assert steps.startswith("Next:") and f"drawless serve {small_run}\n" in steps


def test_a_curve_is_the_mean_of_the_seeds_and_stops_where_its_settings_do(made_run):
    run = made_run({FORECASTER: {}})
    template = run.tables["frontier"].iloc[[0] * 4]
    points = template.assign(seed=[0, 0, 1, 1], reduction=[0.1, 0.3, 0.1, 0.5], accuracy=[1, 0.8, 0.9, 0.5])
    run.tables["frontier"] = pd.DataFrame(points)
    curve = run.curve(FORECASTER, "wrong_calls", np.array([0.05, 0.2, 0.4]))
    np.testing.assert_allclose(curve, [np.nan, (0.1 + 0.2) / 2, np.nan])


def test_the_answer_says_what_the_data_and_the_models_lack(results):
    assert "times of day" not in opening(RunTables(results))
    results.tables["source"]["times_of_day"] = False
    facts = {"unlearned_labs": ("Na",), "fitted_patients_left_out": 3, "stand_in": "Hct comes from Hgb."}
    provenance = results.config.provenance.model_copy(update=facts)
    changed = replace(results, config=results.config.model_copy(update={"provenance": provenance}))
    for words in ("no times of day", "never saw Na", "fewer than 11 of this data's", "Hct comes from Hgb."):
        assert words in opening(RunTables(changed))
