"""A packed run, such as `pretrained`, on other people's data and labs."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import DataSettings, DrawlessError, folds, in_split, load_cohort
from drawless.envs import Replay, open_replay
from drawless.experiments import evaluate, load_results, run
from drawless.experiments.config import load_config
from drawless.experiments.pipeline.preparing import prepare_run
from drawless.experiments.pipeline.preparing_evaluation import prepare_evaluation
from drawless.experiments.pipeline.pretraining import build, pack
from drawless.experiments.pipeline.runner import started
from drawless.experiments.stored.folder import RunFolder
from drawless.experiments.stored.statement import saved_statement
from drawless.experiments.stored.unlearned import inherits_weights
from drawless.predictors import load_predictor
from drawless.predictors.on_other_labs import load_on_labs

pytestmark = pytest.mark.xdist_group("portable")
LIPASE = {"name": "Lipase", "unit": "U/L", "normal": [10, 140], "plausible": [1, 5000]}


@pytest.fixture(scope="module", autouse=True)
def no_report():
    """The report takes longer than all the rest, and has tests of its own."""
    with patch("drawless.experiments.pipeline.runner.write_comparison"):
        yield


def with_lab(table, lab, like, factor):
    """Add a lab whose results are a multiple of another's."""
    rows = table.loc[table["lab"] == like]
    return pd.concat([table, rows.assign(lab=lab, value=(factor * rows["value"]).round(1))])


def renamed(table, prefix):
    return table.assign(patient_id=prefix + table["patient_id"], stay_id=prefix + table["stay_id"])


@pytest.fixture(scope="module")
def home(export, tmp_path_factory):
    """Two sources. The south has Hct for Hgb and no Na, and a third of its patients are the north's too."""
    folder = tmp_path_factory.mktemp("portable")
    with_lab(export, "INR", "Cr", 1.1).to_csv(folder / "north.csv", index=False)
    twins = export.loc[pd.factorize(export["patient_id"])[0] % 3 == 0]
    south = pd.concat([renamed(twins, "twin-"), renamed(export.eval("value = 1.03 * value"), "south-")])
    with_lab(south, "Hct", "Hgb", 3).query("lab not in ('Hgb', 'Na')").to_csv(
        folder / "south.csv", index=False
    )
    strangers = renamed(export.eval("value = 0.97 * value"), "new-")
    strangers = with_lab(with_lab(strangers, "INR", "Cr", 1.1), "Lipase", "BUN", 3)
    strangers.query("lab != 'Mg'").to_csv(folder / "strangers.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def config(home):
    small = {"units": 8, "head_units": 8}
    return {
        "data": [home / "north.csv", home / "south.csv"],
        "workers": 1,
        "audit": False,
        "training": {"epochs": 1},
        "learn_labs": ["INR"],
        "fit_folds": ["forecaster"],
        "risk": {"wrong_calls": None, "new_criticals_hidden": 0.5},
        "predictors": {"forecaster": small, "lstm": small},
    }


@pytest.fixture(scope="module")
def packed(home, config):
    build(config, home / "whole")
    pack(home / "whole", home / "packed")
    return RunFolder(home / "packed")


def patients(cohort, chosen=slice(None)):
    return set(cohort.stays["patient_id"][chosen])


def copies_of(names):
    """The ids that the patients of the pooled cohort have in either source."""
    own = {name.partition("/")[2].removeprefix("twin-") for name in names}
    return own | {f"twin-{name}" for name in own}


def first_forecasts(replay):
    return replay.predict(replay.start(np.arange(len(replay.episodes)))).prediction.value


def test_a_packed_run_names_no_path_and_keeps_its_results(packed, home, contents):
    assert not any(content and str(home).encode() in content for content in contents(packed.path).values())
    assert not (packed.paths.report.exists() or packed.paths.tensorboard.exists())
    pd.testing.assert_frame_equal(
        *(load_results(each).tables["frontier"] for each in (packed.path, home / "whole"))
    )
    assert "of north and south. It holds for those sources only" in (
        saved_statement(packed, "forecaster", "threshold", 0).text
    )


def test_policies_are_tuned_anew_on_the_same_networks(packed, config, home, tmp_path):
    with patch("drawless.predictors.models.neural.train", side_effect=AssertionError):
        build(config, tmp_path / "again", {"target_reduction": 0.1}, networks=packed.path)
    before, after = (
        each.open_model("forecaster", "threshold") for each in (packed, RunFolder(tmp_path / "again"))
    )
    assert after.policy.setting < before.policy.setting
    assert "INR" in after.predictor.learned_labs
    with pytest.raises(DrawlessError, match="other data"):
        build(config | {"data": home / "north.csv"}, tmp_path / "other", networks=packed.path)


def test_an_evaluation_decides_the_datas_own_labs_and_checks_those_not_learned(packed, home, tmp_path):
    changes = {"workers": 1, "decisions": True, "data.add_labs": ["INR", LIPASE]}
    folder = RunFolder(evaluate(packed.path, home / "strangers.csv", tmp_path / "out", changes))
    labs = ("Na", "K", "Cl", "HCO3", "BUN", "Cr", "Ca", "PO4", "Hgb", "Plt", "WBC", "INR", "Lipase")
    assert (folder.catalogue.names, folder.provenance.stand_in) == (labs, None)
    assert (folder.unlearned_labs, folder.provenance.fitted_patients_left_out) == (("Lipase",), 0)

    never_omitted = {}
    for predictor in ("forecaster", "lstm"):
        guards = folder.open_model(predictor, "threshold").policy.guards
        never_omitted[predictor] = set(guards.always_check)
    assert never_omitted == {"forecaster": {"Lipase"}, "lstm": {"INR", "Lipase"}}
    omitted = pd.read_parquet(folder.paths.decisions).groupby("lab", observed=True)["omitted"].sum()
    assert omitted["Lipase"] == 0 < omitted.sum()


def test_a_predictor_of_fixed_labs_takes_an_absent_lab_as_never_ordered(packed, home):
    folder = packed.paths.predictor(0, "lstm")
    own = load_predictor(folder)
    stays = load_cohort(DataSettings(path=home / "strangers.csv", add_labs=["INR"])).episodes()
    # The same draws, with an empty column for each lab that the data lacks.
    on_own_labs = stays.with_labs(own.catalogue)
    shared = [lab for lab in stays.catalogue.names if lab != "INR"]
    expected = first_forecasts(Replay(on_own_labs, own))[
        :, [own.catalogue.names.index(lab) for lab in shared]
    ]
    np.testing.assert_allclose(
        first_forecasts(Replay(stays, load_on_labs(folder, stays.catalogue)))[:, :-1], expected
    )


@pytest.mark.parametrize(("source", "added"), [("north", []), ("north", ["INR"]), ("south", [])])
def test_only_the_test_patients_of_its_own_sources_are_judged(packed, home, tmp_path, source, added):
    changes = {"data.add_labs": added}
    prepared = prepare_evaluation(packed, home / f"{source}.csv", changes, split="all")
    with started(prepared, tmp_path / "out", resume=False) as folder:
        judged = patients(folder.episodes("all"))
    episodes = load_cohort(home / f"{source}.csv").episodes()
    assert judged == patients(episodes, in_split(episodes, "test"))
    whole = RunFolder(home / "whole")
    assert not judged & copies_of(patients(whole.episodes("train")) | patients(whole.episodes("stopping")))


def test_cross_fitting_sends_each_stay_to_a_model_that_was_trained_without_it(packed, home):
    train = RunFolder(home / "whole").episodes("train")
    trained_in = [copies_of(patients(train, folds(train, 2) == fold)) for fold in (0, 1)]
    replay = open_replay(packed.path, data=renamed(pd.read_csv(home / "south.csv"), "x"), cross_fitted=True)
    ids = replay.episodes.stays["patient_id"].str.removeprefix("x")
    expected_fold = np.select([ids.isin(each) for each in trained_in], [0, 1], 2)
    assert set(expected_fold) == {0, 1, 2}

    by_model = []
    for fold in (0, 1, None):
        model = load_predictor(packed.paths.predictor(0, "forecaster", fold), catalogue=replay.catalogue)
        by_model.append(first_forecasts(Replay(replay.episodes, model)))
    np.testing.assert_allclose(
        first_forecasts(replay), np.choose(expected_fold[:, None], by_model), rtol=1e-4
    )


def test_cross_fitting_needs_fold_models_only_for_patients_that_were_trained_on(packed, home):
    replay = open_replay(packed.path, "lstm", home / "strangers.csv", cross_fitted=True)
    assert len(replay.episodes) == len(open_replay(packed.path, "lstm", home / "strangers.csv").episodes)
    with pytest.raises(DrawlessError, match=r"`fit_folds: \[lstm\]`"):
        open_replay(packed.path, "lstm", home / "north.csv", cross_fitted=True)


def test_fine_tuning_takes_the_networks_size_and_learns_a_new_lab(packed, home, tiny, tmp_path):
    data = {"path": home / "strangers.csv", "add_labs": [LIPASE]}
    config = tiny | {"data": data, "start_from": packed.path, "predictors": ["forecaster"]}
    tuned = RunFolder(run(config, tmp_path / "tuned", {"training.epochs": 1}))
    assert (tuned.config.predictors["forecaster"].units, tuned.unlearned_labs) == (8, ())
    assert "Mg" not in tuned.catalogue.names
    assert "Lipase" in tuned.load_predictor(0, "forecaster").learned_labs
    with pytest.raises(DrawlessError, match=r"set predictors\.forecaster\.units to 8"):
        prepare_run(load_config(config, {"predictors.forecaster.units": 9}))


def test_fixed_predictors_are_judged_on_all_but_the_patients_that_they_were_fitted_on(packed, home, tmp_path):
    table = pd.concat([pd.read_csv(home / name) for name in ("strangers.csv", "north.csv")])
    config = {"data": table, "workers": 1, "start_from": packed.path, "fine_tune": False}
    config["predictors"] = {"forecaster": {}, "lstm": {}, "lstm-guarded": {"base": "lstm", "guarded": True}}
    with patch("drawless.predictors.models.neural.train", side_effect=AssertionError):
        fixed = RunFolder(run(config, tmp_path / "fixed", {"risk.wrong_calls": None}))
    whole, everybody = RunFolder(home / "whole"), patients(load_cohort(table).episodes())
    fitted = copies_of(patients(whole.episodes("train")) | patients(whole.episodes("stopping")))
    assert patients(fixed.episodes("all")) == everybody - fitted
    risk = load_results(fixed.path).tables["risk"]
    assert set(risk["calibration_patients"]) == {len(everybody - fitted)}
    with pytest.raises(DrawlessError, match="no patient left to judge"):
        prepare_evaluation(fixed, home / "strangers.csv", {}, None)
    # Its LSTM has other labs than it decides, so fine-tuning cannot start from those weights.
    later = load_config({"start_from": fixed.path})
    inherited = [name for name in later.predictors if inherits_weights(later, name, fixed.config)]
    assert inherited == ["forecaster"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"start_from": None}, "needs `start_from`"),
        ({"predictors": ["forecaster", "boosted-trees"]}, "has no predictor 'boosted-trees'"),
        ({"predictors.forecaster.policies": ["ppo"]}, "'ppo' is trained by playing"),
        ({"data.path": None, "data.synthetic_patients": 20}, "too few patients"),
        ({"fit_folds": ["forcaster"]}, "did you mean 'forecaster'"),
        ({"start_from": None, "fine_tune": True, "learn_labs": ["PTT"]}, "'PTT' has 0 training results"),
    ],
)
def test_what_cannot_be_run_is_refused_before_anything_is_written(packed, home, tmp_path, changes, words):
    config = {"data": home / "strangers.csv", "start_from": packed.path, "fine_tune": False}
    with pytest.raises(DrawlessError, match=words):
        run(config, tmp_path / "out", changes)
    assert not (tmp_path / "out").exists()
