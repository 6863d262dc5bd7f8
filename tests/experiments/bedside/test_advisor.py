import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
from hypothesis import given
from hypothesis import strategies as st

from drawless.agents.registry import saved_settings
from drawless.cohorts import RACES, SEXES, DataSettings, DrawlessError, load_cohort
from drawless.experiments import Advisor
from drawless.experiments.bedside.stay import LabResult
from drawless.predictors.models import signs

READ = [*signs.VITALS, *signs.OTHER_LABS]
RISK = "policies/threshold/risk.json"


def checked(advice):
    return {lab.lab: lab.reason for lab in advice.labs.values() if lab.action == "check"}


def after(advisor, *draws, at=None, labs=None, **facts):
    stay = advisor.stay(**facts)
    for time, results in draws:
        stay.add(time, results)
    return advisor.advise(stay, at, labs)


def replayed(run, count):
    """For each evaluated draw: the facts, the visible rows before it, its hour and its decisions."""
    decisions = pd.read_parquet(run / "decisions.parquet").query(
        "predictor == 'forecaster' and policy == 'threshold'"
    )
    cohort = load_cohort(DataSettings(synthetic_patients=300))
    for stay_id in decisions["stay_id"].unique()[:count]:
        own = decisions.loc[decisions["stay_id"] == stay_id]
        stay = cohort.select((cohort.stays["stay_id"] == stay_id).to_numpy())
        facts = stay.stays.iloc[0]
        facts = {"sex": SEXES[facts["sex"]], "age": facts["age"], "race": RACES[facts["race"]]}
        record, *others = (
            pd.DataFrame(series.values, pd.Index(series.hours, name="hours"), series.names)
            .melt(var_name="lab", ignore_index=False)
            .dropna()
            .reset_index()
            for series in (stay.draws, stay.vitals, stay.other_labs)
        )
        # A mean is of the hour before its stamp, and a test at midnight sharp would count as a date.
        others[1]["hours"] -= 1 / 3600
        visible = pd.concat(
            [
                record.loc[record["hours"] < own["hours"].min()],
                own.assign(value=own["value"].mask(own["omitted"])),
                *(table.loc[table["lab"].isin(READ)] for table in others),
            ]
        )[["hours", "lab", "value"]].sort_values("hours", kind="stable")
        start = pd.Timestamp("2024-03-14") + pd.Timedelta(hours=stay.stays["clock"].iloc[0])
        for table in (visible, own := own.copy()):
            table["time"] = (start + pd.to_timedelta(table.pop("hours"), "h")).dt.round("s")
        for time, decided in own.groupby("time"):
            yield facts, visible.loc[visible["time"] < time], time, decided


def assert_same(advice, decided):
    labs = [advice.labs[lab] for lab in decided["lab"]]
    assert [lab.action == "omit" for lab in labs] == decided["omitted"].tolist()
    assert [lab.p_abnormal for lab in labs] == pytest.approx(decided["p_abnormal"].tolist(), abs=1e-3)
    assert [lab.predicted_value for lab in labs] == pytest.approx(
        decided["predicted_value"].tolist(), rel=1e-3
    )


def test_results_as_they_arrive_get_the_decisions_of_the_evaluation(small_run):
    advisor, omitted, stays = Advisor(small_run, "reduction"), [], {}
    for facts, visible, time, decided in replayed(small_run, 14):
        stay_id = decided["stay_id"].iloc[0]
        stay = stays.setdefault(stay_id, advisor.stay(**facts))
        new = visible.iloc[len(stay.entries.seconds) :]
        seconds = (new["time"] - pd.Timestamp(0)).dt.total_seconds()
        values = [None if np.isnan(value) else value for value in new["value"]]
        stay.clock = "local"
        stay.extend(map(LabResult, seconds, new["lab"], values))
        assert_same(advisor.advise(stay, time, decided["lab"]), decided)
        omitted += decided["omitted"].tolist()
    assert len(omitted) > 400
    assert 0.05 < np.mean(omitted) < 0.4


def test_a_table_of_the_visible_history_gets_the_decisions_of_the_evaluation(small_run, tmp_path):
    advisor, blanks = Advisor(small_run, "reduction"), 0
    for facts, visible, time, decided in list(replayed(small_run, 7))[::5]:
        visible.assign(**facts).sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv", index=False)
        assert_same(advisor.advise(advisor.read(tmp_path / "t.csv"), time, decided["lab"]), decided)
        blanks += visible["value"].isna().sum()
    assert blanks


@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from(["Na", "K", "Hgb"]), st.floats(0, 1.2)),
        min_size=1,
        max_size=8,
    )
)
def test_late_and_corrected_results_give_the_advice_of_a_fresh_start(eager, entries):
    usual = {"Na": 140, "K": 4, "Hgb": 10}
    draws = [(half_hours / 2, {lab: usual[lab] * share or None}) for half_hours, lab, share in entries]
    stay = eager.stay()
    for time, results in draws:
        stay.add(time, results)
        advice = eager.advise(stay)
    assert advice.labs == after(eager, *reversed(draws)).labs


def test_one_draw_is_enough_and_the_next_comes_after_the_usual_gap(eager, normal):
    advice = after(eager, (2, normal))
    assert advice.time == f"hour {2 + eager.usual_gap_hours:g}"
    assert list(advice.labs) == list(normal)
    assert not checked(advice)
    assert all(lab.low < normal[lab.lab] < lab.high for lab in advice.labs.values())


def test_the_next_draw_comes_after_a_value_that_is_charted_again_and_again(eager):
    assert after(eager, *((hour, {"Na": 140}) for hour in range(30))).seconds > 29 * 3600


def test_each_guard_gives_its_reason(eager, normal):
    del normal["Mg"]
    later = {lab: value for lab, value in normal.items() if lab != "Ca"} | {"Hgb": 6.9, "Na": None}
    assert checked(after(eager, (0, normal), (40, later), at=52)) == {
        "Na": "last seen 52 hours ago",
        "Ca": "last seen 52 hours ago",
        "Mg": "no result to go by",
        "Hgb": "the last result, 6.9, was critical; Hgb fell from 14 to 6.9 in 40 hours",
    }
    assert list(checked(after(eager, (0, normal), at=48))) == ["Mg"]


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (41, "'41' (implausible value)"),
        (-1, "'-1' (implausible value)"),
        (np.inf, "'inf' (not a number)"),
        ("hemolyzed", "'hemolyzed' (not a number)"),
        (">4", "'>4' (censored, not surely abnormal)"),
        ("4,100", "'4,100' (not a number)"),
    ],
)
def test_an_unusable_value_is_checked_until_a_usable_one_follows(eager, normal, value, why):
    draws = [(0, normal), (6, {"K": value}), (12, {"K": None})]
    assert checked(after(eager, *draws)) == {"K": f"cannot use {why}"}
    advice = after(eager, *draws, (18, {"K": 4}))
    assert not checked(advice)
    assert advice.notes == [f"Could not be used: K {why} at hour 6."]


def test_spellings_units_and_decimal_commas_change_nothing(eager, normal):
    stay = eager.stay()
    stay.add(0, {lab: value for lab, value in normal.items() if lab not in ("K", "Hgb")})
    stay.add(0, {"potassium": "4,2", "Hb": 140}, units={"Hb": "g/L"})
    assert eager.advise(stay) == after(eager, (0, normal))


@pytest.mark.parametrize(
    ("lab", "typed", "value", "problem"),
    [
        ("Cl", "104 mmol/L", 104, ""),
        ("WBC", "5,2 10^9/L", 5.2, ""),
        ("Cr", "158umol/L", 1.79, ""),
        ("Hct", "31 %", 31, ""),
        ("K", "6.9 H", 6.9, ""),
        ("K", "4.1 mg/kg", None, "'mg/kg' is not known"),
        ("lactate", "45 mg/dL", 4.995, ""),
        ("pulse", "88", 88, ""),
    ],
)
def test_a_typed_value_may_carry_its_unit(eager, lab, typed, value, problem):
    result = eager.stay().parse_result(0, lab, typed)
    assert (result.value, bool(result.problem)) == (value, bool(problem))
    assert problem in result.problem


def test_times_with_zones_are_compared_in_utc(eager, normal):
    advice = after(eager, (datetime(2024, 3, 14, 6, tzinfo=UTC), normal), at="2024-03-14 13:30+01:00")
    assert (advice.time, advice.hours_after) == ("2024-03-14 12:30 UTC", 6.5)


def test_a_sparse_start_is_left_out_as_in_the_run_and_said_so(eager, normal):
    del normal["WBC"]
    advice = after(eager, (0, {"WBC": 7}), (5, normal))
    assert list(checked(advice)) == ["WBC"]
    assert "history starts at hour 5" in advice.notes[0]
    advice = after(eager, (0, {"WBC": 7}))
    assert advice.labs["WBC"].action == "omit"
    assert "No draw holds half of the labs" in advice.notes[0]


def test_a_lab_omitted_at_the_first_draw_has_not_been_seen(eager, normal):
    assert checked(after(eager, (0, normal | {"Na": None}))) == {"Na": "no result to go by"}


def test_a_lab_without_a_forecast_and_a_child_are_checked(eager, normal):
    advice = after(eager, (0, normal), labs="sodium, lactate,Na")
    assert (list(advice.labs), list(checked(advice))) == (["Na", "Lactate"], ["Lactate"])
    assert advice.labs["Lactate"].predicted_value is None
    assert set(checked(after(eager, (0, normal), age=9)).values()) == {"the model has only seen adults"}


def test_in_panel_mode_one_doubt_checks_the_whole_panel(altered, normal):
    advice = after(Advisor(altered("rules.json", actions="panels"), 1000), (0, normal | {"Plt": "clumped"}))
    assert list(checked(advice)) == ["Hgb", "Plt", "WBC"]
    assert advice.labs["Hgb"].reason == "another lab of its panel is checked"


def test_reasons_give_the_forecasts_own_chances(small_run, eager, normal):
    results = normal | {"BUN": 70, "Hgb": 8.0}
    omit, check = (after(advisor, (0, results), at=1).labs for advisor in (eager, Advisor(small_run, 0)))
    assert omit["BUN"].reason.endswith("% likely to stay high; last seen 1 hour ago")
    assert omit["K"].reason.startswith(f"{1 - omit['K'].p_abnormal:.0%} likely to stay normal")
    assert check["Hgb"].reason.endswith("% chance of passing an action limit")


@pytest.mark.parametrize(
    ("penalty", "words"),
    [
        ("value_error", "its value is hard to predict"),
        ("critical", "chance of a critical result"),
        ("missed_transition", "chance of crossing a normal limit"),
        ("action_limit", "chance of passing an action limit"),
    ],
)
def test_the_reason_names_the_term_that_decided(altered, normal, penalty, words):
    advice = after(Advisor(altered("model.json", reward={penalty: 1e6}), 1e-9), (0, normal))
    assert all(reason.endswith(words) for reason in checked(advice).values())
    assert len(checked(advice)) > 3


def test_the_reason_counts_the_forecasters_caution(altered, normal):
    options = json.loads((altered() / "models/seed-0/forecaster/model.json").read_text())["options"]
    reasons = [
        after(Advisor(altered("model.json", options=options | {"caution": caution}), 0), (0, normal))
        .labs["Cr"]
        .reason
        for caution in (1e-6, 1e3)
    ]
    assert ["sharp change" in reason for reason in reasons] == [False, True]


@pytest.mark.parametrize(
    ("needed", "patients", "why"),
    [(2200, 31, "about 2,200 needed"), (None, 31, "no setting held"), (None, 0, "too few patients")],
)
def test_without_a_certified_risk_everything_is_checked(altered, normal, needed, patients, why):
    advisor = Advisor(altered(RISK, certified=False, patients_needed=needed, calibration_patients=patients))
    reasons = checked(after(advisor, (0, normal)))
    assert list(reasons) == list(normal)
    assert all(why in text for text in (*reasons.values(), advisor.promise.statement))


def test_a_certified_risk_is_used_and_stated_and_no_other_setting_states_one(altered, normal):
    settings = saved_settings(altered() / "models/seed-0/forecaster/policies/threshold") | {"risk": 1000}
    altered("policies/threshold/model.json", settings=settings)
    run = altered(RISK, certified=True, calibration_patients=1234)
    advisor = Advisor(run)
    assert not checked(after(advisor, (0, normal)))
    assert "at most 3% wrong calls" in advisor.promise.statement
    assert "past records of 1,234 patients" in advisor.promise.statement
    for setting in ("reduction", "return", "0.33"):
        promise = Advisor(run, setting).promise
        assert promise.setting == settings.get(setting, 0.33)
        assert promise.statement.startswith("No risk is stated")


def test_a_forecast_that_is_no_number_omits_nothing(altered, normal):
    path = altered() / "models/seed-0/forecaster/weights.safetensors"
    weights = safetensors.torch.load(path.read_bytes())
    path.write_bytes(safetensors.torch.save({name: weight * np.nan for name, weight in weights.items()}))
    with pytest.raises(DrawlessError, match="damaged"):
        after(Advisor(altered(), 1000), (0, normal))


@pytest.mark.parametrize(
    ("draws", "options", "message"),
    [
        ([], {}, "needs one earlier draw"),
        ([(0, {"Sodum": 140})], {}, "unknown lab 'Sodum'; did you mean 'Na'"),
        ([(0, {"Na": 140}), ("2024-03-14 06:00", {"Na": 140})], {}, "does not fit"),
        ([(0, {"Na": 140})], {"sex": "yes"}, "sex is"),
        ([(0, {"Na": 140})], {"age": -3}, "age is"),
        ([(0, {"Na": 140})], {"labs": []}, "at least one lab"),
        ([(0, {"Na": 140}), (6, {"Na": "?"})], {"at": 6}, "must come after"),
    ],
)
def test_mistakes_are_named(eager, draws, options, message):
    with pytest.raises(DrawlessError, match=message):
        after(eager, *draws, **options)
