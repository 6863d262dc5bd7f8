"""The forecaster on other labs, and on other kinds of data, than it was fitted on."""

from dataclasses import replace

import numpy as np
import pytest

from drawless.cohorts import Catalogue, DataSettings, TimeSeries, load_cohort, split
from drawless.common.paths import RunPaths
from drawless.envs import Replay
from drawless.predictors import Fitting, Forecaster, Record, Reward, Training, load_predictor, save_predictor
from drawless.predictors.models.history import measure_scales

SHIPPED = RunPaths("pretrained").predictor(0, "forecaster")
OWN_LAB = {"Lipase": {"unit": "U/L", "normal": [10, 140], "panel": "basic"}}


def forecasts(cohort, folder=SHIPPED):
    """Each field of the first predictions, as (draws, stays, labs), with every result checked."""
    replay = Replay(cohort, load_predictor(folder, catalogue=cohort.catalogue))
    state, steps = replay.start(np.arange(len(cohort))), []
    for _ in range(replay.steps.min()):
        pending = replay.predict(state, interval=True)
        steps.append(pending.prediction)
        state = replay.advance(pending.state, pending.known.ordered)
    return type(steps[0])(*map(np.stack, zip(*steps, strict=True)))


def briefly_fitted(catalogue, episodes, start_from=None):
    predictor = Forecaster(Forecaster.Options(training=Training(epochs=1)), catalogue, Reward())
    predictor.fit(split(episodes, "train"), split(episodes, "stopping"), Fitting(start_from=start_from))
    return predictor


@pytest.fixture(scope="module")
def with_lipase():
    return load_cohort(DataSettings(synthetic_patients=60, add_labs=OWN_LAB)).episodes().capped(4)


def test_a_lab_that_is_never_ordered_is_the_same_as_no_such_lab(episodes):
    few = episodes.capped(3).with_labs(episodes.catalogue.select(["Plt", "K", "Cr"])).episodes()
    columns = [episodes.catalogue.names.index(lab) for lab in few.catalogue.names]
    alone, among_all = forecasts(few), forecasts(few.with_labs(episodes.catalogue))
    np.testing.assert_allclose(alone.value, among_all.value[..., columns], rtol=1e-4)
    np.testing.assert_allclose(alone.necessity, among_all.necessity[..., columns], atol=1e-3)


def test_a_lab_that_it_has_not_learned_changes_no_other_forecast(with_lipase):
    known = with_lipase.catalogue.select(with_lipase.catalogue.names[:-1])
    without = replace(with_lipase, catalogue=known, draws=with_lipase.draws.with_columns(known.names))
    np.testing.assert_allclose(forecasts(with_lipase).value[..., :-1], forecasts(without).value, rtol=1e-4)
    assert "Lipase" not in load_predictor(SHIPPED, catalogue=with_lipase.catalogue).learned_labs


def test_a_lab_in_another_unit_is_not_learned(episodes):
    in_other_unit = episodes.catalogue["K"].model_copy(update={"unit": "mg/dL"})
    learned = load_predictor(SHIPPED, catalogue=Catalogue([in_other_unit])).learned_labs
    assert "Na" in learned and "K" not in learned


def test_it_learns_labs_beyond_its_own_and_keeps_them_when_saved(episodes, with_lipase, tmp_path):
    save_predictor(briefly_fitted(episodes.catalogue, with_lipase), tmp_path)
    assert load_predictor(tmp_path).catalogue == episodes.catalogue
    assert load_predictor(tmp_path).learned_labs == with_lipase.catalogue.names


def test_fine_tuning_adds_a_lab_on_its_own_scale(fitted, with_lipase, tmp_path):
    save_predictor(fitted("forecaster"), tmp_path / "before")
    tuned = briefly_fitted(with_lipase.catalogue, with_lipase, start_from=tmp_path / "before")
    save_predictor(tuned, tmp_path / "after")
    assert "Lipase" in tuned.learned_labs
    before, after = (forecasts(with_lipase, tmp_path / name) for name in ("before", "after"))
    assert np.median((after.high - after.low)[..., -1]) < np.median((before.high - before.low)[..., -1])


def test_a_finer_rounding_moves_the_edge_of_the_normal_range(by_hand):
    # Rounded to tenths, 1.24 counts as 1.2 and so as normal. In hundredths it is abnormal.
    in_tenths, in_hundredths = (
        forecasts(by_hand(["Cr"], [(0, value), (24, value), (48, value)])) for value in (1.2, 1.19)
    )
    assert in_hundredths.value[-1] == pytest.approx(in_tenths.value[-1], abs=0.02)
    assert in_hundredths.p_abnormal[-1] > in_tenths.p_abnormal[-1] + 0.05


def test_sources_that_round_differently_share_the_coarser_step(by_hand):
    rng = np.random.default_rng(0)
    stays = [[(hour, rng.uniform(0.5, 3, 1).round(digits)[0]) for hour in range(50)] for digits in (1, 2, 2)]
    assert measure_scales(Record(by_hand(["Cr"], *stays)))["resolution"] == pytest.approx([0.1])
    assert measure_scales(Record(by_hand(["Cr"], *stays[1:])))["resolution"] == pytest.approx([0.01])


def test_a_steady_stay_of_weeks_is_forecast_as_steady_without_sex_age_or_vitals(by_hand):
    rng = np.random.default_rng(0)
    draws = [(24 * day, 140 + rng.integers(-1, 2), 4.2 + rng.integers(-2, 3) / 10, 250) for day in range(90)]
    stay = by_hand(["Na", "K", "Plt"], draws)
    said = forecasts(replace(stay, stays=stay.stays.assign(sex=2, age=np.nan)))
    assert ((said.low < [140, 4.2, 250]) & (said.high > [140, 4.2, 250])).all()
    assert said.p_abnormal[5:].max() < 0.2


def test_signs_that_training_never_saw_have_no_effect(episodes, tmp_path):
    none, short = TimeSeries.empty(len(episodes)), episodes.capped(3)
    bare = replace(short, vitals=none, other_labs=none, stays=short.stays.assign(clock=np.nan))
    save_predictor(briefly_fitted(bare.catalogue, bare), tmp_path)
    np.testing.assert_array_equal(forecasts(short, tmp_path).value, forecasts(bare, tmp_path).value)
    assert (forecasts(short).value != forecasts(bare).value).any()
