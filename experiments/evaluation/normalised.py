"""Scores between a floor and a reference policy, and their interquartile mean (Agarwal et al. 2021).

Everything here has a first axis of 1 + resamples: the figure itself, then its value in each resample.
"""

import numpy as np
from scipy.stats import trim_mean

from .intervals import share


def with_seeds_resampled(by_seed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw each resample's seeds with replacement from (1 + resamples, seeds). The first row stays."""
    picks = rng.integers(by_seed.shape[1], size=by_seed.shape)
    picks[0] = np.arange(by_seed.shape[1])
    return np.take_along_axis(by_seed, picks, axis=1)


def normalised(returns: np.ndarray, floor: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Scale (1 + resamples, seeds) returns so that the floor's mean over seeds is 0, and the reference's 1.

    A score is NaN where the reference is no better than the floor.
    """
    zero, one = floor.mean(axis=1, keepdims=True), reference.mean(axis=1, keepdims=True)
    return share(returns - zero, one - zero)


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Average (1 + resamples, runs) without the best and the worst quarter of the runs, rounded down."""
    return np.where(np.isnan(scores).any(axis=1), np.nan, trim_mean(np.nan_to_num(scores), 0.25, axis=1))
