"""A ward whose savings, misses and list are worked out by hand, and a search on made-up patients."""

import html
import re

import pandas as pd
import pytest

from drawless.agents import policy_kind
from drawless.cohorts import load_cohort
from drawless.cohorts.savings import Savings
from drawless.common.errors import DrawlessError
from drawless.experiments import run
from drawless.experiments.cli import main
from drawless.experiments.evaluation.by_order import order_tables
from drawless.experiments.evaluation.counts import trace_decisions
from drawless.experiments.report.proposals import proposals
from drawless.experiments.report.run_tables import RunTables
from drawless.experiments.stored.results import read_results

RULES = {
    "BMP": {"last": {"K": [3.8, 4.8]}, "within_hours": 30},
    "magnesium": {"last": {"Mg": [1.8, 2.6]}, "within_hours": 48},
    "CBC": {"last": {"Hgb": {"min": 90, "unit": "g/L"}}, "within_hours": 30},
}
USUAL = {"Na": 140, "K": 4.0, "Mg": 2.0, "Hgb": 12.0}
# All three panels are skipped on the 2nd, when an INR keeps the needle in, and on the 4th, when none does.
STEADY = {"01 06:10": USUAL, "02 06:10": USUAL | {"INR": 1.0}, "03 06:10": USUAL, "04 06:10": USUAL}
BLEEDER = "=HYPERLINK(1)<b>"
WARD = {f"steady {number}": STEADY for number in range(30)} | {
    # The first fall is skipped, with its tube and needle. The second count is 36 hours on, and so is drawn.
    BLEEDER: {"01 06:10": USUAL, "02 06:10": {"Hgb": 6.5}, "02 18:10": {"Hgb": 6.8}},
    # K is outside its rule's range, so the tube is filled, and only the magnesium is skipped.
    "007": {"01 08:00": USUAL | {"K": 5.0, "Mg": 1.9}, "02 08:00": {"Na": 140, "K": 5.0, "Mg": 1.3}},
    # The fall is seen after 31 hours. The rule would skip the next count, but Hgb is moving.
    "guarded": {"01 06:00": USUAL | {"Hgb": 14.0}, "02 13:00": {"Hgb": 11.5}, "02 22:00": {"Hgb": 11.4}},
}
ONLY_RULES = {
    "predictors": {"forecaster": {"policies": ["rules"], "guarded": True}, "lstm": False},
    "workers": 1,
}


def export(ward):
    rows = [
        (patient, f"visit {number}", f"2024-03-{time}", lab, value, "M", 60)
        for number, (patient, draws) in enumerate(ward.items())
        for time, results in draws.items()
        for lab, value in results.items()
    ]
    return pd.DataFrame(rows, columns=["patient_id", "stay_id", "time", "lab", "value", "sex", "age"])


def run_rules(ward, folder, rules=RULES):
    export(ward).to_csv(folder / "ward.csv", index=False)
    config = {"extends": "stewardship", "data": folder / "ward.csv", "policies": {"rules": {"skip": rules}}}
    # A run gives advice only if it has a policy that uses the forecaster.
    changes = {"decisions": True, "predictors.forecaster.policies": ["rules", "threshold"]}
    return run(config | ONLY_RULES, folder / "run", changes)


def text_of(page):
    return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", page.read_text("utf-8")).split()))


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    return run_rules(WARD, tmp_path_factory.mktemp("ward"))


def test_each_order_saves_and_misses_what_was_worked_out(worked):
    orders = read_results(worked).tables["orders"].set_index("order")
    expected = {
        "ordered": [91, 91, 94, 276],
        "omitted": [60, 61, 61, 182],
        "money": [60 * 8.5, 61 * 6.5, 61 * 6.5, 1303],
        "millilitres": [60 * 2.5, 60 * 2.5, 61 * 4, 544],
        "needles": [10, 10, 11, 31],
        "important": [0, 1, 3, 4],
        "omitted_important": [0, 1, 1, 2],
        "new_criticals": [0, 0, 1, 1],
        "omitted_new_criticals": [0, 0, 1, 1],
    }
    assert orders.index.tolist() == ["basic", "magnesium", "blood count", "all orders"]
    for name, column in expected.items():
        assert orders[name].tolist() == pytest.approx(column), name


def test_the_leaderboard_agrees(worked):
    row = read_results(worked).tables["leaderboard"].iloc[0]
    assert row["panels_avoided"] == pytest.approx(182 / 276)
    assert row["cost_avoided"] == pytest.approx(1303 / (91 * 8.5 + 185 * 6.5))
    assert row["needles_avoided"] == pytest.approx(31 / 95)
    assert row["important_hidden"] == 0.5


def test_the_missed_cases_are_listed_under_the_sources_ids_and_times(worked):
    assert (worked / "missed.csv").read_text("utf-8-sig").splitlines() == [
        "predictor,policy,seed,patient_id,stay_id,time,panel,lab,unit,last_seen_time,last_seen_value,"
        "hidden_value,harm,hours_to_next_check,next_value",
        "forecaster,rules,0,007,visit 31,2024-03-02 08:00,magnesium,Mg,mg/dL,2024-03-01 08:00,1.9,1.3,"
        "action limit,,",
        f"forecaster,rules,0,'{BLEEDER},visit 30,2024-03-02 06:10,blood count,Hgb,g/dL,2024-03-01 06:10,12.0,"
        "6.5,new critical; sharp change; action limit,12.0,6.8",
    ]


def test_the_ward_list_follows_the_rules_and_their_guards(worked, tmp_path):
    order = ["--policy", "rules", "--labs", "BMP,Mg,CBC", "--at", "+6h", "--csv", str(tmp_path / "list.csv")]
    assert main(["advise", str(worked), str(worked.parent / "ward.csv"), *order]) == 0
    listed = pd.read_csv(tmp_path / "list.csv", dtype=str).set_index(["patient_id", "panel"])
    assert listed["advice"].unstack()[["basic", "magnesium", "blood count"]].T.to_dict("list") == {
        **{f"steady {number}": ["skip", "skip", "skip"] for number in range(30)},
        # Na, K and Mg are 42 hours old.
        f"'{BLEEDER}": ["draw", "skip", "draw"],
        # Hgb is exactly 30 hours old.
        "007": ["draw", "draw", "draw"],
        "guarded": ["draw", "skip", "draw"],
    }
    assert listed.loc[("steady 0", "basic"), "verdict"] == "no draw needed"


def test_the_page_of_courses_puts_the_gravest_first_and_keeps_ids_as_text(worked):
    page = worked / "missed.html"
    assert "(1)<b>" not in page.read_text("utf-8")
    assert re.findall(r"\), patient (\S+), stay", text_of(page)) == [BLEEDER, "007"]
    assert "Last seen as 12. Checked 12 h later, as 6.8." in text_of(page)
    assert "Last seen as 1.9. Not checked again." in text_of(page)


def test_only_private_files_name_a_patient(worked):
    naming = {path for path in worked.rglob("*") if path.is_file() and b"HYPERLINK" in path.read_bytes()}
    assert {path.name for path in naming} - {"decisions.parquet"} == {"missed.csv", "missed.html"}
    assert {path.stat().st_mode & 0o777 for path in naming} == {0o600}


@pytest.mark.parametrize("name", ["committee.html", "report.html"])
def test_the_committee_is_told_not_to_adopt_rules_that_miss_too_much(worked, name):
    text = text_of(worked / name)
    assert "For the committee Change no order: nothing here saves a panel within the stated risk." in text
    assert (
        "Your rules would have stopped 65.9% of the repeat orders, and missed 50.0% of the important" in text
    )
    assert "Not shown to be safe: Skip blood count if the last Hgb was 90 g/L or more" in text
    assert "your rules, which were applied as given" in text
    assert "chosen without that patient" not in text
    assert "In 30 of the 95 repeat draws, another test keeps the needle in" in text
    assert "Most often that is coagulation (30)." in text


def test_the_committees_page_prints_whole_on_two_sheets_at_most(worked, layout_faults, report_page):
    assert layout_faults(worked / "committee.html") == []
    report_page.emulate_media(media="print")
    assert len(re.findall(rb"/Type /Page\b", report_page.pdf(format="Letter"))) in (1, 2)


def test_an_order_of_a_few_patients_is_withheld_with_one_that_would_give_it_away(no_change):
    rare = {"rare": {"01 06:00": USUAL | {"PO4": 3.0}, "02 06:00": {"PO4": 3.1, "Lactate": 1.0}}}
    replay, kind = no_change(load_cohort(export(WARD | rare)).episodes()), policy_kind("rules")
    policy = kind(replay.layout, kind.Options(skip=RULES | {"phosphate": {"within_hours": 48}}))
    savings = Savings().for_labs(replay.catalogue)
    tables = order_tables(replay, policy, 0, trace_decisions(replay, policy, 0), savings)
    assert tables["orders"]["order"].tolist() == ["magnesium", "blood count", "all orders"]
    assert tables["kept_needles"]["test"].tolist() == ["all draws", "any test", "coagulation"]


def test_a_rule_for_a_panel_that_the_data_lacks_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(DrawlessError, match="unknown panel 'phosphate'"):
        run_rules(WARD, tmp_path, {"phosphate": {"within_hours": 24}})
    assert not (tmp_path / "run").exists()


def test_the_rules_found_run_again_with_the_same_result(tmp_path, monkeypatch):
    # The charts take most of a small run's time, and have no part in this.
    monkeypatch.setattr("drawless.experiments.report.comparison.sections", lambda run: [])
    changes = {
        "data.synthetic_patients": 60,
        "max_draws": 8,
        "data.ranges.Mg.action": [1.4, 3],
        "data.add_labs": ["Glucose"],
        "guards.stale_hours": 30,
    }
    first = run({"extends": "stewardship", "folds": 2} | ONLY_RULES, tmp_path / "first", changes)
    moved = (first / "rules.yaml").rename(tmp_path / "rules.yaml")
    again = run({"extends": str(moved)} | ONLY_RULES, tmp_path / "again")
    found, written = (read_results(folder).tables for folder in (first, again))
    assert written["order_rules"]["words"].tolist() == found["order_rules"]["words"].tolist()
    printed, total = found["order_rules"].sum(numeric_only=True), written["orders"].iloc[-1]
    assert total["omitted"] == printed["omitted"] > 0
    assert total["omitted_important"] == printed["omitted_important"]
    assert not (first / "missed.csv").exists()
    # So few patients show nothing to be safe, and the same patients cannot do so on a second look.
    assert "# Not shown to be safe: Skip" in moved.read_text("utf-8")
    assert [proposals(RunTables(read_results(each)))[0].is_in_sample for each in (first, again)] == [
        False,
        True,
    ]
