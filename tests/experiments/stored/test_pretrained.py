"""The name `pretrained`, and the run that comes with the package."""

import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

from drawless.cohorts import DrawlessError, in_split, load_cohort
from drawless.common.paths import PRETRAINED_FOLDER
from drawless.envs import open_replay
from drawless.experiments import evaluate, leaderboard, run
from drawless.experiments.config import load_config
from drawless.experiments.pipeline.preparing_evaluation import prepare_evaluation
from drawless.experiments.pipeline.pretraining import MAX_BYTES
from drawless.experiments.pipeline.runner import started
from drawless.experiments.stored.folder import RunFolder


def test_it_is_small_and_was_built_from_todays_config(contents):
    assert sum(len(content) for content in contents(PRETRAINED_FOLDER).values() if content) < MAX_BYTES
    stored, config = RunFolder("pretrained"), load_config("pretraining")
    assert (stored.config.data.path, stored.fitted_on) == (None, config.data.names)
    assert (stored.config.policies, stored.config.risk) == (config.policies, config.risk)
    assert set(config.learn_labs) <= set(stored.load_predictor(0, "forecaster").learned_labs)


def test_an_evaluation_names_it_and_leaves_it_unchanged(export, tmp_path, contents):
    before = contents(PRETRAINED_FOLDER)
    with patch("drawless.experiments.pipeline.runner.write_comparison"):
        folder = evaluate("pretrained", export, tmp_path / "out", {"workers": 1})
    assert contents(PRETRAINED_FOLDER) == before
    assert RunFolder(folder).provenance.evaluates == "pretrained"
    assert set(leaderboard(folder)["policy"]) == set(leaderboard("pretrained")["policy"])
    assert load_config({"start_from": PRETRAINED_FOLDER}).start_from == "pretrained"


def test_it_has_no_data_of_its_own(refusal, tmp_path):
    assert "give yours with --data" in refusal("evaluate", "pretrained", "--out", tmp_path / "out")
    replay = open_replay("pretrained", split="test")
    assert replay.episodes.synthetic
    assert replay.catalogue == load_cohort().catalogue


@pytest.mark.parametrize("out", ["pretrained", PRETRAINED_FOLDER, PRETRAINED_FOLDER / "new"])
def test_no_run_is_written_into_it(tiny, out):
    with pytest.raises(DrawlessError, match="never written to"):
        run(tiny, out, resume=True)


def test_a_users_run_of_the_same_name_is_never_taken_for_it(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "stored" / "format-1", tmp_path / "pretrained")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DrawlessError, match="also a run folder here"):
        RunFolder("pretrained")
    assert (
        RunFolder("./pretrained").name
        == RunFolder(tmp_path / "pretrained").name
        == str(tmp_path / "pretrained")
    )


@pytest.mark.parametrize("name", ["physionet2012", "mimic3-demo"])
def test_on_its_own_sources_only_test_patients_are_judged(real_data, name, tmp_path):
    changes = {"data.add_labs": ["Glucose"]}
    prepared = prepare_evaluation(RunFolder("pretrained"), real_data / name, changes, "all")
    with started(prepared, tmp_path / "out", resume=False) as folder:
        assert in_split(folder.episodes("all"), "test").all()
