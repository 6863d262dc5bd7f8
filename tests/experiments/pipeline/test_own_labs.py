"""A hospital's own labs and panels, from its export to a report and advice."""

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import DataSettings, DrawlessError, load_cohort
from drawless.envs.loading import open_replay
from drawless.experiments import evaluate, load_results, run
from drawless.experiments.bedside.advisor import Advisor
from drawless.experiments.bedside.server import create_app
from drawless.experiments.config import load_config

TRACE = "Trace <b>$x$"
ADDED = {
    "INR": {},
    TRACE: {"unit": "ng/mL", "normal": [0, 0.004], "action": [None, 0.02], "spellings": ["TRC"]},
    "Tilt": {"unit": "mV", "normal": [-3, -1], "sharp_fall": 2, "panel": "Balance & co"},
}
TINY = {
    "workers": 1,
    "audit": False,
    "actions": "panels",
    "training": {"epochs": 2},
    "predictors": {"forecaster": {"policies": ["threshold"], "units": 8, "head_units": 8}},
}


def export(path, patients, seed):
    """Six draws a patient. Hct has two draws of its own, and 15 more patients have only one draw."""
    rng = np.random.default_rng(seed)
    levels = {
        "Na": (140, 0),
        "K": (4.2, 1),
        "Hb": (11, 1),
        "INR": (1.1, 1),
        "TRC": (0.003, 4),
        "Tilt": (-2, 1),
    }
    rows = []
    for patient in range(patients + 15):
        for hours in range(0, 72 if patient < patients else 1, 12):
            for lab, (level, digits) in levels.items():
                rows.append((patient, hours, lab, round(level * rng.normal(1, 0.03), digits)))
        if patient < patients:
            rows += [(patient, hours, "Hct", round(rng.normal(33, 2), 1)) for hours in (0, 5, 17)]
    table = pd.DataFrame(rows, columns=["patient_id", "time", "lab", "value"])
    table.to_csv(path, index=False)
    return table


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    export(folder / "labs.csv", 120, seed=0)
    data = {"path": folder / "labs.csv", "add_labs": ADDED, "panels": {"U&E": {"labs": "Na, K", "price": 2}}}
    more = {"data": data, "guards": {"always_check": ["coags"]}, "reward": {"labs": {"Tilt": {"saved": 2}}}}
    return run(TINY | more, folder / "run")


def test_the_report_names_them_as_text_and_says_what_its_savings_leave_out(own_run):
    page = (own_run / "report.html").read_text("utf-8")
    assert "Trace &lt;b&gt;$x$" in page
    assert TRACE not in page
    assert "leave out 15 of the source&#39;s 135 stays" in page
    assert "shows no blood tests beyond these panels" in page
    tables = load_results(own_run).tables
    prices = {"U&E": 2, "blood count": 6.5, "coagulation": 10, TRACE: 6, "Balance & co": 6}
    assert tables["panels"].set_index("panel")["price"].to_dict() == prices
    assert tables["subgroups"].query("group == 'INR'")["reduction"].item() == 0


def test_advice_reads_them_and_takes_panels_by_their_usual_names(own_run, tmp_path):
    advisor = Advisor(own_run, "reduction")
    table = tmp_path / "one.csv"
    table.write_text("time,Na,K,Hb,INR,TRC,Tilt\n0,140,4.2,11,1.1,0.0031,-2\n12,140,4.2,11,1.1,0.0031,-2")
    stay = advisor.read(table)
    labs = advisor.advise(stay, labs=f"BMP,FBC,{TRACE},balance & co").labs
    assert list(labs) == ["Na", "K", "Hgb", TRACE, "Tilt"]
    assert labs["Tilt"].low < -2 < labs["Tilt"].high < -1
    assert 0.002 < float(labs[TRACE].written()[1]) < 0.004
    assert labs[TRACE].p_abnormal < 0.1
    stay.add(24, {"trc": 0.5})
    assert "above the action limit of 0.02" in advisor.advise(stay).labs[TRACE].reason


def test_the_page_plays_them(own_run):
    client = create_app(own_run).test_client()
    record = client.get("/api/synthetic/0").json
    request = {"patient": record["patient"], "setting": "reduction", "results": record["draws"][0]["results"]}
    request["results"] += client.post("/api/advice", json=request | {"typed": {"Tilt": "-2,5"}}).json["typed"]
    panels = client.post("/api/advice", json=request).json["panels"]
    shown = {lab["lab"]: lab for panel in panels for lab in panel["labs"]}
    assert shown["Tilt"]["last"]["value"] == -2.5


def test_other_data_is_read_for_them_without_being_told(own_run, tmp_path):
    other = tmp_path / "other.csv"
    table = export(other, 60, seed=1)
    table.query("lab != 'INR'").to_csv(other, index=False)
    evaluated = evaluate(own_run, other, tmp_path / "evaluated", {"data.ranges.Tilt.normal": [-9, -8]})
    labs = load_results(evaluated).tables["labs"].set_index("lab")
    assert labs.loc[["Tilt", "INR"], "results"].tolist() == [360, 0]
    assert labs.loc["Tilt", "abnormal"] == 1

    tuned = run(TINY | {"data": other, "start_from": own_run}, tmp_path / "tuned")
    assert open_replay(tuned).catalogue == open_replay(own_run).catalogue
    for data in (other, DataSettings(path=other)):
        assert open_replay(own_run, data=data, split="all").record.ordered[:, -1].sum() == 360

    with pytest.raises(DrawlessError, match="cannot change which labs and panels"):
        evaluate(own_run, other, tmp_path / "no", {"data.panels.lytes": ["Mg"]})
    with pytest.raises(DrawlessError, match="has no PTT"):
        run(TINY | {"data": {"path": other, "add_labs": ["PTT"]}, "start_from": own_run}, tmp_path / "no")


def test_an_hct_run_keeps_every_hct_of_a_source_that_also_has_hgb(tmp_path):
    both, only_hct = tmp_path / "both.csv", tmp_path / "hct.csv"
    export(both, 40, seed=2)
    export(only_hct, 60, seed=3).replace({"lab": {"Hb": "PTT"}}).to_csv(only_hct, index=False)
    hct_run = run(TINY | {"data": only_hct}, tmp_path / "run")
    # Of a stay's eight, three were measured and five are worked out from an Hgb.
    labs = load_results(evaluate(hct_run, both, tmp_path / "evaluated")).tables["labs"]
    assert labs.query("lab == 'Hct'")["results"].item() == 8 * 40
    assert open_replay(hct_run, data=both, split="all").record.ordered[:, -1].sum() == 8 * 40
    with pytest.raises(DrawlessError, match="add_labs"):
        open_replay(hct_run, data=load_cohort(both))


def test_a_key_for_one_added_lab_keeps_the_list_of_them():
    config = load_config({"data": {"add_labs": ["INR", "glucose"]}}, {"data.add_labs.glu.panel": "sugar"})
    assert config.data.catalogue().panels[-2:] == ("sugar", "coagulation")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"guards": {"always_check": ["Potasium"]}}, "guards.always_check: unknown lab"),
        ({"guards": {"always_check": ["INR"]}}, "add it with `data.add_labs`"),
        ({"reward": {"labs": {"INR": {"saved": 2}}}}, "add it with `data.add_labs`"),
    ],
)
def test_a_lab_that_the_run_will_not_have_is_refused_wherever_it_is_named(config, words):
    with pytest.raises(DrawlessError, match=words):
        load_config(config)
