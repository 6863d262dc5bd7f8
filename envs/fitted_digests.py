"""The digests of the stays that a run learned from, and finding those stays in any cohort."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from ..cohorts import Cohort, folds, in_split
from ..cohorts.digests import DIGEST_BYTES, recognise, stay_digests
from ..common.store import reading

NO_FOLD, EVERY_FOLD = -1, -2
"""In place of a fold: no model was trained on the stay, as in the stopping part, or every model was."""
_NONE = np.zeros(0, np.uint64)
# Data overlaps with a run's if this share of its patients is recognised, which chance never brings about.
_OVERLAP_SHARE = 0.01
# In a copy under the same ids, most patients that the split marks are recognised, and few of the others.
# Some are not, where a run on several sources left out a patient's twin, or kept it in another part.
_COPY_SHARE = 0.75
# Among fewer patients than this, ids could agree so well by chance.
_FEWEST_IN_COPY = 5


class FittedPatients(NamedTuple):
    """Digests of the stays that a run learned from."""

    fitted: np.ndarray = _NONE
    """Of those that shaped its weights, also in any run that it started from."""
    fold: np.ndarray = np.zeros(0, np.int8)
    """For each of `fitted`, the fold whose model was trained without it, `NO_FOLD` or `EVERY_FOLD`."""
    tuned: np.ndarray = _NONE
    """Of those who shaped only its settings."""
    complete: bool = True
    """False if some of them could not be worked out."""

    def with_own(self, cohort: Cohort, fold_count: int) -> Self:
        """Add a run's own patients, from its whole stays, to the weights' patients that it inherits."""
        fold_of_stay = folds(cohort, fold_count)
        by_fold = {fold: stay_digests(cohort.select(fold_of_stay == fold)) for fold in range(fold_count)}
        by_fold[EVERY_FOLD] = self.fitted
        stopping = stay_digests(cohort.select(in_split(cohort, "stopping")))
        fitted = np.unique(np.concatenate([stopping, *by_fold.values()]))
        fold_of_digest = np.full(len(fitted), NO_FOLD, np.int8)
        for fold, digests in by_fold.items():
            at = fitted.searchsorted(digests)
            fold_of_digest[at] = np.where(fold_of_digest[at] == NO_FOLD, fold, EVERY_FOLD)
        with_weights = self._replace(fitted=fitted, fold=fold_of_digest)
        return with_weights.with_tuned(cohort.select(in_split(cohort, "calibration")))

    def with_tuned(self, cohort: Cohort) -> Self:
        """Record the whole stays that shape a run's settings, in place of an earlier run's."""
        return self._replace(tuned=stay_digests(cohort))

    def as_file(self) -> bytes:
        """Return the content of the run's file, in which digests are (digests, `DIGEST_BYTES`) bytes."""
        arrays = {"fold": self.fold}
        for name, digests in (("fitted", self.fitted), ("tuned", self.tuned)):
            arrays[name] = digests.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :DIGEST_BYTES].copy()
        return safetensors.numpy.save(arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file that holds what `as_file` returned."""
        with reading(path):
            stored = safetensors.numpy.load(path.read_bytes())
            padding = ((0, 0), (0, 8 - DIGEST_BYTES))
            fitted, tuned = (
                np.pad(stored[name], padding).view("<u8").ravel() for name in ("fitted", "tuned")
            )
            return cls(fitted, stored["fold"], tuned)


class Overlap(NamedTuple):
    """Which of a cohort's patients a run has seen."""

    seen: np.ndarray
    """(stays,) whether the stay's patient is, or may well be, among them."""
    is_copy: bool
    """Whether the cohort is a source of the run under the same ids, but for a few results or patients."""


def shapes_weights(cohort: Cohort) -> np.ndarray:
    """Tell for each stay whether a run on this cohort fits its models on it, or picks their epoch by it."""
    return in_split(cohort, "train") | in_split(cohort, "stopping")


def overlap(cohort: Cohort, digests: np.ndarray, by_id: np.ndarray) -> Overlap:
    """Find the patients of whom any stay has one of a run's digests.

    Args:
        cohort: Whole stays.
        digests: Those of the stays to look for.
        by_id: (stays,) which stays those would be, if the cohort were the run's own under the same ids.
    """
    patient_ids = cohort.stays["patient_id"].to_numpy()
    _, first_stay, patient = np.unique(patient_ids, return_index=True, return_inverse=True)
    matched, distinctive = (np.bincount(patient, stays) > 0 for stays in recognise(cohort, digests))
    if not matched.any() or matched.mean() < _OVERLAP_SHARE:
        return Overlap(matched[patient], is_copy=False)
    expected = by_id[first_stay]
    agrees = matched == expected
    groups = [agrees[distinctive & expected], agrees[distinctive & ~expected]]
    if all(len(group) >= _FEWEST_IN_COPY and group.mean() >= _COPY_SHARE for group in groups):
        return Overlap((matched | expected)[patient], is_copy=True)
    # Among patients that the run has seen, one with too few results to tell may be another of them.
    return Overlap((matched | ~distinctive)[patient], is_copy=False)
