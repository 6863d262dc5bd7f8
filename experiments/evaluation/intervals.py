"""95% intervals from a Bayesian bootstrap over patients, which stay honest at small counts.

Each resample gives every patient an exponential weight. Resampling alone cannot doubt what it never saw, so
a share gets one more patient, who counts wholly against it for the lower bound and wholly for it for the
upper. With one result a patient, that is the exact (Clopper-Pearson) binomial interval.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np

RESAMPLES = 1000
_TAIL = 0.025
_BLOCK = 100


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where there is nothing to take a share of."""
    return part / np.where(whole > 0, whole, np.nan)


def patient_weights(patients: int, resamples: int = RESAMPLES, seed: int = 0) -> Iterator[np.ndarray]:
    """Yield the weights in blocks of (resamples, patients).

    The same patients always get the same weights, so differences between policies or models are paired.
    """
    rng = np.random.default_rng(seed)
    for first in range(0, resamples, _BLOCK):
        yield rng.standard_exponential((min(_BLOCK, resamples - first), patients), np.float32)


def resample_sums(patients: np.ndarray) -> np.ndarray:
    """Resample the sum of (patients, ...), giving (resamples, ...)."""
    flat = patients.reshape(len(patients), -1)
    sums = [weights @ flat for weights in patient_weights(len(patients))]
    return np.concatenate(sums, dtype=float).reshape(RESAMPLES, *patients.shape[1:])


class Estimate(NamedTuple):
    """A figure, with the bootstrap resamples that its 95% interval is read from.

    Attributes:
        value: (...) the figure itself.
        lower: (resamples, ...) the resamples that give the interval's lower end.
        upper: (resamples, ...) those that give its upper end.
    """

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of_share(
        cls, value: np.ndarray, part: np.ndarray, whole: np.ndarray, exact: np.ndarray | bool = False
    ) -> Self:
        """Estimate a share from its resampled counts. `exact` marks those that hold by construction."""
        size = _unseen_size(part, whole)
        unseen = np.multiply.outer(_unseen_weights(len(whole)), np.where(exact, 0, size))
        lower, upper = share(part, whole + unseen), share(part + unseen, whole + unseen)
        return cls(value, lower.clip(0, 1), upper.clip(0, 1))

    @classmethod
    def of_mean(cls, value: np.ndarray, total: np.ndarray, count: np.ndarray, least: float = 0) -> Self:
        """Estimate a mean that cannot be under `least`, from its resampled sums.

        Few patients spread the interval as Student's t does, and one gives none.
        """
        # Imported here, since advice loads this module and must start quickly.
        from scipy.special import ndtri, stdtrit

        patients = share(count.mean(axis=0) ** 2, count.var(axis=0)).round()
        freedom = np.where(patients > 1, patients - 1, np.nan)
        spread = stdtrit(freedom, _TAIL) / ndtri(_TAIL) * np.sqrt((patients + 1) / freedom)
        resamples = np.maximum(value + spread * (share(total, count) - value), least)
        return cls(value, resamples, resamples)

    @classmethod
    def average(cls, estimates: Sequence[Self]) -> Self:
        """Average those of several scalar estimates that have a value."""
        defined = [estimate for estimate in estimates if not np.isnan(estimate.value)] or estimates
        return cls(*(np.mean(field, axis=0) for field in zip(*defined, strict=True)))

    def complement(self) -> "Estimate":
        """Return one less the share."""
        return Estimate(1 - self.value, 1 - self.upper, 1 - self.lower)

    def less(self, other: "Estimate") -> "Estimate":
        """Return the paired difference."""
        return Estimate(self.value - other.value, self.lower - other.upper, self.upper - other.lower)

    def over(self, other: "Estimate") -> "Estimate":
        """Return the paired ratio. It has no upper bound where `other` may be zero."""
        lower, upper = share(self.lower, other.upper), share(self.upper, other.lower)
        return Estimate(share(self.value, other.value), lower, upper)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the 95% interval. They hold the estimate, and are NaN without one."""
        beyond = int(_TAIL * len(self.lower))
        lower, upper = np.sort(self.lower, axis=0), np.sort(self.upper, axis=0)
        # NaN sorts last.
        low = np.where(np.isnan(lower[-1]), np.nan, lower[beyond])
        high = np.where(np.isnan(upper[-1]), np.nan, upper[-1 - beyond])
        return np.minimum(low, self.value), np.maximum(high, self.value)


def with_intervals(estimates: Mapping[str, Estimate]) -> dict[str, np.ndarray]:
    """Return the estimates by name, followed by `NAME_low` and `NAME_high` of each."""
    columns = {name: estimate.value for name, estimate in estimates.items()}
    for name, estimate in estimates.items():
        columns[f"{name}_low"], columns[f"{name}_high"] = estimate.bounds()
    return columns


def _unseen_size(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return how many results the added patient brings, from the resampled counts of a share.

    Where all results went one way, nothing shows that they do not go together, so it is a whole patient's.
    As more patients show the rarer outcome, it falls to the number that do go together: the design effect.
    """
    # The weights have mean and variance 1, so a resampled sum's variance is the patients' sum of squares.
    results = whole.mean(axis=0)
    rate = share(part.mean(axis=0), results)
    patient = np.maximum(share(whole.var(axis=0), results), 1)
    effect = share((part - rate * whole).var(axis=0), results * rate * (1 - rate))
    effect = np.fmin(np.fmax(effect, 1), patient)
    rarer = np.where(rate < 0.5, part, whole - part)
    witnesses = np.fmin(np.nan_to_num(share(rarer.mean(axis=0) ** 2, rarer.var(axis=0))), rarer.mean(axis=0))
    return effect + (patient - effect) / (1 + witnesses)


@cache
def _unseen_weights(resamples: int) -> np.ndarray:
    """Return the added patient's weights: evenly spaced quantiles, which are less noisy than draws."""
    return -np.log((np.arange(resamples) + 0.5) / resamples)
