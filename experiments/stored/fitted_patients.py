"""The patients that a run's models were fitted or tuned on, who must never judge those models."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from ...cohorts import Cohort, in_split, load_cohort
from ...cohorts.digests import DIGEST_BYTES, recognise, stay_digests
from ...cohorts.stand_in import with_stand_ins
from ...common.errors import DrawlessError
from ...common.store import reading
from .folder import RunFolder
from .unlearned import MAX_CHAIN

_NONE = np.zeros(0, np.uint64)
# Data counts as a copy under the same ids if recognition and the split disagree on this share at most.
_COPY_TOLERANCE = 0.01
# Data overlaps with a run's if this share of its patients is recognised, which chance never brings about.
_OVERLAP_SHARE = 0.01


class FittedPatients(NamedTuple):
    """Digests of the stays that a run learned from."""

    fitted: np.ndarray = _NONE
    """Of those that shaped its weights, also in any run that it started from."""
    tuned: np.ndarray = _NONE
    """Of its calibration patients, who shaped only its settings."""
    complete: bool = True
    """False if some of them could not be worked out."""

    def with_own(self, cohort: Cohort) -> Self:
        """Add a run's own patients, from its whole stays, to the weights' patients that it inherits."""
        return self._replace(
            fitted=np.union1d(self.fitted, stay_digests(cohort.select(shapes_weights(cohort)))),
            tuned=stay_digests(cohort.select(in_split(cohort, "calibration"))),
        )

    def as_file(self) -> bytes:
        """Return the content of the run's file, which holds (digests, `DIGEST_BYTES`) arrays of bytes."""
        arrays = {}
        for name, digests in (("fitted", self.fitted), ("tuned", self.tuned)):
            arrays[name] = digests.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :DIGEST_BYTES].copy()
        return safetensors.numpy.save(arrays)


class Overlap(NamedTuple):
    """Which of a cohort's patients a run has seen."""

    seen: np.ndarray
    """(stays,) whether the stay's patient is, or may well be, among them."""
    is_copy: bool
    """Whether the cohort is the run's own under the same ids, but for a few results or patients."""


def shapes_weights(cohort: Cohort) -> np.ndarray:
    """Tell for each stay whether a run on this cohort fits its models on it, or picks their epoch by it."""
    return in_split(cohort, "train") | in_split(cohort, "stopping")


def fitted_patients(run: RunFolder, depth: int = 0) -> FittedPatients:
    """Read a run's digests. Where it has none, as in format 1, work them out from its source."""
    if run.provenance.evaluates:
        return _of_earlier(run.provenance.evaluates, depth)
    path = run.paths.fitted_patients
    if not path.exists():
        return _rebuilt(run, depth)
    with reading(path):
        stored = safetensors.numpy.load(path.read_bytes())
        padding = ((0, 0), (0, 8 - DIGEST_BYTES))
        fitted, tuned = (np.pad(stored[name], padding).view("<u8").ravel() for name in ("fitted", "tuned"))
    return FittedPatients(fitted, tuned, complete=not run.provenance.fitted_patients_unknown)


def overlap(cohort: Cohort, digests: np.ndarray, by_id: np.ndarray) -> Overlap:
    """Find the patients of whom any stay has one of a run's digests.

    Args:
        cohort: Whole stays, on the run's labs.
        digests: Those of the stays to look for.
        by_id: (stays,) which stays those would be, if the cohort were the run's own under the same ids.
    """
    patient_ids = cohort.stays["patient_id"].to_numpy()
    _, first_stay, patient = np.unique(patient_ids, return_index=True, return_inverse=True)
    matched, distinctive = (np.bincount(patient, stays) > 0 for stays in recognise(cohort, digests))
    if not matched.any() or matched.mean() < _OVERLAP_SHARE:
        return Overlap(matched[patient], is_copy=False)
    expected = by_id[first_stay]
    disagreeing = (matched != expected)[distinctive]
    if disagreeing.sum() <= max(1, _COPY_TOLERANCE * len(disagreeing)):
        return Overlap((matched | expected)[patient], is_copy=True)
    # Among patients that the run has seen, one with too few results to tell may be another of them.
    return Overlap((matched | ~distinctive)[patient], is_copy=False)


def _rebuilt(run: RunFolder, depth: int) -> FittedPatients:
    provenance, data = run.provenance, run.config.data
    inherited = _of_earlier(run.config.start_from, depth)
    try:
        cohort = load_cohort(data, stored=True)
    except (DrawlessError, OSError):
        return inherited._replace(tuned=_NONE, complete=False)
    rebuilt = inherited.with_own(with_stand_ins(cohort, provenance.labs).with_labs(run.catalogue))
    return rebuilt._replace(complete=inherited.complete and run.is_as_it_was(cohort))


def _of_earlier(path: str | None, depth: int) -> FittedPatients:
    if not path:
        return FittedPatients()
    # Folders that were moved about can make a chain lead in a circle.
    if depth >= MAX_CHAIN:
        return FittedPatients(complete=False)
    try:
        return fitted_patients(RunFolder(Path(path)), depth + 1)
    except DrawlessError:
        return FittedPatients(complete=False)
