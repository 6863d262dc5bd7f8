"""A ward's list: each patient's advice is their own, and nobody is lost."""

import csv
import io
import json
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest

from drawless.agents import Guarded
from drawless.agents.rollout import roll_out
from drawless.cohorts import VITALS, DataSettings, DrawlessError, load_cohort
from drawless.envs import Replay
from drawless.experiments import Advisor
from drawless.experiments.cli import main
from drawless.experiments.stored.folder import RunFolder

ROUND = pd.Timestamp("2024-03-20 06:00")
PANELS = ["basic", "magnesium", "phosphate", "blood count"]


@pytest.fixture(scope="module")
def by_panel():
    """The shipped run, omitting all that no guard or doubt claims."""
    return Advisor("pretrained", 1e5)


@pytest.fixture
def rows(normal):
    """`rows(patient, **last)` are two normal mornings, with the second one's cells replaced."""

    def of(patient, days=(14, 15), **last):
        first, second = ({"patient_id": patient, "time": f"2024-03-{day} 06:00"} | normal for day in days)
        return [first, second | last]

    return of


@pytest.fixture
def advise(tmp_path, capsys):
    def command(table, *options):
        pd.DataFrame(table).to_csv(tmp_path / "ward.csv", index=False)
        status = main(
            ["advise", "pretrained", str(tmp_path / "ward.csv"), "--setting", "1e5", *map(str, options)]
        )
        return status, *capsys.readouterr()

    return command


def listed(advisor, table, **options):
    return advisor.advise_ward(advisor.read_ward(pd.DataFrame(table)), **options)


def verdicts(ward):
    return {patient: advice.verdict for patient, advice in ward.items()}


def assert_same(advice, other):
    """A network's last digits depend on the size of its batch."""
    assert replace(advice, labs={}) == replace(other, labs={})
    for lab, same in zip(advice.labs.values(), other.labs.values(), strict=True):
        assert astuple(lab)[:4] == astuple(same)[:4]
        assert astuple(lab)[4:] == astuple(same)[4:] or np.allclose(
            astuple(lab)[4:], astuple(same)[4:], atol=1e-4
        )


def test_a_hand_worked_ward_gets_the_exact_list(advise, rows):
    table = [*rows("calm"), *rows("bleeding", Hgb=11.5), *rows("acidotic", K=5.9, Mg=1.2, Lactate=5)]
    status, out, _ = advise(table, "--csv")
    listed_rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 0
    assert {row["time"] for row in listed_rows} == {"2024-03-16 06:00"}
    assert {row["patient_id"]: row["verdict"] for row in listed_rows} == {
        "calm": "no draw needed",
        "bleeding": "draw blood count",
        "acidotic": "draw basic, magnesium, lactate",
    }
    assert [row["panel"] for row in listed_rows] == [*PANELS * 3, "lactate"]
    assert [row["reason"] for row in listed_rows if row["advice"] == "draw"] == [
        "Hgb fell from 14 to 11.5 in 24 hours",
        "K: the last result, 5.9, was above the action limit of 5.5; K rose from 4.2 to 5.9 in 24 hours",
        "Mg: the last result, 1.2, was below the action limit of 1.5",
        "Lactate: the last result, 5, was critical",
    ]
    text = advise(table)[1]
    assert text.startswith("3 patients: 2 to draw, 1 with no draw needed. Skip 9 of 13 panels.\n")
    assert "  draw  blood count  Hgb fell from 14 to 11.5 in 24 hours\n" in text


def test_a_drawn_panel_names_its_riskiest_lab_and_the_same_bound_as_when_skipped(by_panel, rows):
    table = rows("a", Hgb=12.2)
    drawn, skipped = (
        listed(each, table)["a"].panels["blood count"] for each in (Advisor("pretrained", 0), by_panel)
    )
    assert (drawn.action, skipped.action, drawn.reason[:4]) == ("check", "omit", "Hgb:")
    assert f"and {skipped.reason.partition(' chance')[0]} of an important result" in drawn.reason


def test_json_names_the_patient_only_in_a_ward(advise, rows, normal):
    (alone, ward) = (json.loads(advise(table, "--json")[1]) for table in (rows("a"), rows("a") + rows("b")))
    assert [record["patient_id"] for record in ward] == ["a"] * len(normal) + ["b"] * len(normal)
    assert set(ward[0]) - set(alone[0]) == {"patient_id"}
    assert {"lab", "action", "reason", "unit", "predicted_value", "low", "high", "time"} < set(alone[0])


@pytest.mark.parametrize(
    ("cells", "verdict", "cause"),
    [
        ({"K": 41}, "draw basic", "implausible"),
        ({"Cr": 88}, "draw basic, magnesium", "no unit is given"),
        ({"Plt": "clumped"}, "draw blood count", "not a number"),
        ({"time": "soon"}, f"draw {', '.join(PANELS)}", "no time"),
        ({"sex": "M"}, "check by hand: draw as ordered", "differ in sex"),
        ({"time": "2042-03-15 06:00"}, "check by hand: draw as ordered", "days after the rest"),
    ],
)
def test_a_bad_row_is_its_own_patients_affair(by_panel, rows, cells, verdict, cause):
    # A magnesium of 1 would be in doubt for a patient whose creatinine is in SI units.
    good = [row | {"sex": "F"} for row in (*rows("a"), *rows("c", Mg=1.0))]
    first, second = rows("b", **cells)
    if "Cr" in cells:
        first, second = (row | {"Cr": 88, "Mg": 0.9} for row in (first, second))
    ward = listed(by_panel, [*good[:2], {"sex": "F"} | first, second, *good[2:]])
    assert (list(ward), ward["b"].verdict) == (["a", "b", "c"], verdict)
    assert cause in " ".join(panel.reason for panel in ward["b"].panels.values())
    for patient, advice in listed(by_panel, good).items():
        assert_same(ward[patient], advice)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b,2024-03-15 06:00,6.9,CBC,BMP", "line 4 has 5 fields"),
        ("b,2024-03-15 06:00", "line 4 has 2 fields"),
        ('b,2024-03-15 06:00,"6.9,', "line 4 has 3 fields"),
        ("b,2024-03-15 06:00+01:00,6.9,", "time zone"),
        ("b,03/04/2024 06:00,6.9,", "day-first"),
    ],
)
def test_a_line_that_cannot_be_read_costs_only_its_patient(by_panel, tmp_path, line, cause):
    first, *later = (f"{patient},2024-03-15 05:00,4.1,K" for patient in "abc")
    (tmp_path / "t.csv").write_text("\n".join(["mrn,time,K,orders", first, later[0], line, later[1]]))
    ward = by_panel.advise_ward(by_panel.read_ward(tmp_path / "t.csv"))
    assert [(patient, advice.needle) for patient, advice in ward.items()] == [
        ("a", False),
        ("b", True),
        ("c", False),
    ]
    assert cause in ward["b"].problem


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("mrn,time,K\na,0,4\nb,0,4\na,9", "truncated"),
        ("time,K,mrn\n0,4,a\n9,6,9,b\n0,4,b", "has 4 fields"),
        ("mrn,time,K\na,03/04/2024,4\nb,03/04/2024,4", "day-first"),
    ],
)
def test_a_fault_that_is_not_surely_one_patients_refuses_the_table(by_panel, tmp_path, table, cause):
    (tmp_path / "t.csv").write_text(table)
    with pytest.raises(DrawlessError, match=cause):
        by_panel.read_ward(tmp_path / "t.csv")


def test_nobody_vanishes(by_panel, rows):
    table = [
        *(row | {"age": "6 months"} for row in rows("child")),
        {"patient_id": "blank", "time": "2024-03-15 06:00"},
        {"patient_id": "untimed", "K": 4},
        {"patient_id": "gases only", "time": "2024-03-15 06:00", "pH": 7.4},
        *rows("gone", days=(10, 11)),
        *rows("calm"),
    ]
    ward = listed(by_panel, table)
    assert list(ward) == ["child", "blank", "untimed", "gases only", "gone", "calm"]
    assert [advice.needle for advice in ward.values()] == [True] * 5 + [False]
    causes = ["only seen adults", "no result", "no time can be read", "no result", "last seen 120 hours ago"]
    for advice, cause in zip(ward.values(), causes, strict=False):
        assert list(advice.panels) == PANELS
        assert all(panel.action == "check" and cause in panel.reason for panel in advice.panels.values())


def test_a_row_without_an_id_is_listed_and_casts_doubt_on_its_neighbours(by_panel, rows):
    stray = {"time": "2024-03-15 09:00", "K": 6.9}
    ward = listed(by_panel, [*rows("a"), *rows("b"), stray, *rows("c")])
    assert list(verdicts(ward).values())[:3] == ["no draw needed", "draw basic", "draw basic"]
    assert "'K 6.9'" in ward["(no id)"].problem


def test_a_skipped_day_counts_against_the_patient(by_panel, rows):
    table = [*rows("today"), *rows("yesterday", days=(13, 14)), *rows("before", days=(12, 13))]
    ward = listed(by_panel, table)
    assert {advice.time for advice in ward.values()} == {"2024-03-16 06:00"}
    assert [(advice.hours_after, advice.needle) for advice in ward.values()] == [
        (24, False),
        (48, False),
        (72, True),
    ]
    assert [advice.hours_after for advice in listed(by_panel, table, at="+12h").values()] == [12] * 3
    early = listed(by_panel, table, at="2024-03-15 05:00")
    assert ["must come after" in advice.problem for advice in early.values()] == [True, False, False]


@pytest.mark.parametrize(
    ("last", "coming"),
    [
        ("2024-03-15 23:10", "2024-03-16 06:00"),
        ("2024-03-15 23:10-05:00", "2024-03-16 11:00 UTC"),
        ("2024-03-15 23:10Z", "2024-03-16 23:10 UTC"),
        ("2024-03-15", "2024-03-16 00:00"),
        (7, "hour 31"),
    ],
)
def test_tomorrow_is_the_morning_round_where_the_clock_is_known(by_panel, normal, last, coming):
    assert by_panel.advise(by_panel.read(pd.DataFrame([{"time": last} | normal]))).time == coming


@pytest.mark.parametrize(
    ("cells", "labs", "verdict"),
    [
        ({}, "CBC,BMP", "no draw needed"),
        ({}, "FBC, U&E, coags", "draw coagulation"),
        ({}, "BMP,troponin I", "draw TroponinI"),
        ({}, "Na,glucose", "draw basic"),
        ({"INR": 1.1}, None, "draw only if INR is ordered again"),
        ({"CRP": 8}, None, "draw only if other blood test is ordered again"),
        ({"INR": 1.1}, "CBC", "no draw needed"),
        ({"INR": 3.1}, "CBC", "draw coagulation"),
        ({"Lactate": "clotted"}, "CBC", "draw lactate"),
        ({"Glucose": 110}, None, "no draw needed"),
        ({"Glucose": 45}, None, "draw basic"),
        ({"K": 6.9}, "CBC", "draw basic"),
        ({"K": 6.9}, "Na", "draw K"),
        ({"K": "haemolysed"}, "CBC", "draw basic"),
        ({"Hct": 19}, None, "draw blood count"),
        ({"Hct": 19}, "BMP", "draw blood count"),
    ],
)
def test_the_needle_is_spared_only_if_nothing_needs_it(by_panel, rows, cells, labs, verdict):
    advice = listed(by_panel, rows("a", **cells), labs=labs)["a"]
    assert (advice.verdict, advice.needle) == (verdict, verdict != "no draw needed")
    assert all(panel.reason for panel in advice.panels.values())


def test_each_patient_has_their_own_orders(advise, rows, tmp_path):
    def panels(out):
        return [(row["patient_id"], row["panel"], row["advice"]) for row in csv.DictReader(io.StringIO(out))]

    expected = [
        *[("7", "blood count", "skip"), ("7", "magnesium", "skip")],
        *[("8", "basic", "skip"), ("8", "blood culture", "draw")],
        ("9", "phosphate", "skip"),
    ]
    table = [*rows(7, orders="CBC Mg"), *rows(8, orders="BMP; blood culture"), *rows(9)]
    assert panels(advise(table, "--csv", "--labs", "PO4")[1]) == expected
    (tmp_path / "orders.csv").write_text("MRN;Order\n007;cbc\n007;Mg\n8;chem 7, blood culture\n10;CBC")
    out = advise(
        [*rows(7), *rows(8), *rows(9)], "--orders", tmp_path / "orders.csv", "--labs", "PO4", "--csv"
    )[1]
    assert panels(out) == [*expected, ("10", "blood count", "draw")]


def test_a_tables_text_stays_text_and_no_table_is_overwritten(advise, rows, tmp_path):
    table = [*rows("=1+1", orders="@SUM(A1)"), *rows("\x1b[2Jb")]
    status, out, _ = advise(table, "--csv", tmp_path / "list.csv")
    first = pd.read_csv(tmp_path / "list.csv").iloc[0]
    assert (status, first["patient_id"], first["panel"]) == (0, "'=1+1", "'@SUM(A1)")
    assert "\x1b" not in out
    status, _, err = advise(table, "--csv", tmp_path / "ward.csv")
    assert (status, "overwrite" in err, len(pd.read_csv(tmp_path / "ward.csv"))) == (1, True, 4)


def test_the_shipped_run_judges_each_patients_own_labs(by_panel, rows):
    by_hct = [
        row | {"Hgb": None, "Ca": None, "Hct": hct} for row, hct in zip(rows("a"), (40, 33), strict=True)
    ]
    ward = listed(by_panel, [*by_hct, *rows("b"), {"patient_id": "c", "time": "2024-03-15 06:00", "K": 4}])
    assert list(verdicts(ward).values()) == [
        "draw blood count",
        "no draw needed",
        f"draw {', '.join(PANELS)}",
    ]
    assert ward["a"].labs["Hct"].reason == "Hct fell from 40 to 33 in 24 hours"
    assert_same(ward["a"], listed(by_panel, by_hct)["a"])


def test_a_lab_that_the_shipped_run_has_not_learned_is_checked(rows):
    lipase = {"name": "Lipase", "unit": "U/L", "normal": [10, 140]}
    advisor = Advisor("pretrained", 1e5, data={"add_labs": [lipase]})
    advice = listed(advisor, [row | {"Lipase": 50} for row in rows("a")])["a"]
    assert (advice.verdict, advice.labs["Lipase"].reason) == (
        "draw Lipase",
        "the model never saw this lab in real data",
    )


def test_a_panels_name_orders_all_of_its_labs_as_the_hospital_defines_them(advise, rows):
    table, own_panel = [row | {"Ca": None} for row in rows("a")], "data.panels.basic=[Na,K,Cl,HCO3,BUN,Cr]"
    assert "Advice: draw basic\n  draw  basic  Ca: no result to go by\n" in advise(table, "--labs", "BMP")[1]
    assert "Advice: no draw needed" in advise(table, "--labs", "BMP", "--set", own_panel)[1]


def test_the_shipped_runs_risk_is_stated_for_its_own_sources_only():
    assert "those sources only" in Advisor("pretrained").promise.statement


@pytest.mark.parametrize(("policy", "message"), [("random", "only a yardstick"), ("treshold", "'threshold'")])
def test_a_policy_that_cannot_advise_is_refused(small_run, table, refusal, policy, message):
    assert message in refusal("advise", small_run, table(), "--policy", policy)


@pytest.fixture(scope="module")
def dated_export():
    """A long table of synthetic stays with vital signs and other labs. Each one's last draw is at `ROUND`."""
    cohort = load_cohort(DataSettings(synthetic_patients=60)).episodes().capped(7)
    first, last = (
        cohort.draws.hours[rows] for rows in (cohort.draws.offsets[:-1], cohort.draws.offsets[1:] - 1)
    )
    parts = []
    for series in (cohort.draws, cohort.vitals, cohort.other_labs):
        row, column = np.nonzero(~np.isnan(series.values))
        stay, hours = series.stay[row], series.hours[row]
        part = {"patient_id": stay, "time": ROUND + pd.to_timedelta(hours - last[stay], "h").round("min")}
        part |= {"lab": np.array(series.names)[column], "value": series.values[row, column]}
        parts.append(pd.DataFrame(part).loc[(hours >= first[stay]) & (hours < last[stay] + 5)])
    return pd.concat(parts, ignore_index=True).query("lab != 'Hct'")


@pytest.mark.parametrize("policy", ["one-step", "two-normals"])
def test_a_ward_gets_the_replays_decisions_and_each_patient_the_same_alone(dated_export, small_run, policy):
    run = "pretrained" if policy == "one-step" else small_run
    model, cohort = RunFolder(run).open_model("forecaster", policy), load_cohort(dated_export).episodes()
    played = model.policy if isinstance(model.policy, Guarded) else Guarded(model.policy)
    replay, names = Replay(cohort, model.predictor, model.rules), np.array(cohort.catalogue.names)
    other_tests = cohort.undecided.ordered_apart(cohort.draws)

    # Later vital signs stay in the table, where they must change nothing.
    visible, expected = (
        dated_export.loc[(dated_export["time"] < ROUND) | dated_export["lab"].isin(VITALS)].copy(),
        {},
    )
    for step in roll_out(replay, played, [played.setting]):
        for row, stay in enumerate(step.stays):
            patient, draw = cohort.stays["patient_id"][stay], step.pending.state.row[row] - 1
            time = ROUND + pd.Timedelta(
                hours=cohort.draws.hours[draw] - cohort.draws.hours[cohort.draws.offsets[stay + 1] - 1]
            )
            is_of_draw = (visible["patient_id"] == int(patient)) & (visible["time"] == time.round("min"))
            visible.loc[is_of_draw & visible["lab"].isin(names[step.omitted[row]]), "value"] = None
            ordered = step.ordered[row]
            orders = [*names[ordered], *np.array(cohort.undecided.taken.names)[other_tests[draw]]]
            expected[patient] = (
                orders,
                step.omitted[row, ordered],
                step.pending.prediction.value[row, ordered],
            )

    advisor = Advisor(run, "reduction", policy)
    stays = advisor.read_ward(visible)
    for patient, stay in stays.items():
        stay.orders = expected[patient][0]
    ward, omitted = advisor.advise_ward(stays, ROUND), []
    for patient, advice in ward.items():
        _, omitted_in_replay, values = expected[patient]
        labs = list(advice.labs.values())[: len(values)]
        assert [lab.predicted_value for lab in labs] == pytest.approx(values.tolist(), rel=1e-4)
        if not advice.alarms:
            assert [lab.action == "omit" for lab in labs] == omitted_in_replay.tolist()
            omitted += omitted_in_replay.tolist()
    assert min(sum(omitted), len(omitted) - sum(omitted)) > 10
    for patient in list(ward)[::12]:
        alone = advisor.read(visible.loc[visible["patient_id"] == int(patient)])
        assert_same(advisor.advise(alone, ROUND, expected[patient][0]), ward[patient])
