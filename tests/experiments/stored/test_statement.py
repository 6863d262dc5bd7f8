"""The stated risk from end to end: who certifies it, when it is withdrawn, and what users are told."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from drawless.agents import load_policy
from drawless.cohorts import DrawlessError, folds, in_split
from drawless.experiments import Advisor, evaluate, leaderboard, load_results, open_policy, run
from drawless.experiments.config import Risk, load_config
from drawless.experiments.evaluation.certificate import RiskCheck, read_certificate
from drawless.experiments.evaluation.counts import trace_decisions
from drawless.experiments.pipeline.model_jobs import FitPredictorJob
from drawless.experiments.pipeline.policy_jobs import TunePolicyJob
from drawless.experiments.report.run_tables import RunTables
from drawless.experiments.report.safety import risk_in_words
from drawless.experiments.report.terminal import summarise
from drawless.experiments.stored.folder import RunFolder
from drawless.experiments.stored.statement import RiskStatement
from drawless.predictors import Fitting

pytestmark = pytest.mark.xdist_group("statement")
POLICY = "models/seed-0/forecaster/policies/threshold"
CONFIG = {
    "workers": 1,
    "audit": False,
    "predictors": ["forecaster"],
    "training": {"epochs": 2, "batch_size": 16},
    "risk": {"wrong_calls": 0.15, "new_criticals_hidden": None},
    "target_reduction": 0.95,
}


@pytest.fixture(scope="module")
def certified(export, tmp_path_factory):
    folder = tmp_path_factory.mktemp("certified")
    export.to_csv(folder / "labs.csv", index=False)
    return run(CONFIG, folder / "run", {"data.path": folder / "labs.csv"})


@pytest.fixture
def copied(certified, tmp_path):
    return shutil.copytree(certified, tmp_path / "run")


def told(folder):
    """What the terminal, the report and advice say."""
    (report,) = risk_in_words(RunTables(load_results(folder)))
    return summarise(folder), report, Advisor(folder).promise.statement


def test_a_run_certifies_on_its_training_and_calibration_patients(certified):
    folder, row = RunFolder(certified), load_results(certified).tables["risk"].iloc[0]
    train, calibration = (folder.episodes(part).patients for part in ("train", "calibration"))
    assert (row["certified"], row["withdrawn"]) == (True, False)
    assert (row["cross_fitted_patients"], row["calibration_patients"]) == (train, train + calibration)

    policy, replay = open_policy(certified, tuned_for="risk"), folder.replay(0, "forecaster", "test")
    omitted = trace_decisions(replay, policy, policy.setting).query("omitted")
    patient = replay.episodes.stays["patient_id"].to_numpy()[omitted["stay"]]
    rate = omitted["wrong"].groupby(patient).mean().mean()
    assert row["test_wrong_calls"] == pytest.approx(rate)
    assert Advisor(certified).promise.setting == policy.setting > 0
    for text in told(certified):
        assert "Stated risk: at most 15% wrong calls, with 95% confidence" in text
        assert "the mean, over patients who had any, of each patient's own share" in text
        assert f"the test patients had {rate:.1%} wrong calls" in text


def test_no_model_is_influenced_by_the_patients_that_it_is_certified_on(certified, tmp_path):
    def weights(fold, changed=None):
        folder = RunFolder(certified)
        if changed:
            cohort = folder.whole_stays()
            cohort.draws.values[changed(cohort)[cohort.draws.stay]] *= 1.07
            folder.whole_stays = lambda: cohort
        FitPredictorJob(0, "forecaster", fold).work(folder, tmp_path, Fitting())
        return (tmp_path / "weights.safetensors").read_bytes()

    assert weights(None, lambda cohort: in_split(cohort, "calibration")) == weights(None)
    for fold in (0, 1):
        untouched = weights(fold)
        assert weights(fold, lambda cohort, fold=fold: folds(cohort, 2) == fold) == untouched
        assert weights(fold, lambda cohort, fold=fold: folds(cohort, 2) == 1 - fold) != untouched


def test_folds_certify_only_a_threshold_whose_models_have_seen_nobody_else():
    def fold_fits(predictor, policy, **changes):
        predictors = {"forecaster": {"policies": ["threshold", "greedy-last"]}, "lstm": {}}
        needs = TunePolicyJob(0, predictor, policy).needs(load_config({"predictors": predictors}, changes))
        return len(needs) - 1

    assert fold_fits("forecaster", "threshold") == 2
    assert fold_fits("forecaster", "threshold", start_from="earlier") == 0
    assert fold_fits("forecaster", "greedy-last") == fold_fits("lstm", "threshold") == 0


@pytest.mark.parametrize(("policy", "checked"), [("threshold", ["Na"]), ("random", [])])
def test_an_unlearned_lab_is_checked_by_whatever_reads_its_forecast(small_run, tmp_path, policy, checked):
    folder = RunFolder(small_run)
    folder.unlearned_labs = ("Na",)
    TunePolicyJob(0, "lstm", policy).work(folder, tmp_path, Fitting())
    replay = folder.replay(0, "lstm", "test")
    omitted = (
        trace_decisions(replay, load_policy(tmp_path, replay.layout), 2.0).groupby("lab")["omitted"].mean()
    )
    assert omitted.tolist() == [float(name not in checked) for name in replay.catalogue.names]


def test_a_promise_that_the_test_patients_contradict_is_withdrawn_everywhere(certified, export, tmp_path):
    cohort = RunFolder(certified).whole_stays()
    tested = export["patient_id"].isin(cohort.stays["patient_id"][in_split(cohort, "test")])
    # Each of their results is some other patient's.
    shuffled = export.groupby("lab")["value"].transform(np.random.default_rng(0).permutation)
    export.assign(value=shuffled.where(tested, export["value"])).to_csv(tmp_path / "labs.csv", index=False)
    folder = run(CONFIG, tmp_path / "run", {"data.path": tmp_path / "labs.csv"})

    assert read_certificate(folder / POLICY) == read_certificate(certified / POLICY)
    row = load_results(folder).tables["risk"].iloc[0]
    assert (row["certified"], row["withdrawn"], row["contradicted"]) == (False, True, "wrong_calls")
    assert Advisor(folder).promise.setting == open_policy(folder, tuned_for="risk").setting == -np.inf
    assert open_policy(certified, tuned_for="risk").setting > 0
    for text in told(folder):
        assert "Check everything: in this run, the stated risk was withdrawn" in text
        assert "over the limit for wrong calls, beyond chance" in text
        assert "Stated risk:" not in text

    # Kinder patients elsewhere do not bring it back.
    text = summarise(evaluate(folder, certified.with_name("labs.csv"), tmp_path / "again", {"workers": 1}))
    assert "in the source run, the stated risk was withdrawn" in text
    assert "the patients evaluated here had" in text


@pytest.mark.parametrize(
    ("check", "ending"),
    [
        ({"test_new_criticals_hidden": 0.05}, "5.0% new criticals hidden. The limits held among them."),
        ({"test_new_criticals_hidden": 0.11}, "limit for new criticals hidden, though within chance."),
        ({}, "within the limits, but they cannot test new criticals hidden."),
    ],
)
def test_an_evaluation_says_whether_the_limits_held(certified, check, ending):
    found = RiskCheck(withdrawn=False, test_wrong_calls=0.02, **check)
    statement = RiskStatement(Risk(), read_certificate(certified / POLICY), found, evaluation=True)
    assert statement.stands
    assert statement.text.endswith(ending)


@pytest.mark.parametrize(("accuracy_high", "exceeded"), [(0.86, False), (0.84, True)])
def test_a_format_1_run_states_no_risk_and_stops_where_its_limit_was_exceeded(
    certified, copied, accuracy_high, exceeded
):
    old = {"certified": True, "certified_reduction": 0.2, "calibration_patients": 9, "patients_needed": None}
    (copied / POLICY / "risk.json").write_text(json.dumps(old))
    who = {"predictor": "forecaster", "policy": "threshold", "seed": 0}
    pd.DataFrame([who | old]).to_csv(copied / "results/risk.csv", index=False)
    leaderboard(copied).assign(accuracy_high=accuracy_high).to_csv(copied / "leaderboard.csv", index=False)
    assert Advisor(copied).promise.setting == (-np.inf if exceeded else Advisor(certified).promise.setting)
    for text in told(copied):
        assert "Stated risk:" not in text
        assert ("Check everything" if exceeded else "A new run can certify a risk") in text


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:40],
        lambda text: "",
        lambda text: "[]",
        lambda text: "{}",
        lambda text: text.replace('"certified": true', '"certified": "no"'),
        lambda text: text.replace('"patients_needed": null', '"patients_needed": NaN'),
        lambda text: text.replace('"method": "betting",', ""),
    ],
)
def test_a_damaged_certificate_gets_one_line(copied, damage):
    path = copied / POLICY / "risk.json"
    path.write_text(damage(path.read_text()))
    with pytest.raises(DrawlessError, match=r"^[^\n]*risk\.json is damaged[^\n]*$"):
        Advisor(copied)


def test_a_target_that_was_not_reached_is_said_with_the_share_reached(certified, small_run):
    reached = leaderboard(certified).set_index("tuned_for").loc["reduction", "reduction"]
    assert f"not reached by forecaster with threshold ({reached:.1%})" in summarise(certified)
    assert f"not reached: it omitted {reached:.1%}" in Advisor(certified, "reduction").promise.statement
    assert "not reached" not in Advisor(small_run, "reduction").promise.statement


def test_a_small_run_checks_everything_and_says_what_would_pass(small_run):
    row = load_results(small_run).tables["risk"].query("predictor == 'forecaster'").iloc[0]
    assert not row["certified"]
    assert row["patients_needed"] > 300
    assert (leaderboard(small_run).query("tuned_for == 'risk'")["reduction"] == 0).all()
    for text in told(small_run):
        assert f"too few patients to certify the risk (about {row['patients_needed']:,.0f} needed)" in text
        assert f"The tightest risk that would pass is {100 * row['tightest_wrong_calls']:g}% wrong" in text
    assert all(words in summarise(small_run) for words in ("hindsight (sees results)", "important hidden"))
