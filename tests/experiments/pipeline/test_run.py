import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from drawless.cohorts import DrawlessError, in_split, load_cohort
from drawless.experiments import leaderboard, load_results, open_policy, run, score
from drawless.experiments.config import run_config
from drawless.experiments.pipeline.scheduling import default_workers

pytestmark = pytest.mark.xdist_group("hospital")


def models(folder):
    """All that was fitted or tuned. The histories are left out, since they hold timings."""
    paths = (path for path in (folder / "models").rglob("*.*") if path.name != "history.csv")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_a_runs_own_config_on_shuffled_rows_gives_the_same_leaderboard(hospital_run, export, tmp_path):
    export.sample(frac=1, random_state=0).to_csv(tmp_path / "labs.csv", index=False)
    again = run(hospital_run / "config.yaml", tmp_path / "run", {"data.path": tmp_path / "labs.csv"})
    for name in ("leaderboard.csv", "frontier.csv"):
        assert (again / name).read_text() == (hospital_run / name).read_text()


def test_test_patients_choose_nothing(hospital_run, hospital_config, export, tmp_path):
    cohort = load_cohort(run_config(hospital_run).data)
    held_out = export["patient_id"].isin(cohort.stays["patient_id"][in_split(cohort, "test")])
    export.assign(value=export["value"] * (1 + 0.07 * held_out)).to_csv(tmp_path / "labs.csv", index=False)
    other = run(hospital_config, tmp_path / "run", {"data.path": tmp_path / "labs.csv"})
    assert models(other) == models(hospital_run)
    assert leaderboard(other)["setting"].equals(leaderboard(hospital_run)["setting"])
    assert not leaderboard(other)["reduction"].equals(leaderboard(hospital_run)["reduction"])


def test_a_seed_gives_the_same_alone_as_among_others(tiny, tmp_path):
    tiny |= {"predictors": {"lstm": {"policies": ["random"], "training": {"epochs": 1}}}}
    both = leaderboard(run(tiny, tmp_path / "both", {"seeds": 2}))
    first, second = (both.query(f"seed == {seed}").reset_index(drop=True) for seed in (0, 1))
    pd.testing.assert_frame_equal(leaderboard(run(tiny, tmp_path / "one", {"seed": 1})), second)
    assert first["value_error"][0] != second["value_error"][0]
    standings = load_results(tmp_path / "both").tables["standings"]
    assert standings["reduction"][0] == pytest.approx((first["reduction"][0] + second["reduction"][0]) / 2)


def test_a_run_folder_holds_no_ids_no_patient_rows_and_no_pickles(hospital_run):
    files = [path for path in hospital_run.rglob("*") if path.is_file()]
    kinds = {"events" if path.name.startswith("events.") else path.suffix for path in files}
    assert kinds <= {
        ".csv",
        ".yaml",
        ".json",
        ".html",
        ".txt",
        ".safetensors",
        "events",
        ".svg",
        ".png",
        ".pdf",
    }
    assert not [path for path in files if b"secret-" in path.read_bytes()]
    columns = {column for path in files if path.suffix == ".csv" for column in pd.read_csv(path)}
    assert not columns & {"patient_id", "stay_id", "stay", "row", "hours"}


def test_a_saved_contest_scores_as_on_the_leaderboard_and_unpickles_nothing(hospital_run, monkeypatch):
    for module, name in ((pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")):
        monkeypatch.setattr(module, name, None)
    for line in leaderboard(hospital_run).query("tuned_for != 'risk'").to_dict("records"):
        policy = open_policy(hospital_run, line["predictor"], line["policy"], line["tuned_for"])
        scored = score(policy, run=hospital_run, predictor=line["predictor"]).drop("mean_cost")
        assert scored.to_dict() == pytest.approx(
            {name: line[name] for name in scored.index}, 1e-3, nan_ok=True
        )


def test_a_policy_that_is_not_there_or_does_not_fit_is_named(hospital_run):
    with pytest.raises(DrawlessError, match="did you mean 'threshold'"):
        open_policy(hospital_run, policy="treshold")
    with pytest.raises(DrawlessError, match="did you mean 'return'"):
        open_policy(hospital_run, tuned_for="returns")
    with pytest.raises(DrawlessError, match="other labs or actions"):
        score(open_policy(hospital_run), run=hospital_run, actions="panels")


def test_decisions_hold_the_sources_own_ids_hours_and_values(export, tiny, tmp_path):
    export.to_csv(tmp_path / "labs.csv", index=False)
    folder = run(tiny, tmp_path / "run", {"data.path": tmp_path / "labs.csv", "decisions": True})
    decisions = pd.read_parquet(folder / "decisions.parquet").round({"hours": 3})
    source = export.assign(
        hours=(export["time"] - export.groupby("stay_id")["time"].transform("min")).round(3)
    )
    matched = decisions.merge(source, on=["patient_id", "stay_id", "hours", "lab"])
    assert len(matched) == len(decisions) == leaderboard(folder)["results"][0]
    np.testing.assert_allclose(matched["value_x"], matched["value_y"])


def test_patient_rows_are_never_readable_by_others(tiny, tmp_path, monkeypatch):
    modes, sync = [], os.fsync

    def look(descriptor):
        modes.extend(path.stat().st_mode & 0o777 for path in tmp_path.rglob("decisions.parquet"))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", look)
    before = os.umask(0)
    try:
        folder = run(tiny | {"decisions": True}, tmp_path)
    finally:
        os.umask(before)
    assert set(modes) == {0o600}
    assert (folder / "decisions.parquet").stat().st_mode & 0o777 == 0o600
    assert (folder / "leaderboard.csv").stat().st_mode & 0o777 == 0o666


def test_the_reduction_setting_meets_its_target_on_validation_patients(small_run):
    for predictor, policy in (("lstm", "threshold"), ("lstm", "random"), ("forecaster", "threshold")):
        source = {"run": small_run, "predictor": predictor, "split": "validation"}
        scored = score(open_policy(small_run, predictor, policy), **source)
        assert scored["reduction"] == pytest.approx(0.2, abs=0.01)


def test_tensorboard_shows_losses_learning_and_frontiers(hospital_run):
    def tags(job):
        events = EventAccumulator(str(hospital_run / "tensorboard" / "seed-0" / job)).Reload()
        return set(events.Tags()["scalars"])

    assert tags("forecaster") >= {"train/loss", "held_out/loss"}
    assert tags("forecaster/ppo") >= {"held_out/return", "held_out/reduction", "time/steps_per_second"}
    assert tags("forecaster/threshold/test") >= {"by_reduction_per_mille/accuracy"}


def test_a_sweep_shares_the_weights_and_changes_the_reward(tiny, tmp_path):
    swept = {"forecaster": {"training": {"epochs": 2}, "sweep": {"wrong_call": [0.5, 50]}}}
    folder = run(tiny | {"predictors": swept}, tmp_path / "run")
    tables, names = load_results(folder).tables, ["forecaster-wrong_call-0.5", "forecaster-wrong_call-50"]
    saved = [folder / "models" / "seed-0" / name for name in ("forecaster", *names)]
    assert len({(each / "weights.safetensors").read_bytes() for each in saved}) == 1
    assert [json.loads((each / "rules.json").read_text())["reward"]["wrong_call"] for each in saved] == [
        5,
        0.5,
        50,
    ]

    best = tables["leaderboard"].query("tuned_for == 'return'").set_index("predictor")["reduction"]
    assert best[names[0]] > best["forecaster"] > best[names[1]]
    assert {"wrong_calls", "mean_return"} & set(tables["differences"]["metric"]) == {"wrong_calls"}


def test_under_panel_actions_no_panel_is_split(tiny, tmp_path):
    field = {"last-value": {"policies": ["threshold", "random", "one-step"]}}
    folder = run(tiny | {"actions": "panels", "decisions": True, "predictors": field}, tmp_path / "run")
    decisions, catalogue = pd.read_parquet(folder / "decisions.parquet"), run_config(folder).data.catalogue()
    panel = decisions["lab"].map(lambda lab: catalogue[lab].panel)
    assert set(decisions.groupby(["policy", "stay_id", "hours", panel])["omitted"].mean()) == {0, 1}


def test_fine_tuning_starts_from_the_earlier_weights(hospital_run, export, tiny, tmp_path):
    export.query("lab != 'Mg'").to_csv(tmp_path / "labs.csv", index=False)

    def first_loss(name, **more):
        config = tiny | {"predictors": ["forecaster"], "training": {"epochs": 1}} | more
        results = load_results(run(config, tmp_path / name, {"data.path": tmp_path / "labs.csv"}))
        return results.tables["history"].query("tag == 'held_out/loss'")["value"].iloc[0], results.config

    (fresh, _), (tuned, config) = first_loss("fresh"), first_loss("tuned", start_from=hospital_run)
    assert tuned < fresh - 0.2
    assert "Mg" in config.provenance.labs
    assert config.provenance.unlearned_labs == ()


@pytest.mark.parametrize(
    ("predictors", "cause"),
    [
        ({"lstm": {}}, "none of this config's predictors"),
        ({"forecaster": {"units": 3}}, "set predictors.forecaster.units to"),
    ],
)
def test_fine_tuning_needs_the_same_network(predictors, cause, hospital_run, tiny, tmp_path):
    with pytest.raises(DrawlessError, match=cause):
        run(tiny | {"predictors": predictors, "start_from": hospital_run}, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_short_run_on_real_stays_beats_chance(real_data, tiny, tmp_path):
    field = {
        "forecaster": {"policies": ["threshold", "random"], "training": {"epochs": 10, "batch_size": 16}}
    }
    board = leaderboard(
        run(tiny | {"data": real_data / "mimic3-demo", "predictors": field}, tmp_path / "run")
    )
    assert set(board["data"]) == {load_cohort(real_data / "mimic3-demo").format}
    ours, chance = board.query("tuned_for == 'reduction'").to_dict("records")
    assert ours["reduction"] == pytest.approx(0.2, abs=0.08)
    assert 1 - ours["accuracy"] < (1 - chance["accuracy"]) / 2


@pytest.mark.parametrize(
    ("cores", "results", "workers"),
    [(2, 500_000, 2), (64, 500_000, 8), (64, 15_000_000, 4), (64, 46_000_000, 1), (2, 400_000_000, 1)],
)
def test_a_large_cohort_gets_fewer_workers(cores, results, workers):
    assert default_workers(cores, results) == workers
