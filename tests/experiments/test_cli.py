import shutil
import subprocess
import sys
import tarfile
from itertools import islice

import pytest
import yaml

from drawless.cohorts import DrawlessError
from drawless.envs import open_replay
from drawless.experiments import leaderboard, load_results
from drawless.experiments.cli import main


def test_help_answers_without_the_heavy_libraries():
    program = "from drawless.experiments.cli import main; main(['run', '--help'])"
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", program], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "quick" in shown.stdout
    assert "argparse" in imported
    assert not imported & {"torch", "pandas", "numpy"}


def test_a_run_gets_a_new_folder_and_prints_its_leaderboard(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(tiny))
    assert main(["run", "mine.yaml", "--seeds", "2", "--set", "target_reduction=0.125", "--decisions"]) == 0
    (folder,) = tmp_path.glob("runs/mine-*")
    board, shown = leaderboard(folder).query("tuned_for == 'reduction'"), capsys.readouterr().out
    assert board["seed"].tolist() == [0, 1]
    assert shown.startswith("SYNTHETIC DATA")
    assert f"{board['reduction'].mean():.1%}" in shown
    assert "to omit 12.5%" in shown
    assert (folder / "decisions.parquet").is_file()
    assert {name for table in load_results(folder).tables.values() for name in table["data"]} == {"synthetic"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("qiuck", "did you mean 'quick'"),
        ("mine.yaml", "mine.yaml: no such file"),
        ("quick --data nowhere", "nowhere: no such file"),
        ("quick --data empty.csv", "empty"),
        ("quick --data notes.doc", "notes.doc"),
        ("quick --set data.synthetic_patients=20", "too few patients"),
        ("quick --set device=abacus", "device 'abacus'"),
        ("quick --seeds 0", "seeds"),
        ("quick --seeds two", "invalid int value"),
        ("quick --resume", "--resume needs --out"),
        ("quick --out notes.doc", "never overwritten"),
        ("quick --out notes.doc/run", "Not a directory"),
        ("", "required: CONFIG"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(
    arguments, cause, tmp_path, monkeypatch, refusal, contents
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "notes.doc").write_text("Dear colleague")
    before = contents(tmp_path)
    assert cause in refusal("run", *arguments.split())
    assert contents(tmp_path) == before


def test_a_finished_run_is_never_overwritten(small_run, refusal, contents):
    before = contents(small_run)
    assert "never overwritten" in refusal("run", "quick", "--out", small_run)
    assert "never overwritten" in refusal("evaluate", small_run, "--out", small_run)
    assert "cannot resume" in refusal("run", "quick", "--out", small_run, "--resume")
    assert contents(small_run) == before


@pytest.mark.parametrize("own", [["work/thesis.tex"], ["config.yaml", "work/thesis.tex"], ["models/mine.pt"]])
def test_resume_leaves_a_users_own_folder_alone(own, tmp_path, refusal, contents):
    for name in own:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine: true")
    before = contents(tmp_path)
    assert str(tmp_path) in refusal("run", "quick", "--out", tmp_path, "--resume")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("config.yaml", lambda text: text.replace(b"format: 2", b"format: 99"), "newer Drawless"),
        ("config.yaml", lambda text: text[:300], "damaged"),
        ("config.yaml", lambda text: b"", "damaged"),
        ("config.yaml", lambda text: b"\xff\x00" + text, "damaged"),
        (
            "models/seed-0/lstm/model.json",
            lambda text: text.replace(b't": 2,', b't": 99,', 1),
            "newer Drawless",
        ),
        ("models/seed-0/lstm/weights.safetensors", lambda text: text[:-1], "damaged"),
        ("models/seed-0/lstm/rules.json", lambda text: b"", "damaged"),
    ],
)
def test_a_damaged_or_newer_run_is_named(name, change, cause, small_run, tmp_path, refusal):
    folder = shutil.copytree(small_run, tmp_path / "run")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(DrawlessError, match=cause):
        open_replay(folder)
    line = refusal("evaluate", folder, "--out", tmp_path / "out")
    assert cause in line
    assert str(folder) in line
    assert not (tmp_path / "out").exists()


def test_a_folder_of_too_few_real_patients_says_so(real_data, tmp_path, refusal):
    with tarfile.open(real_data / "physionet2012" / "set-a.tar.gz") as archive:
        for member in islice((member for member in archive if member.isfile()), 12):
            (tmp_path / member.name.rpartition("/")[2]).write_bytes(archive.extractfile(member).read())
    assert "too few patients" in refusal("run", "quick", "--data", tmp_path, "--out", tmp_path / "run")
