"""What a forecast may read beside the labs: the other labs, and the time of day."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drawless.cohorts import DataSettings, DrawlessError, describe, load_cohort
from drawless.common.overrides import validated

DATED = "patient_id,time,K\n1,2024-07-01 {}\n1,2024-07-03 {}"


def test_other_labs_are_read_without_the_outcomes_and_stamped_when_their_hour_ends(load, listed):
    cohort = load(
        """
        patient_id,time,lab,value
        1,0.5,K,4
        1,0.7,Lactate,2
        1,1.4,Lactate,3
        1,0.2,Urine,150
        """
    )
    assert listed(cohort, "other_labs") == [("1-1", 0, "Urine", 150), ("1-1", 1, "Lactate", 2.5)]


@pytest.mark.parametrize(("hours", "stamps"), [((0, 1, 2), [1, 2, 3]), ((0, 1.5, 3), [0, 2, 3])])
def test_a_row_of_an_hourly_table_is_known_only_when_its_hour_is_over(hours, stamps, load):
    cohort = load("patient_id,time,K,Lactate,HR\n" + "".join(f"1,{hour},{4 + hour},2,80\n" for hour in hours))
    assert cohort.draws.hours.tolist() == list(hours)
    assert cohort.vitals.hours.tolist() == cohort.other_labs.hours.tolist() == stamps


def test_physionet_2019_stamps_other_labs_like_its_vitals(write):
    cohort = load_cohort(write("a/p1.psv", "HR|Lactate|Potassium|ICULOS\n80|2|4|1\n90|3|5|2").parent)
    assert cohort.draws.hours.tolist() == [0, 1]
    assert cohort.vitals.hours.tolist() == cohort.other_labs.hours.tolist() == [1, 2]
    assert cohort.stays["clock"].isna().all()


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30)), max_size=12), st.sampled_from([1, 1.3]))
def test_a_lab_that_is_dropped_lies_where_a_reader_puts_it(listed, cells, step):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(sorted({(0, 0), *cells}), columns=["patient_id", "time"])
    table = table.assign(time=table["time"] * step, K=3 + table.index / 10, INR=1 + table.index / 10, pH=7.3)
    table.loc[1:, ["INR", "pH"]] = table[["INR", "pH"]].mask(rng.random((len(table), 2)) < 0.4)
    read = load_cohort(table)
    dropped = load_cohort(DataSettings(path=table, add_labs=["INR"])).with_labs(read.catalogue)
    assert sorted(listed(dropped, "other_labs")) == sorted(listed(read, "other_labs"))


def test_an_other_lab_in_a_doubtful_unit_costs_only_that_lab(load):
    table = "patient_id,time,K,Glucose,Lactate\n" + "".join(f"1,{6 * n},4,6.5,2\n" for n in range(25))
    cohort = load(table)
    assert cohort.other_labs.names == ("Lactate",)
    assert "set `data.units.Glucose`" in describe(cohort)
    assert load(table, units={"Glucose": "mmol/L"}).other_labs.values[0, 0] == pytest.approx(117.1, abs=0.01)
    with pytest.raises(DrawlessError, match=r"data\.units\.Glucose"):
        load(table, outcomes=True)


@pytest.mark.parametrize(
    ("written", "zone", "clock", "an_hour_later"),
    [
        ("06:30", None, 6.5, "2024-07-01 07:30"),
        ("06:30", "Asia/Tokyo", 6.5, "2024-07-01 07:30"),
        ("06:30:00+05:30", None, 6.5, "2024-07-01 07:30 UTC+05:30"),
        ("02:30:00Z", None, np.nan, "2024-07-01 03:30 UTC"),
        ("02:30:00Z", "America/Chicago", 21.5, "2024-06-30 22:30 UTC-05:00"),
        ("", None, np.nan, "2024-07-01"),
    ],
)
def test_the_clock_is_local_or_unknown(written, zone, clock, an_hour_later, load):
    cohort = load(DATED.format(f"{written},4", f"{written},5"), time_zone=zone)
    assert cohort.stays["clock"].tolist() == pytest.approx([clock], nan_ok=True)
    assert cohort.episodes().source_times(np.array([0]), np.array([1.0])).tolist() == [an_hour_later]


def test_a_frames_own_zone_gives_the_clock_and_hours_give_none(load):
    times = pd.to_datetime(["2024-01-05 06:15", "2024-07-05 23:00"]).tz_localize("Europe/Berlin")
    frame = pd.DataFrame({"patient_id": ["a", "b"], "time": times, "K": 4.0})
    assert load_cohort(frame).stays["clock"].tolist() == [6.25, 23]
    elapsed = load("patient_id,time,K\n1,30,4")
    assert elapsed.stays["clock"].isna().all()
    assert elapsed.source_times(np.array([0]), np.array([1.5])).tolist() == ["31.5 h"]


def test_an_unknown_time_zone_is_refused():
    with pytest.raises(DrawlessError, match="unknown time zone 'Chicago'"):
        validated(DataSettings, {"time_zone": "Chicago"})


def test_the_synthetic_morning_round_is_in_the_morning():
    cohort = load_cohort(DataSettings(synthetic_patients=200))
    hour_of_day = (cohort.stays["clock"].to_numpy()[cohort.draws.stay] + cohort.draws.hours) % 24
    assert set(np.argsort(np.bincount(hour_of_day.astype(int)))[-3:]) <= {3, 4, 5, 6}
    assert "Lactate" in cohort.other_labs.names
