"""A run that Drawless stored in format 1 keeps its labs, limits, rewards and figures.

The run is on synthetic data, without its report, figures, curves and larger tables. The numbers here are
those that format 1's release gave.
"""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import CATALOGUE, DrawlessError
from drawless.envs import open_replay
from drawless.experiments import Advisor, evaluate, leaderboard, load_results, run
from drawless.experiments.config import load_config
from drawless.experiments.pipeline.preparing_evaluation import prepare_evaluation
from drawless.experiments.report.terminal import summarise
from drawless.experiments.stored.fitted_patients import fitted_patients
from drawless.experiments.stored.folder import RunFolder

STORED = Path(__file__).parents[2] / "stored" / "format-1"


def test_it_opens_with_the_limits_rewards_and_guards_of_its_day():
    folder, config = RunFolder(STORED), load_results(STORED).config
    assert [entry.reward.action_limit for entry in (config, *config.predictors.values())] == [0, 0, 0]
    assert not (config.guards.beyond_action or config.guards.moving)
    assert folder.catalogue["Na"].sharp_rise is None
    assert folder.episodes("test").catalogue == folder.load_predictor(0, "lstm").catalogue == folder.catalogue
    assert folder.unlearned_labs == ()
    assert "33 test patients" in summarise(STORED)


def test_its_evaluation_gives_its_own_figures(tmp_path):
    stored, again = leaderboard(STORED), leaderboard(evaluate(STORED, None, tmp_path, {"workers": 1}))
    columns = ["predictor", "policy", "tuned_for", "reduction", "accuracy", "changes_hidden", "mean_return"]
    pd.testing.assert_frame_equal(again[columns], stored[columns], rtol=1e-4)


def test_its_patients_are_recognised_from_its_source():
    known = fitted_patients(RunFolder(STORED))
    assert known.complete
    assert len(known.fitted) > len(known.tuned) > 0


def test_it_advises_with_its_own_forecasts():
    advisor = Advisor(STORED, "reduction")
    stay = advisor.stay(sex="F", age=71)
    stay.add("2024-02-01 06:00", {"Na": 139, "K": 4.1, "Cr": 0.9})
    stay.add("2024-02-01 18:00", {"Na": 140, "K": 4.2, "Cr": 0.9})
    labs = advisor.advise(stay, at="2024-02-02 06:00").labs
    assert [labs[name].action for name in ("Na", "K", "Cr")] == ["omit", "check", "check"]
    assert (labs["Na"].predicted_value, labs["K"].p_abnormal) == pytest.approx((139.5983, 0.102014), 1e-4)


@pytest.mark.parametrize(("predictor", "expected"), [("forecaster", -482.0124), ("lstm", -1865.8072)])
def test_its_environment_keeps_its_spaces_and_rewards(predictor, expected):
    env = gymnasium.make("drawless.envs:LabReduction-v0", run=STORED, predictor=predictor)
    assert (env.observation_space.shape, env.action_space.shape) == ((160,), (12,))
    total = 0
    for stay in range(20):
        env.reset(options={"stay": stay})
        ended = False
        while not ended:
            _, reward, ended, *_ = env.step(np.zeros(12, np.int8))
            total += reward
    assert total == pytest.approx(expected, 1e-4)


def test_its_config_starts_a_new_run_with_todays_defaults():
    config = load_config(STORED / "config.yaml")
    assert config.predictors["forecaster"].reward.action_limit == 5
    assert config.guards.moving
    assert config.data.catalogue() == CATALOGUE


def test_ranges_that_a_new_run_refuses_still_open(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("ranges: {}", "ranges: {Hgb: {normal: [135, 175]}}"))
    assert len(RunFolder(folder).episodes("test")) == len(open_replay(folder, split="test").episodes) > 0
    assert prepare_evaluation(RunFolder(folder), None, {}, None).config.provenance.split == "test"
    with pytest.raises(DrawlessError, match=r"data\.ranges\.Hgb"):
        run(config, tmp_path / "again")


def test_it_is_not_resumed_under_todays_rules():
    with pytest.raises(DrawlessError, match="an earlier Drawless started it"):
        run(STORED / "config.yaml", STORED, resume=True)


def test_its_unlearned_labs_follow_from_its_table_and_its_start(tmp_path):
    def stored(name, start_from, scarce):
        """The stored run's config and table of labs, as if it had been fitted on a hospital's table."""
        (tmp_path / name / "results").mkdir(parents=True)
        config = (STORED / "config.yaml").read_text().replace(": synthetic", ": table")
        config = config.replace("start_from: null", f"start_from: {start_from}")
        (tmp_path / name / "config.yaml").write_text(config)
        labs = pd.read_csv(STORED / "results" / "labs.csv")
        labs.loc[labs["lab"].isin(scarce) & (labs["split"] == "train"), "results"] = 3
        labs.to_csv(tmp_path / name / "results" / "labs.csv")
        return RunFolder(tmp_path / name).unlearned_labs

    assert stored("first", STORED, ["Na", "Mg"]) == ("Na", "Mg")
    assert stored("second", tmp_path / "first", ["Na", "K"]) == ("Na",)
    assert stored("orphan", tmp_path / "gone", ["K"]) == ("K",)
    assert stored("circle", tmp_path / "circle", ["K"]) == ("K",)
