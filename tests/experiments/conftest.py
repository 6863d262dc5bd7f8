import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import SEXES, DataSettings, load_cohort
from drawless.experiments import run
from drawless.experiments.cli import main

TINY = {"data": {"synthetic_patients": 80}, "workers": 1, "audit": False, "predictors": ["last-value"]}


@pytest.fixture
def tiny():
    """The least that a run can be."""
    return dict(TINY)


@pytest.fixture(scope="session")
def plug_ins():
    """Makes `mishaps.py` importable, also by the processes that a test starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent / "plug_ins")
        patch.setenv("PYTHONPATH", str(Path(__file__).parent / "plug_ins"))
        yield


@pytest.fixture(scope="session")
def export():
    """A hospital's long table of 100 synthetic patients, whose ids no other text could hold by chance."""
    cohort = load_cohort(DataSettings(synthetic_patients=100)).capped(10)
    stays, draws = cohort.stays, cohort.draws
    row, lab = np.nonzero(~np.isnan(draws.values))
    stay = draws.stay[row]
    return pd.DataFrame(
        {
            "patient_id": "secret-" + stays["patient_id"].to_numpy()[stay],
            "stay_id": "secret-" + stays["stay_id"].to_numpy()[stay],
            "time": draws.hours[row],
            "lab": np.array(draws.names)[lab],
            "value": draws.values[row, lab],
            "sex": np.array(SEXES)[stays["sex"].to_numpy()[stay]],
        }
    )


@pytest.fixture(scope="session")
def hospital_config():
    """Every way of fitting: a network, its variant, trees, a fitted policy and an agent with its folds."""
    return TINY | {
        "training": {"epochs": 2, "batch_size": 16},
        "predictors": {
            "forecaster": {"policies": ["threshold", "ppo", "greedy-last"]},
            "forecaster-accuracy": {"base": "forecaster", "necessity": "wrong"},
            "boosted-trees": {"rounds": 3, "leaves": [4]},
        },
        "policies": {
            "ppo": {"steps": 500, "environments": 8, "checkpoints": 2},
            "greedy-last": {"windows": [1], "widths": [8], "training": {"epochs": 2}},
        },
    }


@pytest.fixture(scope="session")
def hospital_run(export, hospital_config, tmp_path_factory):
    """A finished run on `export`. Tests share it and never change it."""
    folder = tmp_path_factory.mktemp("hospital")
    export.to_csv(folder / "labs.csv", index=False)
    return run(hospital_config, folder / "run", {"data.path": folder / "labs.csv"})


@pytest.fixture
def refusal(capsys):
    """`refusal(*arguments)` is the one line with which the command fails."""

    def line(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        assert status in (1, 2)
        assert (out, err.count("\n"), err[:8]) == ("", 1, "drawless")
        return err

    return line


@pytest.fixture
def contents():
    return lambda folder: {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def report_page():
    """A page in Chromium."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()


@pytest.fixture(scope="module")
def layout_faults(report_page):
    """`layout_faults(report)` lists what a reader would lose on a laptop, on a phone or in print."""
    check = (Path(__file__).parent / "report" / "layout_faults.js").read_text("utf-8")
    # Print is as wide as the text of an A4 page, which is narrower than a Letter page's.
    sizes = {"print": (703, 1000), "phone": (360, 640), "laptop": (1280, 800)}

    def layout_faults(report, damage=""):
        report_page.goto(report.as_uri())
        if damage:
            report_page.add_style_tag(content=damage)
        faults = []
        for medium, (width, height) in sizes.items():
            report_page.set_viewport_size({"width": width, "height": height})
            report_page.emulate_media(media="print" if medium == "print" else "screen")
            faults += [f"{medium}: {fault}" for fault in report_page.evaluate(check, medium)]
        return faults

    return layout_faults
