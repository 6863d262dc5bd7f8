"""Labs far smaller or larger than the built-in ones, and labs below zero."""

from dataclasses import replace

import numpy as np
import pytest

from drawless.agents import Guards
from drawless.cohorts import DataSettings, load_cohort, split
from drawless.envs import Observation, Replay, Rules
from drawless.envs.movement import RecentResults
from drawless.predictors import Fitting, Reward, predictor_kind
from drawless.predictors.models.history import History, measure_scales
from drawless.predictors.record import Record
from drawless.predictors.registry import PREDICTORS

LABS = {
    "Tiny": {"normal": [0, 0.004], "panel": "basic"},
    "Huge": {"normal": [150_000, 400_000], "panel": "basic"},
    "Signed": {"normal": [-3, 1], "panel": "basic"},
}


@pytest.fixture(scope="module")
def unusual():
    cohort = load_cohort(DataSettings(synthetic_patients=60, add_labs=LABS))
    return cohort.with_labs(cohort.catalogue.select(LABS)).episodes().capped(6)


def test_each_result_comes_back_from_its_encoding_to_its_last_digit(unusual):
    record = Record(unusual)
    history = History(measure_scales(record))
    assert history.resolution.tolist() == pytest.approx([1e-4, 1, 0.01])
    assert (np.abs(history.decode(history.encode(record.values)) - record.values) < history.resolution).all()


@pytest.mark.parametrize("name", PREDICTORS)
def test_every_predictor_predicts_them_on_their_own_scale(name, unusual):
    kind = predictor_kind(name)
    brief = {"training": {"epochs": 1}, "rounds": 2}
    options = kind.Options(**{key: value for key, value in brief.items() if key in kind.Options.model_fields})
    predictor = kind(options, unusual.catalogue, Reward())
    predictor.fit(split(unusual, "train"), split(unusual, "stopping"), Fitting())
    replay = Replay(unusual, predictor, Rules())
    prediction = replay.predict(replay.start(np.arange(len(unusual)))).prediction
    assert np.isfinite(prediction.necessity).all()
    assert not unusual.catalogue.abnormal(np.median(prediction.value, axis=0), np.array(0)).any()


def test_a_value_beyond_the_observations_scale_is_guarded(unusual, no_change):
    values = unusual.draws.values.copy()
    values[unusual.draws.offsets[:2]] = [[0.3, 200_000, 0], [0.5, 200_000, 0]]
    far_out = replace(unusual, draws=replace(unusual.draws, values=values))
    replay = no_change(far_out)
    observation = Observation.of(replay.observe(replay.predict(replay.start(np.arange(2)))))
    claims = Guards(moving=False).claims(observation, RecentResults.none(2, 3), unusual.catalogue)
    assert claims["off_scale"].tolist() == [[False, False, False], [True, False, False]]
