"""The split by patient. It depends on the patient's id alone: not on row order, seed or other patients."""

from hashlib import blake2b
from typing import Literal

import numpy as np

from ..common.errors import DrawlessError
from ..common.settings import unknown
from .cohort import Cohort

Split = Literal["train", "validation", "stopping", "calibration", "test", "all"]

# Validation has two halves. `stopping` picks epochs and checkpoints. No fitting sees `calibration`, so a
# stated risk can be certified on it. Settings are tuned on both.
_BANDS = {
    "test": (0.0, 0.2),
    "validation": (0.2, 0.4),
    "stopping": (0.2, 0.3),
    "calibration": (0.3, 0.4),
    "train": (0.4, 1.0),
    "all": (0.0, 1.0),
}
MIN_PATIENTS = 30


def _places(cohort: Cohort) -> np.ndarray:
    """(stays,) each patient's place in [0, 1)."""
    ids = cohort.stays["split_id" if "split_id" in cohort.stays else "patient_id"]
    digests = b"".join(blake2b(name.encode(), digest_size=4).digest() for name in ids.tolist())
    return np.frombuffer(digests, "<u4") / 2**32


def in_split(cohort: Cohort, name: Split) -> np.ndarray:
    """Tell (stays,) whether each stay's patient belongs to the part `name`, as in `split`."""
    if name not in _BANDS:
        raise DrawlessError(unknown("split", name, list(_BANDS)))
    low, high = _BANDS[name]
    places = _places(cohort)
    return (low <= places) & (places < high)


def split(cohort: Cohort, name: Split) -> Cohort:
    """Take one part of the split by patient.

    Args:
        cohort: Any cohort.
        name: "train" (60% of patients), "validation" (20%), its halves "stopping" and "calibration", "test"
            (20%), or "all".

    Returns:
        The stays of that part's patients.
    """
    return cohort.select(in_split(cohort, name))


def folds(cohort: Cohort, count: int, part: Split = "train") -> np.ndarray:
    """Return (stays,) each patient's fold of `count`, from 0; -1 outside that part of the split."""
    low, high = _BANDS[part]
    fold = np.floor((_places(cohort) - low) / (high - low) * count).astype(np.intp)
    return np.where((fold >= 0) & (fold < count), fold, -1)


def require_splittable(cohort: Cohort) -> None:
    """Raise a `DrawlessError` if the cohort has too few patients for a run."""
    parts: tuple[Split, ...] = ("train", "stopping", "test")
    if cohort.patients < MIN_PATIENTS or not all(in_split(cohort, part).any() for part in parts):
        raise DrawlessError(
            f"too few patients to split into train, validation and test: {cohort.patients} have usable "
            f"stays, and a run needs at least {MIN_PATIENTS}, with some in each part"
        )
