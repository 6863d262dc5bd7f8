"""The fit of forecasts by lab and by source, and the verdict that a cohort is unlike the training data."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import CATALOGUE
from drawless.experiments.evaluation.lab_fit import lab_fit


def fit(rng, patients, draws, *, abnormal=0.3, changes=0.04, coverage=0.9, together=False, labs=("Na", "K")):
    """The table for forecasts of 30% abnormal and 4% sharp changes, where the first lab has other rates."""
    stay, lab, _ = np.indices((patients, len(labs), draws)).reshape(3, -1)

    def happens(rate, usual):
        luck = rng.random((patients, len(labs), 1 if together else draws))
        return np.broadcast_to(luck, (patients, len(labs), draws)).ravel() < np.where(lab == 0, rate, usual)

    trace = pd.DataFrame({"stay": stay, "lab": lab, "p_abnormal": 0.3, "p_change": 0.04, "low": 0, "high": 1})
    trace = trace.assign(abnormal=happens(abnormal, 0.3), changes=happens(changes, 0.04))
    trace["value"] = np.where(happens(coverage, 0.9), 1, 2)
    stays = pd.DataFrame({"patient_id": np.arange(patients).astype(str)})
    return lab_fit(trace, SimpleNamespace(stays=stays, catalogue=CATALOGUE.select(labs))), trace


@pytest.mark.parametrize(
    ("rates", "check"),
    [
        ({"abnormal": 0.42}, "abnormal"),
        ({"abnormal": 0.18}, "abnormal"),
        ({"changes": 0.1}, "important_events"),
        ({"changes": 0}, "important_events"),
        ({"coverage": 0.78}, "coverage"),
    ],
)
def test_a_lab_that_is_far_from_its_forecasts_is_unlike_and_no_other(rates, check):
    table, trace = fit(np.random.default_rng(0), 300, 8, **rates)
    assert table["unlike"].tolist() == [True, False]
    assert [name for name in table.filter(like="_differs") if table[name].any()] == [f"{check}_differs"]
    by_lab = (
        trace.assign(covered=trace["value"] == 1).groupby("lab")[["abnormal", "changes", "covered"]].mean()
    )
    assert table[["abnormal", "important_events", "coverage"]].to_numpy() == pytest.approx(by_lab.to_numpy())
    assert table.filter(like="_expected").to_numpy() == pytest.approx(np.tile([0.3, 0.04, 0.9], (2, 1)))


def test_a_small_misfit_is_tolerated_however_many_results_show_it():
    table, _ = fit(np.random.default_rng(0), 2000, 20, abnormal=0.33, changes=0.05, coverage=0.87)
    assert table["abnormal_low"].iloc[0] > 0.3
    assert not table["unlike"].any()


def test_a_patients_results_count_together():
    rng = np.random.default_rng(0)
    # Taken one by one, 40 equal results of each of 60 patients would be off in most cohorts.
    tables = [fit(rng, 60, 40, together=True)[0] for _ in range(60)]
    is_off = [table["abnormal_differs"].any() for table in tables]
    is_outside_tolerance = [(abs(table["abnormal"] - 0.3) > 0.06).any() for table in tables]
    assert np.mean(is_outside_tolerance) > 0.3
    assert np.mean(is_off) <= 0.05
    assert np.mean([table["unlike"].any() for table in tables]) <= 0.05


def test_small_groups_and_predictors_without_intervals_have_no_rows():
    table, trace = fit(np.random.default_rng(0), 10, 8)
    assert table.empty
    assert lab_fit(trace.drop(columns="low"), None).empty
