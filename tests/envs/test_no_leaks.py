"""Nothing hidden, and nothing that lies ahead, reaches an observation, which holds the predictions too."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import load_cohort, split
from drawless.common.paths import RunPaths
from drawless.envs import Replay
from drawless.predictors import PREDICTORS, load_predictor

SHIPPED = RunPaths("pretrained").predictor(0, "forecaster")
NOW = 4
"""The draw of each stay that is being decided."""


@pytest.fixture(params=[*PREDICTORS, "vitals"])
def predictor(request, fitted):
    if request.param == "vitals":
        return fitted("lstm", inputs=("time", "demographics", "vitals"))
    return fitted(request.param)


@pytest.fixture
def stays(episodes):
    stays = split(episodes, "test").capped(10)
    return stays.select(stays.draws.lengths > NOW + 1)


@pytest.fixture
def play(rollout):
    def at_random(stays, predictor):
        rng = np.random.default_rng(0)
        return rollout(Replay(stays, predictor), lambda batch: rng.integers(2, size=(len(batch), 12)))

    return at_random


def doubled(series, where):
    return replace(series, values=np.where(where, 2 * series.values, series.values))


def draw_numbers(stays):
    return np.arange(len(stays.draws.hours)) - stays.draws.offsets[stays.draws.stay]


def test_an_omitted_value_changes_no_observation(predictor, stays, play):
    first = play(stays, predictor)
    second = play(replace(stays, draws=doubled(stays.draws, first.omitted)), predictor)
    np.testing.assert_array_equal(second.observations, first.observations)
    assert second.rewards.sum() < first.rewards.sum()


def test_a_value_changes_only_later_observations(predictor, stays, play):
    number = draw_numbers(stays)
    first = play(stays, predictor).observations
    second = play(replace(stays, draws=doubled(stays.draws, number[:, None] >= NOW)), predictor).observations
    np.testing.assert_array_equal(second[number <= NOW], first[number <= NOW])
    necessity_and_calls = np.s_[number == NOW + 1, :24]
    assert (second[necessity_and_calls] != first[necessity_and_calls]).any()


def test_the_outcome_and_the_length_of_stay_change_no_observation(predictor, stays, play):
    fates = stays.stays.assign(died=1 - stays.stays["died"], end=1e4, sepsis_onset=1.0, icu_transfer=1.0)
    shorter = play(replace(stays.capped(NOW + 1), stays=fates), predictor).observations
    whole = play(stays, predictor).observations
    np.testing.assert_allclose(shorter, whole[draw_numbers(stays) <= NOW], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "field"), [("lstm", "vitals"), ("forecaster", "vitals"), ("forecaster", "other_labs")]
)
def test_a_sign_at_or_after_a_draw_changes_only_later_observations(name, field, fitted, stays, play):
    predictor = fitted(name, inputs=("time", "demographics", "vitals")) if name == "lstm" else fitted(name)
    series, number = getattr(stays, field), draw_numbers(stays)
    ahead = series.hours >= stays.draws.hours[number == NOW][series.stay]
    first = play(stays, predictor).observations
    for other in (doubled(series, ahead[:, None]), series.where(~ahead)):
        second = play(replace(stays, **{field: other}), predictor).observations
        np.testing.assert_allclose(second[number <= NOW], first[number <= NOW], atol=1e-6)
        assert np.abs(second - first).max() > 1e-3


def test_what_an_omitted_panel_reports_unasked_changes_no_observation(stays, play):
    """The export goes through the reader, so this holds wherever the reader puts those results."""
    table = stays.to_frame()

    def observations(factor, *made_from):
        rows = [table.query("lab == @lab").assign(lab=test, value=value) for test, lab, value in made_from]
        more = pd.concat(rows).assign(unit=None, value=lambda rows: factor * rows["value"])
        cohort = load_cohort(pd.concat([table, more])).episodes()
        return play(cohort, load_predictor(SHIPPED, catalogue=cohort.catalogue)).observations

    unasked = [("Hct", "Hgb", 30), ("MCV", "Hgb", 80), ("AnionGap", "Na", 12), ("Glucose", "Na", 120)]
    np.testing.assert_array_equal(observations(1, *unasked), observations(1.5, *unasked))
    # A gas is an order of its own, whose result is there whatever the policy does.
    gas = ("pCO2", "Na", 40)
    assert (observations(1, gas) != observations(1.5, gas)).any()


def test_a_predictors_context_is_given_no_results(fitted, stays, monkeypatch):
    predictor, given = fitted("last-value"), []
    monkeypatch.setattr(predictor, "context", lambda episodes: given.append(episodes.draws.values))
    Replay(stays, predictor)
    assert np.isnan(given).all()
    assert given[0].shape == stays.draws.values.shape
