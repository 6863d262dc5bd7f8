"""The patients that a run's models were fitted or tuned on, who must never judge those models."""

from ...cohorts import Cohort, DataSettings
from ...cohorts.load import load_as_stored, load_with_twins
from ...cohorts.stand_in import with_stand_ins
from ...common.errors import DrawlessError
from ...envs.fitted_digests import FittedPatients
from .folder import RunFolder
from .unlearned import MAX_CHAIN


def fitted_patients(run: RunFolder, depth: int = 0) -> FittedPatients:
    """Read a run's digests. Where it has none, as in format 1, work them out from its source."""
    if run.provenance.evaluates:
        return _of_earlier(run.provenance.evaluates, depth)
    # A portable run has no source to fall back on.
    if not (run.paths.fitted_patients.exists() or run.provenance.portable):
        return _rebuilt(run, depth)
    stored = FittedPatients.read(run.paths.fitted_patients)
    return stored._replace(complete=not run.provenance.fitted_patients_unknown)


def with_every_copy(stays: Cohort, data: DataSettings) -> Cohort:
    """Add to a run's whole stays the copies of their patients that its other sources hold.

    Two sources rarely record a stay alike, so each copy needs digests of its own.
    """
    if not data.sources():
        return stays
    return with_stand_ins(load_with_twins(data), stays.catalogue.names).with_labs(stays.catalogue)


def _rebuilt(run: RunFolder, depth: int) -> FittedPatients:
    provenance, data = run.provenance, run.config.data
    inherited = _of_earlier(run.config.start_from, depth)
    try:
        cohort = load_as_stored(data)
    except (DrawlessError, OSError):
        return FittedPatients(inherited.fitted, inherited.fold, complete=False)
    stays = with_every_copy(with_stand_ins(cohort, provenance.labs).with_labs(run.catalogue), data)
    rebuilt = (
        inherited.with_tuned(stays) if run.config.is_fixed else inherited.with_own(stays, run.config.folds)
    )
    return rebuilt._replace(complete=inherited.complete and run.is_as_it_was(cohort))


def _of_earlier(path: str | None, depth: int) -> FittedPatients:
    if not path:
        return FittedPatients()
    # Folders that were moved about can make a chain lead in a circle.
    if depth >= MAX_CHAIN:
        return FittedPatients(complete=False)
    try:
        return fitted_patients(RunFolder(path), depth + 1)
    except DrawlessError:
        return FittedPatients(complete=False)
