import re

import numpy as np
import pandas as pd
import pytest

from drawless.experiments import run
from drawless.experiments.config import load_config
from drawless.experiments.report import published
from drawless.experiments.report.claims import judge_claims
from drawless.experiments.report.paper import paper_answer
from drawless.experiments.report.results import Results

PAIRS = load_config("paper").pairs


@pytest.fixture(scope="module")
def paper_run(tmp_path_factory):
    changes = {"data.synthetic_patients": 60, "workers": 1, "training.epochs": 1, "threshold_step": 0.1}
    small = {"windows": [1], "widths": [8], "training": {"epochs": 1}}
    changes["policies"] = {"greedy-predicted": small, "greedy-last": small}
    return run("paper", tmp_path_factory.mktemp("paper") / "run", changes)


@pytest.fixture(scope="module")
def made_paper(made_run):
    """`made_paper(slopes)` is a paper run whose models make wrong calls at the given slopes, by name."""

    def made_paper(slopes, tuned=None, **options):
        pairs = {policy if policy != "threshold" else name: (name, policy) for name, policy in PAIRS}
        contests = {pairs[name]: {"wrong_calls": slope} for name, slope in slopes.items()}
        for name, reduction in (tuned or {}).items():
            contests.setdefault(pairs[name], {})["tuned"] = reduction
        return made_run(contests, "paper", **options)

    return made_paper


def judged(run, start):
    (judgement,) = (each for claim, each in judge_claims(run).items() if claim.startswith(start))
    return judgement


def test_training_paper_is_the_papers_own_for_every_variant():
    for name, entry in load_config("paper", {"training": "paper"}).predictors.items():
        training = entry.training
        assert (training.epochs, training.patience) == (2000, None)
        assert training.learning_rate == (5e-3 if name == "lstm-rate-5e-3" else 1e-4)
        assert training.batch_size == (512 if name == "self-feeding" else 128)


def test_the_published_table_agrees_with_itself():
    table = published.TABLE_3
    accuracy = table["prevalence"] * table["sensitivity"] + (1 - table["prevalence"]) * table["specificity"]
    np.testing.assert_allclose(accuracy, table["accuracy"], atol=2e-4)
    np.testing.assert_allclose(table["omitted_results"] / table["reduction"], 823_500, rtol=2e-3)


@pytest.mark.slow
def test_one_command_gives_every_table_and_figure(paper_run):
    figures = {path.stem for path in paper_run.glob("figures/*.pdf")}
    assert figures >= {f"figure_{name}" for name in ("4_inputs", "4_training", "5", "6", "7")}
    assert figures >= {"train_and_hold_out", "labs_omitted"}
    tables = {path.stem: pd.read_csv(path) for path in paper_run.glob("tables/*.csv")}
    assert "not tested" not in set(tables["claims"]["verdict"])
    assert tables["table_3"]["source"].value_counts().to_dict() == {"ours": 7, published.SOURCE: 7}
    assert tables["table_3_whole"]["threshold"].round(4).tolist() == [n / 10 for n in range(1, 11)]
    assert tables["flow"].iloc[-1][["patients", "results"]].tolist() == [38_773, 4_570_709]
    assert tables["bias_by_lab"].set_index("lab").loc["Hgb", "unit"] == "g/dL"


@pytest.mark.slow
def test_nothing_of_the_papers_report_is_lost(paper_run, layout_faults):
    assert layout_faults(paper_run / "report.html") == []


@pytest.mark.slow
def test_one_model_has_one_accuracy_at_the_target(paper_run):
    page = (paper_run / "report.html").read_text("utf-8")
    table = pd.read_csv(paper_run / "tables" / "table_3.csv").query("source == 'ours'")
    (accuracy,) = table.loc[table["reduction"].round(9) == 0.2, "accuracy"]
    assert f"has an accuracy of {accuracy:.2%}" in page
    assert f"and {accuracy:.2%} on the hold-out ones" in page
    assert set(re.findall(r"(?:omitted,|against) lstm ([\d.]+%)", page)) == {f"{1 - accuracy:.2%}"}


# A slope of 0.1 is 2% wrong calls at the target, and every interval is 0.2 points either way.
@pytest.mark.parametrize(
    ("claim", "slopes", "expected"),
    [
        ("corruption helps", {"lstm-labs-uncorrupted": 0.2, "lstm-uncorrupted": 0.2}, "held"),
        ("corruption helps", {"lstm-labs-uncorrupted": 0.2}, "partly held"),
        ("corruption helps", {"lstm-labs-uncorrupted": 0.109}, "unclear"),
        ("corruption helps", {"lstm-uncorrupted": 0.05}, "failed"),
        ("vitals", {"lstm-vitals": 0.08, "lstm-all": 0.3}, "held"),
        ("vitals", {"lstm-vitals": 0.07, "lstm-all": 0.07}, "unclear"),
        ("vitals", {"lstm-vitals": 0.05, "lstm-all": 0.05}, "failed"),
        ("corruption of", {"lstm-corruption-25": 0.3}, "partly held"),
        ("adding", {"added-back": 0.12}, "held"),
        ("adding", {"added-back": 0.13}, "unclear"),
        ("adding", {"added-back": 0.15}, "failed"),
        ("flipping", {"flipped": 0.12}, "held"),
        ("flipping", {"flipped": 0.08}, "failed"),
        ("random", {"random": 0.22}, "held"),
        ("random", {"random": 0.205}, "partly held"),
        ("random", {"random": 0.05}, "failed"),
    ],
)
def test_a_verdict_follows_from_its_intervals(made_paper, claim, slopes, expected):
    assert judged(made_paper(slopes), claim).verdict == expected


def test_a_claim_is_judged_at_equal_reduction_and_shows_what_decides_it(made_paper):
    run = made_paper({"self-feeding": 0.28}, tuned={"lstm": 0.179, "self-feeding": 0.246})
    assert judged(run, "the best model") == (
        "held",
        "Wrong calls: at 20% omitted, lstm 2.00% against self-feeding 5.60%, a difference of -3.60 points "
        "(-3.80 to -3.40).",
        "each interval is below 0",
    )
    # Fewer wrong calls that come only from omitting less.
    assert judged(made_paper({}, tuned={"lstm": 0.1}), "the best model").verdict == "unclear"


@pytest.mark.parametrize(("slope", "expected"), [(0.2, "held"), (0.1, "unclear"), (0.05, "failed")])
def test_the_labs_only_model_must_beat_the_stronger_greedy_baseline(made_run, slope, expected):
    contests = {("lstm-labs", "greedy-last"): {"transitions_missed": slope}}
    contests["lstm-labs", "greedy-predicted"] = {"transitions_missed": 0.5}
    judgement = judged(made_run(contests, "paper"), "the labs-only")
    assert (judgement.verdict, judgement.measured.count("against greedy-last")) == (expected, 5)


@pytest.mark.parametrize(
    ("order", "margin", "expected"),
    [
        ("Mg Hct Plt Na K Cl", 0.02, "held"),
        ("Mg Hgb Plt Na K Cl", 0.06, "partly held"),
        ("Mg Hgb Plt Na K Cl", 0.2, "unclear"),
        ("Na K Cl Mg Hgb Plt", 0.02, "failed"),
    ],
)
def test_the_labs_omitted_most_must_be_clearly_so(made_paper, order, margin, expected):
    run = made_paper({})
    labs = run.tables["subgroups"].assign(group=order.split())
    run.tables["subgroups"] = labs.assign(
        reduction_low=labs["reduction"] - margin, reduction_high=labs["reduction"] + margin
    )
    assert judged(run, "haemoglobin").verdict == expected


def test_a_tiny_cohort_is_warned_of_before_the_verdicts(made_paper):
    run = made_paper({"random": 0.5}, patients=17)
    run.tables["cohort"]["has_vitals"] = False
    caution, headline, *_ = paper_answer(run, judge_claims(run)).blocks
    assert caution.text.startswith("This cohort is tiny. With 17 test patients")
    assert headline.startswith("Of the paper's 11 claims, 4 held, 6 are unclear and 1 is not tested.")


def test_a_paper_study_without_its_variants_tests_only_what_it_can(results, blocks):
    report = blocks(Results(results.config.model_copy(update={"study": "paper"}), results.tables))
    verdicts = report["Table", "claims"].frame.set_index("claim")["verdict"]
    assert [claim[:6] for claim in verdicts.index[verdicts != "not tested"]] == ["random", "haemog"]
    assert ("Chart", "figure_7") in report and ("Chart", "figure_5") not in report
