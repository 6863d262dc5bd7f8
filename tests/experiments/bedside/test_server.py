import math
import re
import socket
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drawless.cohorts import DrawlessError
from drawless.experiments import Advisor
from drawless.experiments.bedside.page.calculator import SI_UNITS, CalculatorRequest, calculate
from drawless.experiments.bedside.server import create_app, serve
from drawless.predictors.outcomes.equation import PUBLISHED, SURVIVOR_MEANS


@pytest.fixture(scope="module")
def client(small_run):
    return create_app(small_run, "1000").test_client()


def upload(client, content, **query):
    return client.post("/api/table", query_string={"name": "p.csv"} | query, data=content).json


def question(record, **changes):
    """What the browser asks after a record's last draw."""
    results = [result for draw in record["draws"] for result in draw["results"]]
    asked = {
        "setting": "1000",
        "results": results,
        "labs": record["orders"],
        "seconds": record["next_seconds"],
    }
    return asked | {"patient": record["patient"], "notes": record["notes"]} | changes


def advise(client, record, **changes):
    return client.post("/api/advice", json=question(record, **changes)).json


def labs_of(answer):
    return {lab["lab"]: lab for panel in answer["panels"] for lab in panel["labs"]}


def assert_same(answer, advice):
    shown = {name: lab["advice"] for name, lab in labs_of(answer).items() if lab["advice"]}
    assert (answer["time"], answer["verdict"], shown.keys()) == (
        advice.time,
        advice.verdict,
        advice.labs.keys(),
    )
    for name, lab in advice.labs.items():
        assert shown[name] | {"written": 0} == pytest.approx(vars(lab) | {"written": 0}, abs=1e-3)
    panels = {panel["panel"]: panel["action"] for panel in answer["panels"] if panel["action"]}
    assert panels == {name: panel.action for name, panel in advice.panels.items()}


def test_the_page_gives_the_commands_advice_for_an_upload(client, eager, table):
    path = table(
        "6,Na,133", "6,K,41", "6,Cl,", ",Mg,2", "6.5,Lactate,3", "6,Glucose,99", "7,HR,140", "7,Zn,1"
    )
    (record,) = upload(client, path.read_bytes())["records"]
    assert record["draws"][1]["done"] == {"Na": "check", "K": "check", "Cl": "omit", "Lactate": "check"}
    answer, expected = advise(client, record), eager.advise(eager.read(path))
    assert_same(answer, expected)
    assert answer["alarms"] + answer["notes"] == expected.notes


def test_pretrained_needs_nothing_else_and_each_patient_of_a_ward_gets_the_commands_advice(tmp_path):
    path = tmp_path / "ward.csv"
    path.write_text(
        "patient_id,time,Na,K,Cl,HCO3,BUN,Cr,Hgb,Hct,Plt,WBC,HR,orders\n"
        "A,2024-03-14 06:00+01:00,140,4.2,102,26,14,0.8,14,,250,7,70,\n"
        "A,2024-03-15 06:00+01:00,140,4.3,103,26,15,0.8,14,,240,7,75,CBC INR\n"
        "B,2024-03-14 05:00+01:00,131,5.4,99,19,60,2.8,,27,90,14,120,\n"
    )
    client, advisor = create_app("pretrained").test_client(), Advisor("pretrained")
    assert re.search('class="notices">.*own sources only', client.get("/").text)
    ward, expected = upload(client, path.read_bytes()), advisor.advise_ward(advisor.read_ward(path))
    assert [record["id"] for record in ward["records"]] == ["A", "B"]
    for record, summary in zip(ward["records"], ward["summaries"], strict=True):
        assert_same(advise(client, record, setting="risk"), expected[record["id"]])
        assert summary["verdict"] == expected[record["id"]].verdict
    example = client.get("/api/synthetic/0").json
    assert advise(client, example, setting="risk")["verdict"]


def test_a_past_draws_band_is_the_forecast_that_was_made_for_it(client):
    record = client.get("/api/synthetic/0").json
    third = record["draws"][2]
    then = advise(
        client, record | {"draws": record["draws"][:2]}, seconds=third["seconds"], labs=[*third["done"]]
    )
    made = {name: lab["advice"] for name, lab in labs_of(then).items() if lab["advice"]}
    bands = {
        name: point["forecast"]
        for name, lab in labs_of(advise(client, record)).items()
        for point in lab["history"]
        if point["seconds"] == third["seconds"] and "forecast" in point
    }
    assert len(bands) > 3
    for name, band in bands.items():
        assert band == pytest.approx(
            [made[name][key] for key in ("low", "predicted_value", "high")], abs=1e-4
        )


@pytest.mark.parametrize(("content", "status"), [("time,lab,value\n0,Na,140", 200), ("time,lab\n0,Na", 400)])
def test_no_upload_is_kept_and_no_path_is_shown(client, tmp_path, monkeypatch, content, status):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("DRAWLESS_CACHE", str(tmp_path))
    reply = client.post("/api/table?name=../p.csv", data=content)
    assert reply.status_code == status
    assert str(tmp_path) not in reply.text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ("time,lab,value\n01/02/2024 06:00,Na,140", "; choose under Dates"),
        ("time,Na,Cr\n0,140,158", "give the unit in the lab's header"),
        ("time,lab,value,unit\n0,Na,140,\n0,K,41,mmol/L\n0,Cr,1,stone", "give the unit in the lab's header"),
        ("moment,Na\nx,140", "rename yours"),
        ("time,sex,Na\n0,1,140\n5,1,141", "write M and F"),
        ("Tag,time,Na\nS1,0,140\nS2,0,141", "rename it `patient_id`"),
        ("time,Na\n0,140\ntime,Na\n0,141", "add a column `patient_id`"),
    ],
)
def test_no_message_offers_a_remedy_that_only_the_command_line_has(client, content, remedy):
    reply = upload(client, content)
    shown = reply.get("error") or str(labs_of(advise(client, reply["records"][0]))).replace("\\'", "'")
    assert remedy in shown
    assert not re.search(r"--set|`data\.", shown)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"time": "0"}, "must come after"),
        ({"time": "2024-03-14 06:00"}, "like the last draw's, hour 6"),
        ({"time": "+0.5h"}, "less than an hour apart"),
        ({"typed": {"Cr": "158"}}, "does not fit mg/dL"),
        ({"typed": {"K": "4 mg/dL"}}, "mg/dL"),
        ({"typed": {"Plt": "1,050"}}, "'1,050'"),
        ({"typed": {"Lactate": "1"}, "time": "9.5"}, "would replace a result"),
    ],
)
def test_an_entry_that_cannot_be_used_is_refused_by_name(client, table, entries, message):
    (record,) = upload(client, table("6,Na,133", "9,Lactate,8").read_bytes())["records"]
    answer = advise(client, record, **entries)
    (refusal,) = answer["refusals"].values()
    assert message in refusal
    assert answer["typed"] == []


def test_bad_requests_get_a_message(client):
    record = client.get("/api/synthetic/0").json
    replies = {
        "over 10 MB": client.post("/api/table?name=p.csv", data=bytes(11 << 20)),
        "ends in .csv": client.post("/api/table?name=p.zip", data=b"x"),
        "unknown setting": client.post("/api/advice", json=question(record, setting="x")),
        "patient": client.post("/api/advice", json=question(record, patient="x")),
        "not found": client.get("/api/synthetic/99"),
        "cannot be -1": client.post("/api/mortality", json={"means": {"Na": -1}}),
        "not trusted": client.get("/", headers={"Host": "another.test"}),
    }
    for message, reply in replies.items():
        assert 400 <= reply.status_code < 500
        assert message in reply.json["error"]


def test_the_calculator_gives_the_equations_odds():
    survivor = calculate(CalculatorRequest(means=SURVIVOR_MEANS))
    older = calculate(CalculatorRequest(means=SURVIVOR_MEANS, typed={"age": "72,76"}))
    assert survivor["estimate"] == {"risk": "5.9%", "odds": "0.062", "level": "very low", "assumed": 0}
    assert older["estimate"]["level"] == "low"
    factors = [each["inputs"]["age"]["odds_factor"] for each in (survivor, older)]
    assert factors[1] / factors[0] == pytest.approx(math.exp(0.19))


@pytest.mark.parametrize(
    ("name", "text", "units", "value"),
    [
        ("Cr", "12", "conventional", 12),
        ("Cr", "45", "conventional", None),
        ("Cr", "45 mg/dl", "conventional", 45),
        ("Cr", "158µmol/L", "conventional", 1.787),
        ("Cr", "1.2", "si", None),
        ("pCO2", "8.5", "conventional", None),
        ("Albumin", "3.5", "si", None),
        ("BUN", "10", "si", 28.01),
        ("WBC", "12.5 10^9/L", "si", 12.5),
        ("age", "67 years", "si", 67),
        ("Na", "140 stone", "si", None),
        ("Na", "-140", "si", None),
        ("Na", "14", "si", None),
        ("WBC", "1,050", "si", None),
        ("age", "6", "si", None),
        ("age", "60 months", "si", None),
    ],
)
def test_the_calculator_reads_an_entry_rightly_or_gives_no_estimate(name, text, units, value):
    reply = calculate(CalculatorRequest(typed={name: text}, units=units))
    if value is None:
        assert (list(reply["refusals"]), reply["estimate"]) == ([name], None)
    else:
        assert reply["inputs"][name]["value"] == pytest.approx(value, abs=1e-3)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from([each for each in PUBLISHED.variables if each.name in SI_UNITS]), st.floats(0.01, 0.99)
)
def test_any_usual_value_reads_alike_in_si_units_with_a_decimal_comma(variable, share):
    per_unit = {"Albumin": 10, "Cr": 88.4, "BUN": 0.357, "pCO2": 0.13332, "Bilirubin": 17.1}[variable.name]
    value = variable.range[0] + share * (variable.range[1] - variable.range[0])
    typed = {variable.name: f"{value * per_unit:.4f}".replace(".", ",")}
    reply = calculate(CalculatorRequest(typed=typed, units="si"))
    assert reply["inputs"][variable.name]["value"] == pytest.approx(value, rel=1e-3)


def test_a_patients_means_count_a_result_charted_twice_once(client, table):
    path = table(
        "6,Na,130", "6.5,Na,130", "6,Lactate,6", "6.5,Lactate,6", "9,Lactate,2", "9,pCO2,50", "9,pCO2,50"
    )
    (record,) = upload(client, path.read_bytes())["records"]
    means = advise(client, record)["means"]
    assert (means["Na"], means["Lactate"], means["pCO2"]) == (135, 4, 50)


def test_a_port_in_use_gets_one_line(client):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(DrawlessError, match="--port"):
        serve(client.application, "127.0.0.1", taken.getsockname()[1])
