import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawless.agents import POLICIES
from drawless.experiments import evaluate, load_results, run
from drawless.experiments.report import methods
from drawless.experiments.report.plot_styles import plot_styles
from drawless.experiments.report.style import subplots
from drawless.experiments.stored.results import read_table
from drawless.predictors.registry import PREDICTORS

TINY = {"data": {"synthetic_patients": 40}, "workers": 1, "audit": False}


@pytest.fixture(scope="module")
def report(small_run, blocks):
    return blocks(load_results(small_run))


def test_the_page_is_offline_says_synthetic_and_saves_its_figures(small_run):
    page = (small_run / "report.html").read_text("utf-8")
    assert "://" not in page and "ceiling" not in re.sub(r'"data:[^"]*"', "", page)
    assert page.index("Synthetic data.") < page.index("<h2>The answer") < page.index("<h2>Leaderboards")
    assert page.count('class="chart"') == len(list(small_run.glob("figures/*.pdf"))) > 5


def test_a_policy_that_sees_the_results_is_marked_and_never_ranked(report):
    board = report["Table", "tuned_for_return"].frame.query("predictor == 'lstm'")
    assert board["mean_return"].idxmax() == board.index[-1]
    assert board.iloc[-1][["policy", "rank"]].tolist() == ["hindsight (sees the results)", ""]
    assert board["rank"].iloc[0] == "1"
    assert board["mean_return"].iloc[:-1].is_monotonic_decreasing


def test_only_guarded_policies_are_marked_so(report):
    board = report["Table", "tuned_for_reduction"].frame
    guarded = board.loc[board["policy"].str.contains("guarded"), ["predictor", "policy"]]
    assert guarded.to_numpy().tolist() == [["forecaster", "threshold (guarded)"]]


def test_a_policy_keeps_its_colour_in_every_figure(report):
    colours = defaultdict(list)
    for chart in (block for key, block in report.items() if key[0] == "Chart"):
        for line in (line for axes in chart.figure.axes for line in axes.lines if " / " in line.get_label()):
            colours[line.get_label()].append(line.get_color())
    assert {len(set(each)) for each in colours.values()} == {1}
    assert colours["lstm / random"][0] == colours["forecaster / random"][0] != colours["lstm / threshold"][0]


@given(st.sets(st.sampled_from([*POLICIES, "mine", "yours"]), min_size=1), st.integers(1, 20))
def test_no_two_policies_or_methods_look_alike(policies, variants):
    contests = [("lstm", policy) for policy in sorted(policies)]
    contests += [(f"lstm-{number}", "threshold") for number in range(variants)]
    assert len({style.color for style in plot_styles(contests).values()}) == len(contests)


def test_one_policy_under_two_predictors_gets_two_colours(results):
    axes = results.plot(methods=[("lstm", "random"), ("forecaster", "random")], ax=subplots()[1][0])
    assert len({line.get_color() for line in axes.lines}) == 2


def test_every_built_in_method_is_explained():
    assert (methods.PREDICTORS.keys(), methods.POLICIES.keys()) == (PREDICTORS.keys(), POLICIES.keys())


def test_a_report_explains_its_methods_and_limits(report):
    terms = {}
    for block in report["Methods and terms"].blocks:
        terms |= getattr(block, "meanings", {})
    board = report["Table", "tuned_for_return"].frame
    assert {*board["predictor"], *board["policy"].str.split().str[0]} <= terms.keys()
    assert "Int J Med Inform 144:104282" in terms["lstm"]
    assert "each policy has its own count of sharp changes" in terms["sharp change"]
    limits = report["Table", "limits"].frame.set_index("lab")
    assert limits.loc["WBC", ["action", "sharp_change"]].tolist() == [
        "under 3 or over 25",
        "down 50% or up 10",
    ]


def test_a_variant_is_explained_by_how_it_differs(made_run):
    explained = methods.methods(made_run({}, "compare")).blocks[1].meanings
    assert explained["lstm-guarded"] == "The same as lstm, with guards."
    assert explained["forecaster-accuracy"] == (
        "The same as forecaster, with the chance of a wrong call as its necessity score and no guards."
    )


def test_sections_that_do_not_apply_are_absent(report):
    assert not {"The reward sweep", "The shift from the source run", "The paper's claims"} & report.keys()
    assert ("Table", "agents") not in report


def test_counts_by_group_add_up_to_the_decisions(report, small_run):
    decisions = pd.read_parquet(small_run / "decisions.parquet")
    omitted = decisions.query("predictor == 'forecaster' and policy == 'threshold'")["omitted"]
    sums = report["Table", "subgroups_1"].frame.groupby("by")[["results", "omitted_results"]].sum()
    assert set(sums.index) == {"lab", "since last result", "place", "sex", "age", "race"}
    withheld = load_results(small_run).tables["withheld"].query("table == 'subgroups'")["part"]
    whole = (sums == [len(omitted), omitted.sum()]).all(axis=1)
    assert set(whole.index[~whole]) <= set(withheld) and whole["lab"] and whole["sex"]


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["check-all", "hindsight"])
def test_a_run_with_nothing_to_compare_still_has_a_report(tmp_path, policy):
    page = (
        run(TINY | {"predictors": {"last-value": {"policies": [policy]}}}, tmp_path / "run") / "report.html"
    )
    text = page.read_text("utf-8")
    assert (
        "check-all omitted nothing" if policy == "check-all" else "hindsight (sees the results), tuned"
    ) in text
    assert "Paired differences" not in text
    assert ">nan" not in text and " nan" not in text


@pytest.mark.slow
def test_panels_a_users_names_a_sweep_and_an_evaluation(tmp_path):
    config = TINY | {
        "actions": "panels",
        "predictors": {"NA": {"kind": "last-value", "policies": ["1.0"], "sweep": {"critical": [0]}}},
        "policies": {"1.0": {"kind": "threshold"}},
    }
    source = run(config, tmp_path / "run")
    folder = evaluate(source, None, tmp_path / "all", split="all")
    tables = {path.stem: read_table(path) for path in folder.glob("tables/*.csv")}
    assert "draws_avoided" in tables["tuned_for_return"]
    assert set(tables["reward_sweep"]["weights"]) == {"as configured", "critical 0"}
    assert "the run run, which was fitted on synthetic" in (folder / "report.html").read_text("utf-8")

    shift = tables["shift"].query("predictor == 'NA'")
    boards = (pd.read_csv(each / "leaderboard.csv") for each in (source, folder))
    assert shift["patients"].tolist() == ["source run (synthetic)", "here"]
    np.testing.assert_allclose(shift["reduction"], [board["reduction"][0] for board in boards])


def test_a_missed_target_is_said_wherever_the_target_is_quoted(results, put, blocks):
    headline = "predictor == 'forecaster' and policy == 'threshold' and tuned_for == 'reduction'"
    put(results, "standings", headline, target_reached=False, reduction=0.07)
    quoting = []
    for section in (each for title, each in blocks(results).items() if isinstance(title, str)):
        texts = (getattr(b, "items", None) or [getattr(b, "caption", str(b))] for b in section.blocks)
        text = " ".join(line for lines in texts for line in lines)
        assert "like reduction" not in text
        if "target" in text and section.title != "Methods and terms":
            quoting.append(section.title)
            assert re.search(r"not reached by [^%]*(% omitted[^%]*)*forecaster with threshold \(7.0%", text)
    assert {"The answer", "Leaderboards", "Trade-offs", "Savings"} <= set(quoting)


def test_a_source_run_that_counted_no_important_results_shows_no_figure_for_them(results, blocks):
    standings = results.tables["standings"]
    results.tables["source_standings"] = standings.filter(regex="^(?!important|target_reached)")
    report = blocks(results)
    missing = report["Table", "shift"].frame.groupby("patients")["important_hidden"].count()
    assert missing["here"] > 0 == missing["source run (synthetic data)"]
    (moves,) = (point for point in report["The answer"].blocks[1].items if " move: " in point)
    assert "important" not in moves
