"""What a run folder starts with, and the steps towards it that runs and evaluations share."""

from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from ...cohorts import Cohort, fingerprint
from ...cohorts.load import load_as_stored, load_for_model
from ...cohorts.stand_in import describe_stand_ins, stand_ins, with_stand_ins
from ...common.errors import DrawlessError
from ...common.store import FORMAT
from ..config import Config, Provenance
from ..stored.digests import outcomes_digest
from ..stored.folder import RunFolder, left_out_file

PLACEMENT = ("workers", "cluster")
"""The keys that say where a run's jobs are done, which changes nothing in their results."""
_PACKAGES = (
    "drawless",
    "gymnasium",
    "lightgbm",
    "numpy",
    "pandas",
    "scikit-learn",
    "stable-baselines3",
    "torch",
)


class Prepared(NamedTuple):
    """What a run folder starts with."""

    config: Config
    """With its provenance."""
    fitted_patients: bytes = b""
    """The content of the file of digests. Empty where the run fits no lab model."""
    left_out: bytes = b""
    """The content of the file that marks the stays which are left out. Empty where none is."""


def checked_cohort(config: Config, run: RunFolder | None) -> Cohort:
    """Load the data, and refuse settings that would do nothing. It may lack labs of the earlier `run`."""
    optional = run.provenance.labs if run and not run.provenance.portable else ()
    return load_for_model(config.data, optional)


def on_labs(cohort: Cohort, config: Config, run: RunFolder | None) -> Cohort:
    """Return the whole stays on the labs of `run`, or on their own if there is none or it is portable."""
    available = cohort.catalogue.names
    if not run or run.provenance.portable:
        return cohort
    labs = run.provenance.labs
    if not (set(labs) & set(available) or stand_ins(labs, available)):
        raise DrawlessError(f"the data has none of the labs of {run.name}: {', '.join(labs)}")
    return with_stand_ins(cohort, labs).with_labs(config.data.catalogue().select(labs))


def episodes_of(episodes: Cohort, stays: Cohort, chosen: np.ndarray) -> np.ndarray:
    """Tell for each episode whether its patient has one of the `chosen` stays."""
    return episodes.stays["patient_id"].isin(stays.stays.loc[chosen, "patient_id"]).to_numpy()


def left_out_content(config: Config, left_out: np.ndarray) -> bytes:
    """Return the content of the file that marks the (stays,) left out, or nothing if no episode is."""
    assert config.provenance, "the caller has added it"
    return left_out_file(left_out) if config.provenance.fitted_patients_left_out else b""


def with_provenance(config: Config, cohort: Cohort, labs: tuple[str, ...], **more: Any) -> Config:
    """Record the software, the data and the labs in a config, with `more` fields of its provenance."""
    in_full = load_as_stored(config.data, outcomes=True) if config.reads_outcomes else cohort
    provenance = Provenance(
        format=FORMAT,
        versions={package: version(package) for package in _PACKAGES},
        source=cohort.format,
        fingerprint=fingerprint(cohort),
        outcomes=outcomes_digest(in_full),
        results=cohort.results,
        labs=labs,
        stand_in=describe_stand_ins(labs, cohort.catalogue.names),
        **more,
    )
    return config.model_copy(update={"provenance": provenance})
