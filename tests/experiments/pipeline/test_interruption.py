"""Whatever stops a run, or a worker of it, the result is whole or plainly unfinished."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import dask
import pandas as pd
import psutil
import pytest
import yaml
from distributed import LocalCluster
from filelock import FileLock

from drawless.cohorts import DrawlessError
from drawless.experiments import leaderboard, load_results, run
from drawless.experiments.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("interruption")]


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    return tmp_path_factory.mktemp("mishap") / "trap"


@pytest.fixture(scope="module")
def config(trap, plug_ins):
    """Its last policy is the one that the trap stops."""
    lstm = {"policies": ["threshold", "mishaps:Mishap"], "training": {"epochs": 2}}
    raw = {"data": {"synthetic_patients": 60}, "seeds": 2, "workers": 1, "audit": False}
    raw |= {"predictors": {"lstm": lstm}, "policies": {"mishaps:Mishap": {"trap": str(trap)}}}
    (path := trap.with_name("config.yaml")).write_text(yaml.safe_dump(raw))
    return path


@pytest.fixture(scope="module")
def undisturbed(config):
    return (run(config, config.with_name("run")) / "leaderboard.csv").read_text()


def require_unfinished(folder):
    assert not (folder / "leaderboard.csv").exists()
    with pytest.raises(DrawlessError, match=r"not a finished run|not a run folder"):
        load_results(folder)


def test_after_a_kill_resume_keeps_the_finished_jobs(config, trap, undisturbed, tmp_path, refusal):
    trap.write_text("SIGKILL")
    program = "from drawless.experiments.cli import main; main()"
    killed = subprocess.run(
        [sys.executable, "-c", program, "run", config, "--out", tmp_path], capture_output=True
    )
    assert killed.returncode == -signal.SIGKILL
    require_unfinished(tmp_path)
    assert "add --resume" in refusal("run", config, "--out", tmp_path)

    fitted = {path: path.stat().st_mtime_ns for path in tmp_path.glob("models/**/*.safetensors")}
    assert len(fitted) == 2
    assert main(["run", str(config), "--out", str(tmp_path), "--resume"]) == 0
    assert {path: path.stat().st_mtime_ns for path in fitted} == fitted
    assert (tmp_path / "leaderboard.csv").read_text() == undisturbed
    assert not (tmp_path / "work").exists()


def test_a_kill_leaves_no_worker_even_of_those_that_are_still_starting(config, tmp_path):
    program = "from drawless.experiments.cli import main; main()"
    command = [sys.executable, "-c", program, "run", config, "--out", tmp_path, "--set", "workers=2"]
    parent, children = psutil.Popen(command, stderr=subprocess.PIPE), []
    while parent.poll() is None and sum("LokyProcess" in str(child.cmdline()) for child in children) < 2:
        time.sleep(0.1)
        children = parent.children()
    parent.kill()
    try:
        # The pipe closes only when every process that inherited it has ended.
        parent.communicate(timeout=120)
    except subprocess.TimeoutExpired:
        for child in children:
            child.kill()
        raise
    assert parent.returncode == -signal.SIGKILL


def test_ctrl_c_says_how_to_go_on(config, trap, undisturbed, tmp_path, capsys):
    trap.write_text("SIGINT")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main(["run", str(config), "--out", str(tmp_path)]) == 130
    finally:
        signal.signal(signal.SIGINT, before)
    said = capsys.readouterr().err
    assert f"Writing to {tmp_path}" in said
    assert "--resume" in said.splitlines()[-1]
    require_unfinished(tmp_path)


def test_local_workers_report_a_death_and_resume_to_the_same_leaderboard(config, trap, undisturbed, tmp_path):
    trap.write_text("SIGKILL")
    with pytest.raises(DrawlessError, match="a worker died"):
        run(config, tmp_path, {"workers": 2})
    require_unfinished(tmp_path)
    assert (run(config, tmp_path, resume=True) / "leaderboard.csv").read_text() == undisturbed


def test_a_cluster_gives_the_local_leaderboard_also_when_a_worker_is_lost(
    config, trap, undisturbed, tmp_path
):
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **local
    ) as cluster:
        whole = run(config, tmp_path / "whole", {"cluster": cluster.scheduler_address})
        trap.write_text("SIGKILL")
        lost = run(config, tmp_path / "lost", {"cluster": cluster.scheduler_address})
    assert not trap.exists()
    assert (whole / "leaderboard.csv").read_text() == (lost / "leaderboard.csv").read_text() == undisturbed


def test_a_scheduler_that_is_not_there_is_named(tiny, tmp_path):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(DrawlessError, match="no Dask scheduler answers"):
            run(tiny, tmp_path, {"cluster": f"tcp://127.0.0.1:{silent.getsockname()[1]}"})


def test_a_disk_that_fills_at_any_stage_loses_nothing(tiny, tmp_path, monkeypatch):
    expected, sync = leaderboard(run(tiny, tmp_path / "whole")), os.fsync
    refused = set()

    def fills_once_a_kind(descriptor):
        """The disk is full at the first file of each of these names."""
        status = os.fstat(descriptor)
        name = next(path.name for path in folder.rglob("*") if os.path.samestat(path.stat(), status))
        if name in stages and name not in refused:
            refused.add(name)
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    folder = tmp_path / "run"
    stages = (
        "config.yaml",
        "weights.safetensors",
        "risk.json",
        "resamples.npz",
        "report.html",
        "leaderboard.csv",
    )
    monkeypatch.setattr(os, "fsync", fills_once_a_kind)
    for _ in stages:
        with pytest.raises(DrawlessError, match=r"^No space left.*: free some space.*--resume"):
            run(tiny, folder, resume=True)
        require_unfinished(folder)
    assert leaderboard(run(tiny, folder, resume=True)).equals(expected)


def test_a_full_disk_in_a_worker_gets_one_line(config, trap, tmp_path, capfd):
    trap.write_text("ENOSPC")
    assert main(["run", str(config), "--out", str(tmp_path), "--set", "workers=2"]) == 1
    said = capfd.readouterr().err
    assert "Traceback" not in said
    assert said.endswith(f"free some space, then repeat the command with --resume --out {tmp_path}\n")


def test_a_loss_that_turns_nan_names_its_job(tiny, tmp_path):
    with pytest.raises(DrawlessError, match=r"seed-0/lstm: the loss became (nan|inf).*lower learning_rate"):
        run(tiny | {"predictors": ["lstm"], "training": {"learning_rate": 1e30}}, tmp_path)
    require_unfinished(tmp_path)


def test_resume_refuses_a_changed_config_or_changed_data(export, tiny, tmp_path, contents):
    export.to_csv(tmp_path / "labs.csv", index=False)
    tiny |= {"data": tmp_path / "labs.csv"}
    folder = run(tiny, tmp_path / "run")
    (folder / "leaderboard.csv").unlink()
    before = contents(folder)
    with pytest.raises(DrawlessError, match=r"reward\.critical has changed"):
        run(tiny, folder, {"reward.critical": 26}, resume=True)
    export.iloc[:-1].to_csv(tmp_path / "labs.csv", index=False)
    with pytest.raises(DrawlessError, match="the data has changed"):
        run(tiny, folder, resume=True)
    assert contents(folder) == before


@pytest.mark.parametrize("changed", ["died", "heart rate", "Lactate"])
def test_resume_refuses_changed_outcomes(changed, export, tiny, tmp_path, monkeypatch):
    def start(**changes):
        given = {"died": 0, "heart rate": 80, "Lactate": 1} | changes
        first = export.head(1)
        extra = [first.assign(lab=name, value=given[name]) for name in ("heart rate", "Lactate")]
        pd.concat([export, *extra]).assign(died=given["died"]).to_csv(tmp_path / "labs.csv", index=False)
        run(tiny | {"data": tmp_path / "labs.csv", "audit": True}, tmp_path / "run", resume=True)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("drawless.experiments.pipeline.runner.run_jobs", interrupt)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            start()
    with pytest.raises(DrawlessError, match=r"the data has changed .* in its outcomes"):
        start(**{changed: {"died": 1, "heart rate": 90, "Lactate": 4}[changed]})


def test_resuming_a_finished_run_changes_nothing(config, undisturbed, tmp_path, contents):
    folder = shutil.copytree(config.with_name("run"), tmp_path / "moved")
    before = contents(folder)
    assert contents(run(config, folder, {"workers": 2}, resume=True)) == before


def test_two_runs_never_share_a_folder(tiny, tmp_path):
    (tmp_path / "work").mkdir()
    with FileLock(tmp_path / "work" / "lock"), pytest.raises(DrawlessError, match="in use by another run"):
        run(tiny, tmp_path, resume=True)
