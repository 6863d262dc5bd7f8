"""Slips in a ward's dates, quotes and orders: each adds checks for its own patient, and for no other."""

from pathlib import Path

import pytest

from drawless.cohorts.readers.files import File
from drawless.experiments import Advisor
from drawless.experiments.bedside.server import create_app

HEADER = "patient_id,time,Na,K,Cl,HCO3,BUN,Cr,Mg,Hgb,Plt,Lactate,orders"
NORMAL = "140,4.2,102,26,14,0.8,2.0,14,250,"
CRITICAL = "140,6.9,102,26,14,0.8,2.0,6.1,250,"
ROUND, SPARED, BY_HAND = "2024-03-16 06:00", "no draw needed", "check by hand: draw as ordered"


@pytest.fixture(scope="module")
def advisor():
    """The shipped run, omitting all that no guard or doubt claims."""
    return Advisor("pretrained", 1e5)


def as_file(lines):
    return File(Path("table.csv"), content="\n".join(lines).encode())


def row(patient, time, values=NORMAL, orders="Mg"):
    """A line. Its time is in 2024 and at 06:00, unless it says otherwise."""
    dated = time if time.startswith("20") else f"2024-{time}"
    return f"{patient},{dated if ':' in time else f'{dated} 06:00'},{values},{orders}"


def calm(*patients, orders="Mg"):
    return [row(patient, day, orders=orders) for patient in patients for day in ("03-14", "03-15")]


@pytest.fixture
def listed(advisor):
    def ward(lines, orders=None, header=HEADER):
        stays = advisor.read_ward(as_file([header, *lines]), orders=orders and as_file(orders))
        return advisor.advise_ward(stays)

    return ward


def verdicts(ward):
    return {patient: advice.verdict for patient, advice in ward.items()}


@pytest.mark.parametrize(
    "times",
    [
        ("03-13", "03-24", "03-15"),
        ("03-13", "2025-03-14", "03-15"),
        ("03-13", "03-14", "02-15"),
        ("03-13", "03-14", "2023-03-15"),
    ],
)
def test_a_mistyped_date_hides_no_critical_result(listed, times):
    lines = [row("d", times[0]), row("d", times[1]), row("d", times[2], CRITICAL)]
    alone = listed(lines)["d"]
    assert alone.verdict == "draw magnesium, basic, blood count"
    assert {alarm.lab: alarm.reason[:16] for alarm in alone.alarms} == {
        "K": "cannot use '6.9'",
        "Hgb": "cannot use '6.1'",
    }
    ward = listed([*calm("a", "b"), *lines])
    assert (ward["a"].verdict, ward["a"].time, ward["d"].needle) == (SPARED, ROUND, True)


@pytest.mark.parametrize(
    ("days", "verdict"),
    [
        (("02-01", "02-02", "03-14", "03-15"), SPARED),
        (("03-15", "03-14", "02-02", "02-01"), SPARED),
        (("03-14", "03-15", "02-01", "02-02"), "draw magnesium"),
        (("02-01", "03-14", "03-15"), "draw magnesium"),
        (("02-01", "02-02", "03-15"), "draw magnesium"),
    ],
)
def test_a_gap_is_a_readmission_only_between_several_draws_in_order(listed, days, verdict):
    advice = listed([row("a", day) for day in days])["a"]
    assert (advice.verdict, advice.time) == (verdict, ROUND)
    assert any("Only the latest stay" in note for note in advice.notes)


def test_named_stays_and_later_results_end_the_doubt_about_a_gap(advisor, listed):
    lines = [row("a", "02-01", CRITICAL), row("a", "03-15")]
    named = listed([f"{stay},{line}" for stay, line in enumerate(lines)], header=f"stay_id,{HEADER}")
    stay = advisor.read(as_file([HEADER, *lines]))
    before = advisor.advise(stay)
    stay.add(ROUND, {"K": 4.2, "Mg": 2.0, "Hgb": 14})
    assert [advice.needle for advice in (named["a"], before, advisor.advise(stay))] == [False, True, False]


def test_a_mistyped_lactate_does_not_cover_the_true_last_one(listed):
    lines = [row("a", "03-14"), row("a", "04-14", ",,,,,,,,,1.0"), row("a", "03-15", f"{NORMAL}6")]
    assert "Lactate" in [alarm.lab for alarm in listed(lines)["a"].alarms]


@pytest.mark.parametrize(
    ("others", "time", "values", "own_draw"),
    [
        ("a", "03-16 00:30", ",,,,,,,,,1.0", ROUND),
        ("ab", "03-16 04:30", ",,,,,,,,,1.0", ROUND),
        ("ab", "03-16 08:00", NORMAL, "2024-03-17 06:00"),
        ("a", "03-17", "omitted,,,,,,,,,", "2024-03-18 06:00"),
        ("a", "03-19", NORMAL, ""),
        ("ab", "03-25", NORMAL, ""),
        ("a", "2025-03-15", NORMAL, ""),
    ],
)
def test_a_later_row_moves_only_its_own_patients_draw(listed, others, time, values, own_draw):
    ward = listed([*calm(*others, "d"), row("d", time, values)])
    assert [advice.time for advice in ward.values()] == [*[ROUND] * len(others), own_draw]


def test_a_wrong_year_in_a_ward_of_two_sets_no_date(listed):
    for year in (2023, 2025):
        ward = listed([*calm("a"), row("d", f"{year}-03-15")])
        assert (ward["a"].time, ward["a"].verdict, ward["d"].needle) == (ROUND, SPARED, True)


def test_two_patients_tested_today_set_the_day_for_a_ward_that_was_skipped(listed):
    ward = listed([*(row(patient, "03-13") for patient in "abc"), *calm("d", "e")])
    assert {advice.time for advice in ward.values()} == {ROUND}
    assert [advice.needle for advice in ward.values()] == [True, True, True, False, False]


@pytest.mark.parametrize(("last", "coming"), [("03-16 00:30", ROUND), ("03-15 04:00", ROUND)])
def test_the_night_belongs_to_the_day_before_and_an_early_round_does_not(listed, last, coming):
    assert listed([row("a", last)])["a"].time == coming


def test_ditto_marks_swallow_no_patient(listed):
    comments = {"a": "stable", "b": '"', "c": "", "d": '"', "e": ""}
    lines = [
        f"{row(patient, '03-15', CRITICAL if patient == 'c' else NORMAL)},{comment}"
        for patient, comment in comments.items()
    ]
    ward = listed(lines, header=f"{HEADER},comment")
    assert list(verdicts(ward).values()) == [SPARED, BY_HAND, "draw basic, blood count", BY_HAND, SPARED]


def test_a_line_with_only_an_id_is_listed_and_a_footer_or_comment_is_not(listed):
    ward = listed([*calm("bed 1"), "Smith", *calm("bed 2", orders='"Mg\nK\nNa"'), "bed 13", "End of report"])
    assert verdicts(ward) == {"bed 1": SPARED, "bed 2": SPARED, "Smith": BY_HAND, "bed 13": BY_HAND}
    assert list(listed([row("a", "03-14"), "page 2", row("a", "03-15")])) == ["a"]


@pytest.mark.parametrize("second", ["orders", "Next orders", "orders 2"])
def test_every_column_of_orders_counts(listed, second):
    ward = listed([*calm("a", orders="Mg,INR"), *calm("b", orders="Mg,")], header=f"{HEADER},{second}")
    assert verdicts(ward) == {"a": "draw coagulation", "b": SPARED}


@pytest.mark.parametrize(
    ("orders", "verdict"),
    [
        (["patient_id,panel,test", "a,Mg,", "a,,INR", "b,Mg,"], "draw coagulation"),
        (["patient_id,order,order 2", "a,Mg,INR", "b,Mg,"], "draw coagulation"),
        (["patient_id,orders,add-on", "a,Mg,INR", "b,Mg,"], BY_HAND),
        (["patient_id,orders,INR", "a,Mg,x", "b,Mg,"], BY_HAND),
        (["patient_id,orders", "a,Mg, INR", "b,Mg"], BY_HAND),
        (["patient_id,orders", "a,Mg, INR"], BY_HAND),
    ],
)
def test_a_table_of_orders_loses_no_test(listed, orders, verdict):
    assert verdicts(listed(calm("a", "b", orders=""), orders)) == {"a": verdict, "b": SPARED}


def test_a_table_of_orders_adds_to_the_column_and_names_what_it_leaves(listed):
    ward = listed(calm("a", "b"), ["patient_id,orders,doctor", "a,K,Jones", "a,Na,"])
    assert list(ward["a"].labs) == ["Mg", "K", "Na"]
    assert ward["a"].notes == ["Not read in the table of orders: 'doctor'."]


def test_an_order_without_an_id_goes_to_the_patients_above_and_below(listed):
    expected = {"a": "draw coagulation", "b": "draw coagulation", "c": SPARED, "(no id)": BY_HAND}
    nameless = "," * HEADER.count(",") + "INR"
    assert verdicts(listed([*calm("a"), nameless, *calm("b", "c")])) == expected
    orders = ["patient_id,orders", "a,Mg", ",INR", "b,Mg", "c,Mg"]
    assert verdicts(listed(calm(*"abc", orders=""), orders)) == expected
    assert listed([*calm("a"), nameless, *calm("b", orders="")])["b"].verdict == BY_HAND


def test_a_near_name_without_an_id_casts_doubt_on_its_neighbours(listed):
    lines = [f"{patient},0,Hgb,14,Hgb" for patient in "abc"]
    lines.insert(1, ",5,Hemoglobn,6.1,")
    ward = listed(lines, header="patient_id,time,lab,value,orders")
    assert list(verdicts(ward).values()) == ["draw blood count", "draw blood count", SPARED, BY_HAND]


def test_orders_without_a_name_are_no_orders(advisor):
    stay = advisor.read(as_file([HEADER, row("a", "03-15", orders=";")]))
    assert stay.orders is None
    usual = list(advisor.advise(stay).labs)
    stay.orders = []
    assert list(advisor.advise(stay).labs) == usual == HEADER.split(",")[2:-2]


def test_the_page_keeps_the_doubt_about_a_gap():
    client = create_app("pretrained", "1e5").test_client()
    table = as_file([HEADER, row("a", "02-01"), row("a", "03-15")]).content
    (record,) = client.post("/api/table?name=a.csv", data=table).json["records"]
    results = [result for draw in record["draws"] for result in draw["results"]]
    question = {"setting": "1e5", "patient": record["patient"], "results": results, "labs": record["orders"]}
    assert client.post("/api/advice", json=question).json["reasons"] == [
        "magnesium: Mg: a date may be mistyped, since the rows have a gap of over a week"
    ]
