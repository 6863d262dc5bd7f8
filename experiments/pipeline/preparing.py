"""All that is checked and worked out before a run writes anything."""

from importlib import import_module
from typing import Any

import numpy as np

from ...cohorts import Cohort, in_split, load_cohort, require_splittable
from ...cohorts.split import MIN_PATIENTS
from ...common.errors import DrawlessError
from ...envs.fitted_digests import FittedPatients, overlap, shapes_weights
from ...envs.loading import require_device
from ..config import Config
from ..stored.fitted_patients import fitted_patients, with_every_copy
from ..stored.folder import RunFolder
from ..stored.unlearned import unlearned_in_new_run
from ..studies.benchmark.tasks import Tasks
from .inheriting import earlier_run, inherited_config
from .learned_labs import require_learnable
from .prepared import Prepared, checked_cohort, episodes_of, left_out_content, on_labs, with_provenance


def prepare_run(config: Config) -> Prepared:
    """Check everything that can be checked before training, and record what the run is made from."""
    require_device(config.device)
    earlier = earlier_run(config)
    if earlier:
        config = inherited_config(config, earlier)
    if not config.compares_policies:
        cohort = load_cohort(config.data, outcomes=True)
        if config.study == "benchmark":
            Tasks(config, cohort).require_playable()
        else:
            study_module(config).require(cohort, getattr(config, config.study))
        return Prepared(with_provenance(config, cohort, cohort.catalogue.names, trained_on=cohort.format))

    cohort = checked_cohort(config, earlier)
    stays = on_labs(cohort, config, earlier)
    for name, spec in config.policies.items():
        kind = config.policy_kind(name)
        kind.check_options(spec.options(kind.Options), stays.catalogue)
    if earlier and config.is_fixed:
        return _with_fixed_predictors(config, cohort, stays, earlier)
    return _with_training(config, cohort, stays, earlier)


def study_module(config: Config) -> Any:
    """Import the module of the study that a config names."""
    return import_module(f"..studies.{config.study}", __package__)


def _with_training(config: Config, cohort: Cohort, stays: Cohort, earlier: RunFolder | None) -> Prepared:
    """Prepare a run that fits its predictors, and is judged on its test patients."""
    inherited, left_out = FittedPatients(), np.zeros(len(stays), bool)
    if earlier:
        inherited = fitted_patients(earlier)
        judging = ~shapes_weights(stays)
        left_out = judging & overlap(stays, inherited.fitted, by_id=~judging).seen
    episodes = stays.episodes()
    require_splittable(episodes)
    is_left_out = episodes_of(episodes, stays, left_out)
    if not (in_split(episodes, "test") & ~is_left_out).any():
        raise DrawlessError(f"start_from: {config.start_from} was fitted on every test patient of this data")
    train = episodes.select(in_split(episodes, "train"))
    require_learnable(config, train)
    config = with_provenance(
        config,
        cohort,
        stays.catalogue.names,
        trained_on=cohort.format,
        usual_gap_hours=_usual_gap(train),
        unlearned_labs=unlearned_in_new_run(config, train.capped(config.max_draws)),
        fitted_patients_left_out=episodes.select(is_left_out).patients,
        fitted_patients_unknown=not inherited.complete,
    )
    digests = inherited.with_own(with_every_copy(stays, config.data), config.folds).as_file()
    return Prepared(config, digests, left_out_content(config, left_out))


def _with_fixed_predictors(config: Config, cohort: Cohort, stays: Cohort, earlier: RunFolder) -> Prepared:
    """Prepare a run on an earlier run's predictors, judged on all but the patients they were fitted on."""
    for name in config.policies:
        if config.policy_kind(name).learns_by_playing:
            raise DrawlessError(f"policy '{name}' is trained by playing, which needs `fine_tune: true`")
    inherited, by_id = fitted_patients(earlier), shapes_weights(stays)
    left_out = overlap(stays, inherited.fitted, by_id).seen
    if not inherited.complete:
        # Where patients cannot be recognised, the split by id is the only protection that is left.
        left_out |= by_id
    episodes = stays.episodes()
    is_left_out = episodes_of(episodes, stays, left_out)
    judged, left_out_patients = episodes.select(~is_left_out), episodes.select(is_left_out).patients
    if judged.patients < MIN_PATIENTS:
        besides = (
            f", besides {left_out_patients:,} that {earlier.name} was fitted on" if left_out_patients else ""
        )
        raise DrawlessError(
            f"too few patients: {judged.patients} have usable stays{besides}, and a run needs at least "
            f"{MIN_PATIENTS}"
        )
    config = with_provenance(
        config,
        cohort,
        stays.catalogue.names,
        trained_on=earlier.provenance.trained_on,
        fitted_on=earlier.fitted_on,
        usual_gap_hours=_usual_gap(judged),
        split="all",
        unlearned_labs=earlier.unlearned_among(stays.catalogue.names),
        fitted_patients_left_out=left_out_patients,
        fitted_patients_unknown=not inherited.complete,
    )
    digests = inherited.with_tuned(with_every_copy(stays, config.data)).as_file()
    return Prepared(config, digests, left_out_content(config, left_out))


def _usual_gap(episodes: Cohort) -> float:
    """Compute the median time between two draws of a stay, to the hour."""
    draws = episodes.draws
    return float(np.median(np.diff(draws.hours)[np.diff(draws.stay) == 0]).round())
