"""Replaying each stay with one of a run's models that was not fitted on it."""

import numpy as np

from ..cohorts import Cohort, folds
from ..cohorts.digests import recognise
from .fitted_digests import EVERY_FOLD, NO_FOLD, FittedPatients, overlap, shapes_weights


def unseen_by(stays: Cohort, known: FittedPatients, fold_count: int, is_own: bool) -> np.ndarray:
    """Find for each stay the model of a run that was trained without its patient.

    Args:
        stays: Whole stays, of every part of the split.
        known: The run's digests.
        fold_count: The run's number of folds.
        is_own: Whether the stays are known to be those that the run was trained on, under the same ids.

    Returns:
        (stays,) the fold whose model it is. `NO_FOLD` means that any model will do, and `EVERY_FOLD` that
        none will, as for a patient whose twin is in another fold.
    """
    found = overlap(stays, known.fitted, shapes_weights(stays))
    fold = folds(stays, fold_count) if is_own or found.is_copy else np.full(len(stays), NO_FOLD)
    if not found.seen.any():
        return fold
    patient_ids = stays.stays["patient_id"]

    def recognised(digests: np.ndarray) -> np.ndarray:
        return patient_ids.isin(patient_ids.to_numpy()[recognise(stays, digests).matched].tolist()).to_numpy()

    for number in (*range(fold_count), EVERY_FOLD):
        is_other = (fold != NO_FOLD) & (fold != number)
        fold = np.where(
            recognised(known.fitted[known.fold == number]), np.where(is_other, EVERY_FOLD, number), fold
        )
    if is_own or found.is_copy:
        return fold
    # These have too few results to tell whose they are.
    return np.where(found.seen & ~recognised(known.fitted), EVERY_FOLD, fold)
