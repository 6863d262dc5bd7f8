"""No patient whom a model was fitted or tuned on ever judges it."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import CATALOGUE, DataSettings, DrawlessError, in_split, load_cohort
from drawless.cohorts.digests import recognise, stay_digests
from drawless.experiments import evaluate, run
from drawless.experiments.config import load_config
from drawless.experiments.pipeline.preparing import prepare_run
from drawless.experiments.pipeline.preparing_evaluation import prepare_evaluation
from drawless.experiments.pipeline.runner import started
from drawless.experiments.stored.folder import RunFolder

pytestmark = pytest.mark.xdist_group("hospital")


def ids(folder, *parts):
    return {name for part in parts for name in folder.episodes(part).stays["patient_id"]}


@pytest.fixture(scope="module")
def source(hospital_run):
    return RunFolder(hospital_run)


@pytest.fixture
def judged(source, tmp_path):
    """`judged(table)` is an evaluation's provenance, and the ids of its patients. Nothing is played."""

    def prepare(table, split=None, run=source):
        table.to_csv(tmp_path / "copy.csv", index=False)
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        prepared = prepare_evaluation(run, tmp_path / "copy.csv", {"audit": False}, split)
        with started(prepared, tmp_path / "out", resume=False) as folder:
            return folder.provenance, ids(folder, folder.provenance.split)

    return prepare


def test_a_renamed_copy_one_row_shorter_is_judged_on_the_test_patients(source, export, tmp_path):
    export.iloc[:-1].to_csv(tmp_path / "copy.csv", index=False)
    changes = {"workers": 1, "decisions": True}
    folder = evaluate(source.path, tmp_path / "copy.csv", tmp_path / "out", changes)
    assert set(pd.read_parquet(folder / "decisions.parquet")["patient_id"]) == ids(source, "test")
    left_out = RunFolder(folder).provenance.fitted_patients_left_out
    assert left_out == len(ids(source, "train", "stopping", "calibration"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table,
        lambda table: table.assign(time=table["time"] + 5.5),
        lambda table: table.query("lab != 'Mg'"),
        lambda table: table.sample(frac=0.99, random_state=0),
    ],
    ids=["unchanged", "shifted clock", "a lab less", "rows lost"],
)
def test_other_ids_hide_no_fitted_patient(edit, source, export, judged):
    _, patients = judged(edit(export).assign(patient_id="other-" + export["patient_id"]).dropna(subset="lab"))
    patients = {name.removeprefix("other-") for name in patients}
    assert not patients & ids(source, "train", "stopping", "calibration")
    assert len(patients & ids(source, "test")) >= len(ids(source, "test")) - 1


def test_new_patients_are_judged_even_under_the_ids_of_fitted_ones(source, export, judged):
    strangers = export.eval("value = 1.02 * value")
    provenance, everyone = judged(strangers)
    assert (provenance.split, provenance.fitted_patients_left_out) == ("all", 0)
    assert everyone == ids(source, "train", "stopping", "calibration", "test")

    renamed = export.assign(patient_id="old-" + export["patient_id"], stay_id="old-" + export["stay_id"])
    _, mixed = judged(pd.concat([strangers, renamed]))
    assert mixed == everyone | {f"old-{name}" for name in ids(source, "test")}


def test_all_patients_of_the_own_source_are_judged_on_request_and_counted(source, export, judged):
    provenance, patients = judged(export, split="all")
    fitted = ids(source, "train", "stopping", "calibration")
    assert patients == fitted | ids(source, "test")
    assert (provenance.fitted_patients_judged, provenance.fitted_patients_left_out) == (len(fitted), 0)


def test_data_of_fitted_patients_alone_is_refused(source, export, judged):
    with pytest.raises(DrawlessError, match="no patient left to judge"):
        judged(export.loc[export["patient_id"].isin(ids(source, "train"))])


def test_without_its_digests_a_run_falls_back_on_its_source_and_then_on_ids(source, export, judged, tmp_path):
    bare = shutil.copytree(source.path, tmp_path / "bare", ignore=shutil.ignore_patterns("fitted_patients.*"))
    provenance, patients = judged(export.assign(patient_id="x" + export["patient_id"]), run=RunFolder(bare))
    assert patients == {f"x{name}" for name in ids(source, "test")}
    assert not provenance.fitted_patients_unknown

    config = bare / "config.yaml"
    config.write_text(config.read_text().replace("labs.csv", "gone.csv"))
    provenance, patients = judged(export.iloc[:-1], run=RunFolder(bare))
    assert patients == ids(source, "test")
    assert provenance.fitted_patients_unknown


def test_fine_tuning_neither_tests_nor_certifies_on_earlier_patients(source, export, tiny, judged, tmp_path):
    export.assign(patient_id="x" + export["patient_id"]).to_csv(tmp_path / "labs.csv", index=False)
    config = tiny | {"predictors": ["forecaster"], "training": {"epochs": 1}, "start_from": source.path}
    tuned = RunFolder(run(config | {"data": tmp_path / "labs.csv"}, tmp_path / "tuned"))
    earlier = {f"x{name}" for name in ids(source, "train", "stopping")}
    assert not ids(tuned, "test", "calibration") & earlier

    episodes = load_cohort(tmp_path / "labs.csv").episodes()
    by_id = set(episodes.stays["patient_id"][in_split(episodes, "test") | in_split(episodes, "calibration")])
    assert tuned.provenance.fitted_patients_left_out == len(by_id & earlier) > 0
    # Its own evaluations leave out the patients of both runs.
    _, patients = judged(export, run=tuned)
    assert not {f"x{name}" for name in patients} & (earlier | ids(tuned, "train", "stopping", "calibration"))

    again = prepare_run(load_config(config | {"data": source.config.data.path}))
    assert again.config.provenance.fitted_patients_left_out == 0


def test_strangers_are_never_recognised_and_nearly_every_episode_is():
    episodes = load_cohort(DataSettings(synthetic_patients=1000)).episodes()
    known = in_split(episodes, "train")
    matched = recognise(episodes, stay_digests(episodes.select(known))).matched
    assert not matched[~known].any()
    assert matched[known].mean() > 0.99


def test_a_table_that_is_filled_forward_matches_nobody_by_chance(by_hand):
    steady = by_hand(("Na", "K"), [(hour, 140, 4.0) for hour in range(0, 240, 6)])
    assert not len(stay_digests(steady))


def test_stored_digests_stay_valid(by_hand):
    stay = by_hand(("Plt", "WBC"), [(0, 250, 7.1), (6, 231, 8.4), (12, 198, 9.9)])
    assert stay_digests(stay).tolist() == [1089818727332]
    reordered = stay.with_labs(CATALOGUE.select(["WBC", "Plt"]))
    later = replace(reordered, draws=replace(reordered.draws, hours=np.array([0.0, 24, 48])))
    assert stay_digests(later).tolist() == [1089818727332]


def test_two_real_hospitals_share_next_to_no_stay(real_data):
    emory, eicu = (load_cohort(real_data / name) for name in ("physionet2019-b", "eicu-hourly"))
    assert recognise(eicu.with_labs(emory.catalogue), stay_digests(emory)).matched.mean() < 0.002
