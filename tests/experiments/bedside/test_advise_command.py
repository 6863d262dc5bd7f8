import json
import subprocess
import sys

import pandas as pd
import pytest
import yaml

from drawless.experiments.cli import main


@pytest.fixture
def advise(small_run, capsys):
    def command(table, *options, run=small_run):
        status = main(["advise", str(run), str(table), "--setting", "1000", *options])
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def checks(advise):
    def reasons(table, *options):
        _, out, _ = advise(table, "--json", *options)
        return {lab["lab"]: lab["reason"] for lab in json.loads(out) if lab["action"] == "check"}

    return reasons


def refusal(outcome):
    status, out, err = outcome
    assert (status, out, err.count("\n")) == (1, "", 1)
    return err


def test_the_text_names_the_time_each_forecast_and_the_notices(advise, table):
    status, out, _ = advise(table("40,Na,141"), "--at", "52", "--labs", "Na,K,lactate")
    lines = out.splitlines()
    assert (status, lines[0]) == (0, "Next draw: hour 52, 12 h after the last")
    assert [line.split()[:2] for line in lines[3:6]] == [["Na", "omit"], ["K", "check"], ["Lactate", "check"]]
    assert "mmol/L" in lines[4]
    assert lines[4].endswith("last seen 52 hours ago")
    assert all(words in out for words in ("research only", "SYNTHETIC", "No risk is stated"))


def test_json_is_only_the_list_and_the_notices_go_to_standard_error(advise, table, normal):
    _, out, err = advise(table(), "--json")
    labs = json.loads(out)
    assert [lab["lab"] for lab in labs] == list(normal)
    assert {"action", "predicted_value", "p_abnormal", "p_critical", "reason", "unit", "time"} < set(labs[0])
    assert "SYNTHETIC" in err


def test_a_model_of_real_data_is_not_called_synthetic(advise, table, altered):
    path = altered() / "config.yaml"
    path.write_text(path.read_text().replace("trained_on: synthetic", "trained_on: mimic3"))
    _, out, _ = advise(table(), run=altered())
    assert "research only" in out
    assert "synthetic" not in out.lower()


def test_long_and_wide_tables_in_any_format_give_the_same_advice(advise, table, normal, tmp_path):
    expected = advise(table("6,Na,133", "6,K,", "12,Cl,omitted"), "--json")[1]
    wide = pd.DataFrame(
        [{"hours": 0} | normal, {"hours": 6, "Na": 133, "K": "omitted"}, {"hours": 12, "Cl": "Omit"}]
    )
    wide.to_excel(tmp_path / "wide.xlsx", index=False)
    wide.to_csv(tmp_path / "wide.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    assert [advise(tmp_path / name, "--json")[1] for name in ("wide.xlsx", "wide.csv")] == [expected] * 2
    assert advise(table("6,Na,133"), "--json")[1] != expected


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("6,K,41", "cannot use '41' (implausible value)"),
        ("6,K,hemolyzed", "cannot use 'hemolyzed' (not a number)"),
        (",K,6.0", "cannot use '6.0' (no time)"),
        ("6,Potasium,6.0", "cannot use 'Potasium' (a name that is not known)"),
    ],
)
def test_a_row_that_cannot_be_used_checks_its_lab(checks, table, line, reason):
    assert checks(table("6,Na,140", line)) == {"K": reason}


def test_a_wide_column_that_cannot_be_used_checks_its_lab(checks, tmp_path):
    (tmp_path / "t.csv").write_text("hours,Na,Potasium,Cr\n0,140,4.1,88")
    reasons = checks(tmp_path / "t.csv", "--labs", "Na,K,Cr")
    assert list(reasons) == ["K", "Cr"]
    assert "'Potasium'" in reasons["K"]
    assert "units.Cr" in reasons["Cr"]
    assert not checks(
        tmp_path / "t.csv", "--set", "data.labs.Potasium=K", "--set", "units.Cr=umol/L", "--labs", "K,Cr"
    )


def test_other_tests_are_named_and_check_nothing(advise, checks, table):
    path = table("6,Hemoglobin A1c,6.1", "6,Ionized calcium,1.1", "6,Lactate,2")
    assert not checks(path)
    assert all(name in advise(path)[1] for name in ("Hemoglobin A1c", "Ionized calcium", "Lactate"))


def test_a_tables_control_codes_never_reach_the_terminal(advise, table):
    assert "\x1b" not in advise(table("6,\x1b[2Jtest,1", "6,K,\x1b[2J"))[1]


def test_the_coming_draws_own_blank_rows_are_not_history(advise, table):
    assert advise(table("6,Na,", "6,K,"), "--at", "6") == advise(table(), "--at", "6")


def test_only_the_latest_stay_counts(advise, checks, table):
    path = table("6,Na,140", "400,Na,140", "406,Na,140")
    assert checks(path, "--labs", "Na,K") == {"K": "no result to go by"}
    assert "Only the latest stay" in advise(path)[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--at", "5"], "at hour 5, must come after the last result, at hour 6"),
        (["--at", "soon"], "cannot read the time"),
        (["--at", "2024-03-14 06:00"], "the stay's are hours"),
        (["--labs", "Na,Kk"], "unknown lab 'Kk'"),
        (["--labs", "pulse"], "unknown lab 'pulse'"),
        (["--setting", "nan"], "the setting is risk, reduction, return or a number"),
        (["--set", "data.ranges.Na.normal=[1,2]"], "cannot be set here"),
    ],
)
def test_a_bad_option_gets_one_line(advise, table, options, message):
    assert message in refusal(advise(table("6,Na,140"), *options))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,lab,value\n0,Glucose,100", "no result of the run's labs"),
        ("time,lab,value\n", "no rows"),
        ("time,lab,value\n" + "0,Na,140\n" * 1_200_000, "over 10 MB"),
        (
            "time,lab,value\n" + "".join(f"{2 * hour},Na,140\n" for hour in range(5001)),
            "more than 5,000 draws",
        ),
    ],
    ids=["labs", "empty", "bytes", "draws"],
)
def test_a_bad_table_gets_one_line(advise, tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    assert message in refusal(advise(tmp_path / "t.csv"))


@pytest.mark.parametrize("name", ["weights.safetensors", "rules.json", "policies/threshold/risk.json"])
def test_a_damaged_run_gets_one_line(advise, table, altered, name):
    path = altered() / "models/seed-0/forecaster" / name
    path.write_bytes(path.read_bytes()[:40])
    assert "damaged" in refusal(advise(table(), "--setting", "risk", run=altered()))


def test_a_run_without_a_forecaster_or_no_run_gets_one_line(advise, table, altered, tmp_path):
    path = altered() / "config.yaml"
    config = yaml.safe_load(path.read_text())
    del config["predictors"]["forecaster"]
    path.write_text(yaml.safe_dump(config))
    assert "has no forecaster" in refusal(advise(table(), run=altered()))
    assert "not a run folder" in refusal(advise(table(), run=tmp_path))


def test_help_loads_neither_torch_nor_flask():
    code = "from drawless.experiments.cli import main; main(['serve', '--help'])"
    done = subprocess.run([sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True)
    assert "--port" in done.stdout
    assert "torch" not in done.stderr
    assert "flask" not in done.stderr
