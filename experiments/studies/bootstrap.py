"""Estimates with intervals, from resampling patients."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...cohorts import Cohort
from ..evaluation.intervals import Estimate, patient_weights, share, with_intervals
from ..evaluation.metrics import patient_of

_CELLS = 2_000_000


class Bootstrap:
    """The resamples of a cohort's patients. All that one `Bootstrap` measures is paired.

    A resampled value has shape (1 + resamples,): the estimate, then its value in each resample, with NaN
    where it is undefined. The methods' arguments have a row for each of the cohort's stays, unless `stay`
    gives each row's position among them.
    """

    def __init__(self, cohort: Cohort, resamples: int, seed: int) -> None:
        self._patient = patient_of(cohort)
        blocks = patient_weights(cohort.patients, resamples, seed)
        self._weights = np.hstack([np.ones((cohort.patients, 1), np.float32), *(block.T for block in blocks)])

    def patients(self, among: np.ndarray, stay: np.ndarray | None = None) -> int:
        """Count the patients who have a row in the mask `among`."""
        return len(np.unique(self._owners(stay)[among]))

    def total(self, values: np.ndarray, stay: np.ndarray | None = None) -> np.ndarray:
        """Resample the sum of `values`."""
        sums = np.bincount(self._owners(stay), values, len(self._weights))
        return (sums.astype(np.float32) @ self._weights).astype(float)

    def mean(self, values: np.ndarray, among: np.ndarray, stay: np.ndarray | None = None) -> np.ndarray:
        """Resample the mean of `values` over the rows of the mask `among`."""
        return share(self.total(np.where(among, values, 0), stay), self.total(among, stay))

    def share(
        self, name: str, hits: np.ndarray, among: np.ndarray, stay: np.ndarray | None = None
    ) -> dict[str, float]:
        """Return the `interval` of the share of `hits` among the rows of the mask `among`."""
        return share_interval(name, self.total(hits & among, stay), self.total(among, stay))

    def score(
        self, name: str, resampled: np.ndarray, cases: np.ndarray, stay: np.ndarray | None = None
    ) -> dict[str, float]:
        """Return the `interval` of a score from 0 to 1, such as an AUROC, as a share of the rarer class.

        A perfect score on a few cases is then no more certain than a perfect share of them.
        """
        rarer = self.rarer(cases, stay)
        return share_interval(name, resampled * rarer, rarer)

    def rarer(self, cases: np.ndarray, stay: np.ndarray | None = None) -> np.ndarray:
        """Total the cases, or the other rows if those are fewer."""
        return self.total(cases if cases.sum() <= (~cases).sum() else ~cases, stay)

    def auroc(self, scores: np.ndarray, cases: np.ndarray, stay: np.ndarray | None = None) -> np.ndarray:
        """Resample the area under the ROC curve with which `scores` find the mask `cases`."""

        def area(at: np.ndarray, others_at: np.ndarray, below: np.ndarray, others: np.ndarray) -> np.ndarray:
            return share((at * (below + others_at / 2)).sum(axis=0), at.sum(axis=0) * others)

        return np.concatenate([area(*counts) for counts in self._counts(scores, cases, stay)])

    def auprc(self, scores: np.ndarray, cases: np.ndarray, stay: np.ndarray | None = None) -> np.ndarray:
        """Resample the average precision, which is the area under the precision-recall curve's steps."""

        def area(at: np.ndarray, _: np.ndarray, below: np.ndarray, others: np.ndarray) -> np.ndarray:
            true_alarms = at[::-1].cumsum(axis=0)[::-1]
            all_alarms = np.maximum(true_alarms + others - below, 1e-12)
            return share((at * true_alarms / all_alarms).sum(axis=0), at.sum(axis=0))

        return np.concatenate([area(*counts) for counts in self._counts(scores, cases, stay)])

    def alarm(
        self, alarms: np.ndarray, cases: np.ndarray, stay: np.ndarray | None = None
    ) -> dict[str, float]:
        """Give the PPV, NPV, sensitivity, specificity and F1 of the mask `alarms`, each with its interval."""
        right = alarms == cases
        among = {"ppv": alarms, "npv": ~alarms, "sensitivity": cases, "specificity": ~cases}
        shares: dict[str, float] = {}
        for name, rows in among.items():
            shares |= self.share(name, right, rows, stay)
        return shares | self.score("f1", self.f1(alarms, cases, stay), cases, stay)

    def f1(self, alarms: np.ndarray, cases: np.ndarray, stay: np.ndarray | None = None) -> np.ndarray:
        """Resample the F1 score with which the mask `alarms` finds the mask `cases`."""
        return share(2 * self.total(alarms & cases, stay), self.total(alarms, stay) + self.total(cases, stay))

    def _owners(self, stay: np.ndarray | None) -> np.ndarray:
        return self._patient if stay is None else self._patient[stay]

    def _counts(
        self, scores: np.ndarray, cases: np.ndarray, stay: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """For blocks of resamples, and each score that a case has: cases at it, others at it and below it.

        Those three are (scores, block), and the fourth, all the others, is (block,). Rows are binned once,
        so that a resample costs a sparse product and no sort.
        """
        owners, levels = self._owners(stay), np.unique(scores[cases])
        # Bin 2i holds the scores between levels i - 1 and i, and bin 2i + 1 those at level i.
        place = np.searchsorted(levels, scores)
        bins = 2 * place + (np.append(levels, np.nan)[place] == scores)
        shape = 2 * len(levels) + 1, len(self._weights)
        binned = [
            sparse.csr_array((np.ones(rows.sum(), np.float32), (bins[rows], owners[rows])), shape)
            for rows in (cases, ~cases)
        ]
        step = max(_CELLS // shape[0], 1)
        for first in range(0, self._weights.shape[1], step):
            block = np.ascontiguousarray(self._weights[:, first : first + step])
            at, others = ((table @ block).astype(float) for table in binned)
            running = others.cumsum(axis=0)
            yield at[1::2], others[1::2], running[:-1:2], running[-1]


def interval(name: str, resampled: np.ndarray) -> dict[str, float]:
    """Return a resampled value's estimate and 95% interval, as `name`, `name_low` and `name_high`."""
    return as_columns(name, Estimate(resampled[0], resampled[1:], resampled[1:]))


def share_interval(name: str, part: np.ndarray, whole: np.ndarray) -> dict[str, float]:
    """Return the `interval` of one total as a share of another, widened where their counts are small."""
    return as_columns(name, share_estimate(part, whole))


def share_estimate(part: np.ndarray, whole: np.ndarray) -> Estimate:
    """Estimate one resampled total as a share of another."""
    return Estimate.of_share(share(part[0], whole[0]), part[1:], whole[1:])


def as_columns(name: str, estimate: Estimate) -> dict[str, float]:
    """Return an `Estimate` as `name`, `name_low` and `name_high`."""
    return {column: float(value) for column, value in with_intervals({name: estimate}).items()}


def in_words(row: Mapping[Any, Any] | pd.Series, name: str) -> str:
    """Write a row's estimate with its interval, such as "0.812 (95% interval 0.790 to 0.833)"."""
    return f"{row[name]:.3f} (95% interval {row[f'{name}_low']:.3f} to {row[f'{name}_high']:.3f})"
