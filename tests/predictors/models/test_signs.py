"""What the forecaster reads besides the decided labs, against hand-worked stays."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import DataSettings, TimeSeries, load_cohort
from drawless.predictors.models import signs

ALL = ("vitals", "other_labs", "clock")
MEASURES = [*signs.VITALS, *signs.OTHER_LABS]
DRAWS = [(0, 140, 10.0), (12, 139, 9.5), (24, None, 9.0)]


def series(**by_name):
    """One stay's series, from the (hours, value) pairs of each measure."""
    hours = sorted({hour for pairs in by_name.values() for hour, _ in pairs})
    values = [[dict(pairs).get(hour, np.nan) for pairs in by_name.values()] for hour in hours]
    return TimeSeries.from_rows(tuple(by_name), 1, np.zeros(len(hours)), np.array(hours, float), values)


def features_of(name, cohort, inputs=ALL):
    """The level, recency and change of a measure at each draw."""
    first = signs.MEASURE_FEATURES * MEASURES.index(name)
    return signs.signs_before_draws(cohort, inputs)[:, first : first + signs.MEASURE_FEATURES].T


@pytest.fixture
def stay(by_hand):
    return by_hand(("Na", "Hgb"), DRAWS)


def test_a_vital_sign_is_its_mean_over_six_hours_or_else_its_last_value(stay):
    pulse = [(2, 50), (7, 100), (11, 104), (12, 200), (13, 119)]
    level, recency, change = features_of("heart_rate", replace(stay, vitals=series(heart_rate=pulse)))
    at_12, at_24 = np.arcsinh((102 - 85) / 17), np.arcsinh((119 - 85) / 17)
    assert recency == pytest.approx([0, np.exp(-1 / 48), np.exp(-11 / 48)])
    assert level == pytest.approx(recency * [0, at_12, at_24])
    assert change == pytest.approx([0, 0, at_24 - at_12])


def test_a_gas_is_its_last_value_strictly_before_the_draw(stay):
    gases = series(pCO2=[(-1, 47), (10, 61), (11, 33), (12, 90)])
    level, recency, _ = features_of("pCO2", replace(stay, other_labs=gases))
    assert level / recency == pytest.approx(np.arcsinh([1, -1, 50 / 7]))


def test_glucose_counts_only_if_it_was_taken_apart_from_every_draw(stay):
    with_panel, apart = [(0, 400), (12, 400), (13, 400)], [(18, 170)]
    cohort = replace(stay, other_labs=series(Glucose=with_panel + apart))
    level, recency, _ = features_of("Glucose", cohort)
    assert recency == pytest.approx([0, 0, np.exp(-6 / 48)])
    assert level[2] == pytest.approx(recency[2] * np.arcsinh(1))
    # Where no lab of the basic panel is decided, no omission could have hidden them.
    assert features_of("Glucose", cohort.with_labs(cohort.catalogue.select(["Hgb"])))[1, 1] > 0


def test_a_decided_lab_and_the_rest_of_its_panel_are_no_inputs(stay):
    liver = replace(stay, other_labs=series(AST=[(0, 500), (12, 600)], ALT=[(5, 300)]))
    assert features_of("AST", liver).any() and features_of("ALT", liver).any()
    catalogue = DataSettings(add_labs=["ALT"]).catalogue().select(["Na", "Hgb", "ALT"])
    assert not signs.signs_before_draws(liver.with_labs(catalogue), ALL).any()


def test_the_clock_is_that_of_the_draw_and_unknown_is_zero(stay):
    at_six = replace(stay, stays=stay.stays.assign(clock=6.0))
    np.testing.assert_allclose(signs.signs_before_draws(at_six, ALL)[:, -2], [1, -1, 1], atol=1e-6)
    assert not signs.signs_before_draws(at_six, ["vitals"]).any()
    assert not signs.signs_before_draws(replace(stay, stays=stay.stays.assign(clock=np.nan)), ALL).any()


def test_a_stays_features_do_not_depend_on_other_stays(episodes):
    together = signs.signs_before_draws(episodes, ALL)
    assert together[:, : -signs.CLOCK_FEATURES].any()
    for position in (0, 17, len(episodes) - 1):
        alone = signs.signs_before_draws(episodes.select(np.array([position])), ALL)
        np.testing.assert_allclose(alone, together[episodes.draws.stay == position], atol=1e-5)


def exported(*more, **settings):
    """One stay of three morning draws, read from an export that also has `more` rows."""
    rows = [(f"2024-03-0{day} 06:10", lab, value) for day in "123" for lab, value in (("Na", 140), ("K", 4))]
    table = pd.DataFrame([*rows, *more], columns=["time", "lab", "value"]).assign(patient_id="a")
    return load_cohort(DataSettings(path=table, **settings)).episodes()


@pytest.mark.parametrize(("name", "value"), [("Lactate", 3), ("heart_rate", 120)])
def test_a_result_with_only_a_date_is_known_from_the_next_day(name, value):
    _, recency, _ = features_of(name, exported(("2024-03-02", name, value)))
    assert (recency > 0).tolist() == [False, False, True]


def test_glucose_with_only_a_date_may_be_the_panels_and_is_never_read():
    assert not features_of("Glucose", exported(("2024-03-02", "Glucose", 300))).any()


def test_what_a_hospitals_own_panel_reports_is_no_input():
    albumin, excess = ("2024-03-02 06:10", "Albumin", 2), ("2024-03-02 06:10", "BaseExcess", -9)
    assert features_of("Albumin", exported(albumin)).any()
    assert not features_of("Albumin", exported(albumin, panels={"CMP": {"price": 10}})).any()
    gas = ("2024-03-02 06:10", "pH", 7.2)
    assert features_of("BaseExcess", exported(excess, gas)).any()
    assert not features_of(
        "BaseExcess", exported(excess, gas, add_labs={"pH": {"normal": [7.35, 7.45]}})
    ).any()
