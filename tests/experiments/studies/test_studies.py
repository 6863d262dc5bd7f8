import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

from drawless.cohorts import DrawlessError, TimeSeries, in_split, load_cohort, split
from drawless.cohorts.synthetic import synthetic_cohort
from drawless.experiments.config import DeteriorationSettings, MortalitySettings, OrdersSettings
from drawless.experiments.report import citations
from drawless.experiments.report.page import Caution, Table, write_report
from drawless.experiments.studies import deterioration, mortality, orders
from drawless.experiments.studies.mortality_equation import hosmer_lemeshow
from drawless.predictors.outcomes.boosting import OutcomeTrees, all_variables
from drawless.predictors.outcomes.orders import Recommender
from drawless.predictors.training import Fitting

COHORT = synthetic_cohort(600)
DAILY = {"days": 2, "folds": 2, "features": [5, 500], "learners": ["tree", "logistic"], "jobs": 1}
SETTINGS = {
    mortality: MortalitySettings(resamples=50, daily=DAILY),
    deterioration: DeteriorationSettings(resamples=50, best_case_views=True),
    orders: OrdersSettings(resamples=50, hidden=(64, 64, 64), learning_rate=0.003),
}


def run(module, cohort, folder, settings=None):
    module.require(cohort, settings or SETTINGS[module])
    sections = module.study(cohort, settings or SETTINGS[module], Fitting(), folder)
    tables = {b.name: b.frame for section in sections for b in section.blocks if isinstance(b, Table)}
    return sections, tables | {"leaderboard": tables["leaderboard"].set_index("model")}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folders = {module: tmp_path_factory.mktemp("run") for module in SETTINGS}
    return {module: (*run(module, COHORT, folder), folder) for module, folder in folders.items()}


def saved_models(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("models/*/*")}


@pytest.mark.parametrize("module", SETTINGS)
def test_test_patients_change_no_model_and_no_choice(runs, module, tmp_path):
    tested = in_split(COHORT, "test")

    def altered(series):
        return replace(series, values=np.where(tested[series.stay, None], series.values * 1.1, series.values))

    other = replace(
        COHORT,
        stays=COHORT.stays.assign(died=COHORT.stays["died"].where(~tested, 1 - COHORT.stays["died"])),
        draws=altered(COHORT.draws),
        vitals=altered(COHORT.vitals),
        codes=COHORT.codes[~tested[COHORT.codes["stay"]] | (COHORT.codes["kind"] != "drug")],
    )
    (_, tables, folder), (_, changed) = runs[module], run(module, other, tmp_path)
    assert saved_models(tmp_path) == saved_models(folder) != {}
    choices = "leads" if module is deterioration else "leaderboard"
    pd.testing.assert_series_equal(changed[choices]["cutoff"], tables[choices]["cutoff"])
    assert not changed["leaderboard"].equals(tables["leaderboard"])


@pytest.mark.parametrize("module", SETTINGS)
def test_a_run_folder_names_no_patient_or_stay(runs, module):
    sections, _, folder = runs[module]
    write_report(folder, "Study", sections, synthetic=True)
    files = [*folder.glob("tables/*"), *folder.glob("models/*/*.json")]
    words = {word for path in files for word in re.findall(r"\w+", path.read_text())}
    assert "model" in words
    assert not words & {*COHORT.stays["patient_id"], *COHORT.stays["stay_id"]}


@pytest.mark.parametrize("module", SETTINGS)
def test_a_report_answers_its_questions_cites_its_paper_and_loses_nothing(
    runs, module, tmp_path, layout_faults
):
    sections, *_ = runs[module]
    for section in (each for each in sections if each.title.endswith("?")):
        first = next(block for block in section.blocks if not isinstance(block, Caution))
        assert re.match("Yes|No|In part|Only in part|Prefer|Of \\d+ tests, these", first)
    paper = {mortality: citations.CUMULATIVE_MEAN, deterioration: citations.VIEWS, orders: citations.ORDERS}
    assert paper[module] in " ".join(sections[-1].blocks[0].meanings.values())
    assert layout_faults(write_report(tmp_path, "Study", sections, synthetic=True)) == []


def test_the_saved_trees_give_the_leaderboards_auroc(runs):
    _, tables, folder = runs[mortality]
    test = split(COHORT, "test")
    risk = OutcomeTrees.load(folder / "models/mortality-trees").risk(
        all_variables(test, np.full(len(test), np.inf))
    )
    assert tables["leaderboard"]["auroc"]["boosted trees"] == pytest.approx(
        roc_auc_score(test.stays["died"], risk)
    )
    assert tables["daily_best"]["day"].tolist() == [1, 2]


def test_renal_failure_and_a_time_limit_narrow_the_stays(tmp_path):
    cohort = synthetic_cohort(1000)
    settings = MortalitySettings(renal_failure_only=True, hours=72, resamples=50, daily={"days": 0})
    renal = cohort.stays.index.isin(cohort.codes.query("code == 'N18'")["stay"])
    expected = (renal & in_split(cohort, "test") & (cohort.stays["end"] >= 72)).sum()
    assert run(mortality, cohort, tmp_path, settings)[1]["leaderboard"]["stays"].tolist() == [expected] * 3


def test_hosmer_lemeshow_matches_a_hand_calculation():
    died = np.repeat([True, False, True, False], [3, 9, 4, 8])
    _, statistic, p = hosmer_lemeshow(np.repeat([0.1, 0.5], 12), died, np.arange(24))
    assert statistic == pytest.approx(1.8**2 / 1.08 + 2**2 / 3)
    assert p == pytest.approx(chi2.sf(statistic, 2))


def test_the_ppv_at_another_prevalence_follows_bayes_rule(runs):
    _, tables, _ = runs[deterioration]
    sensitivity, specificity = tables["leaderboard"].loc["network", ["sensitivity", "specificity"]]
    true, false = 0.011 * sensitivity, 0.989 * (1 - specificity)
    assert tables["prevalences"]["network"][0] == pytest.approx(true / (true + false))
    assert tables["leads"]["lead"].unique().tolist() == [4, 8, 12]


def test_the_recommender_beats_frequency_and_serves_a_new_patient(runs):
    _, tables, folder = runs[orders]
    assert tables["leaderboard"]["macro_auroc"]["frequency"] == pytest.approx(0.5)
    assert tables["leaderboard"]["macro_auroc_low"]["network"] > 0.65
    model = Recommender.load(folder / "models/orders")
    advice = model.recommend(70, "F", ["i21.4", "Q99"], [" Aspirin", "heparin", "atorvastatin"])
    assert "troponin" in advice.tests
    assert advice.ignored == ("Q99",)
    assert "troponin" not in model.recommend(70, "female").tests
    with pytest.raises(DrawlessError, match="unknown sex"):
        model.recommend(70, "x")


def test_a_diagnosis_counts_by_its_category_however_it_is_typed():
    codes = {"diagnosis": ["428", "E878"], "drug": [], "test": ["a", "b"]}
    advice = Recommender.untrained(codes, (2, 2, 2)).recommend(70, "m", ["428.0", "42823", "e8781", "E87.8"])
    assert advice.ignored == ("E87.8",)


def test_mortality_runs_where_the_usual_validation_patients_all_survived(tmp_path):
    cohort = replace(
        COHORT, stays=COHORT.stays.assign(died=COHORT.stays["died"] * ~in_split(COHORT, "validation"))
    )
    _, tables = run(mortality, cohort, tmp_path, MortalitySettings(resamples=20, daily={"days": 0}))
    assert tables["leaderboard"]["sensitivity"].between(0.2, 1).all()


@pytest.mark.parametrize(
    ("module", "lacking", "message"),
    [
        (mortality, {"stays": COHORT.stays.assign(died=np.nan)}, "does not say who died"),
        (mortality, {"stays": COHORT.stays.assign(died=0.0)}, "too few deaths: 0 among the train"),
        (deterioration, {"vitals": TimeSeries.empty(len(COHORT))}, "no vital signs"),
        (deterioration, {"stays": COHORT.stays.assign(icu_transfer=np.nan)}, "neither ward vitals"),
        (orders, {"codes": None}, "no diagnoses, no drugs"),
        (orders, {"codes": COHORT.codes.query("kind != 'test'")}, "no list of each stay's tests"),
    ],
)
def test_data_that_lacks_something_is_told_what(module, lacking, message):
    with pytest.raises(DrawlessError, match=message):
        module.require(replace(COHORT, **lacking), SETTINGS[module])


@pytest.mark.slow
def test_the_mortality_models_hold_their_ground_on_physionet_2012(real_data, tmp_path):
    cohort = load_cohort(real_data / "physionet2012", outcomes=True)
    _, tables = run(mortality, cohort, tmp_path, MortalitySettings(resamples=20, daily={"days": 0}))
    assert tables["leaderboard"]["auroc"]["refitted equation"] > 0.73
    assert tables["leaderboard"]["auroc"]["boosted trees"] > 0.85


@pytest.mark.parametrize("name", ["mimic3-demo", "mimic4-demo", "eicu-demo"])
def test_orders_runs_on_the_small_demos_and_shows_its_doubt(real_data, name, tmp_path):
    _, tables = run(orders, load_cohort(real_data / name, outcomes=True), tmp_path)
    low, estimate, high = tables["leaderboard"].loc[
        "network", [f"macro_auroc{e}" for e in ("_low", "", "_high")]
    ]
    assert low < estimate < high
    assert high - low > 0.05


def test_the_mortality_study_describes_no_small_group(tmp_path):
    cohort = synthetic_cohort(130)
    _, tables = run(mortality, cohort, tmp_path, MortalitySettings(resamples=20, daily={"days": 0}))
    counts = [tables["hosmer_lemeshow"]["stays"], tables["risk_levels"]["stays"]]
    counts += [tables["survivors"][f"{group}_measured"] for group in ("survivors", "non_survivors")]
    assert not pd.concat(counts).dropna().between(1, 10).any()
    levels = tables["risk_levels"]
    assert levels["stays"].isna().any() and levels.loc[levels["stays"].isna(), "died"].isna().all()
    left = len(split(cohort, "test")) - levels.groupby(["model", "levels"])["stays"].sum()
    assert not left.between(1, 10).any()
