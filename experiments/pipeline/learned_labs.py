"""The labs of `learn_labs`, which a forecaster learns although the run does not decide them."""

import numpy as np

from ...cohorts import Cohort, DataSettings
from ...cohorts.added_labs import by_name
from ...cohorts.load import load_as_stored
from ...common.errors import DrawlessError
from ...common.overrides import validated
from ...predictors.base import MIN_RESULTS
from ..config import Config


def with_learned_labs(config: Config, episodes: Cohort) -> Cohort:
    """Load the episodes of the same patients again, with the results of `learn_labs` as labs too."""
    added = by_name(list(config.learn_labs)) | config.data.add_labs
    settings = validated(DataSettings, dict(config.data) | {"add_labs": added}, "learn_labs")
    cohort = load_as_stored(settings)
    return cohort.select(cohort.stays["patient_id"].isin(episodes.stays["patient_id"]).to_numpy()).episodes()


def require_learnable(config: Config, train: Cohort) -> None:
    """Refuse a lab of `learn_labs` of which the training patients have too few results."""
    if not config.learn_labs:
        return
    draws = with_learned_labs(config, train).capped(config.max_draws).draws.with_columns(config.learn_labs)
    for lab, results in zip(config.learn_labs, np.isfinite(draws.values).sum(axis=0), strict=True):
        if results < MIN_RESULTS:
            raise DrawlessError(
                f"learn_labs: '{lab}' has {results} training results, and needs {MIN_RESULTS}"
            )
