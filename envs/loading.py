"""From a run folder, or from nothing at all, to a replay."""

from collections.abc import Sequence
from functools import lru_cache, partial
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from ..cohorts import Catalogue, Cohort, DataSettings, Split, load_cohort
from ..cohorts import split as part_of
from ..cohorts.data_settings import LAB_KEYS, Source, as_settings
from ..cohorts.load import lasting_path, load_as_stored, load_for_model
from ..cohorts.memory_path import InMemory
from ..cohorts.stand_in import require_measured_hct, with_stand_ins
from ..common.errors import DrawlessError
from ..common.overrides import merged, validated
from ..common.paths import PRETRAINED, RunPaths
from ..common.settings import Settings, unknown
from ..common.store import reading, require_format
from ..predictors import CrossFitted
from ..predictors.on_other_labs import load_on_labs
from ..predictors.registry import saved_catalogue
from .cross_fitting import unseen_by
from .fitted_digests import EVERY_FOLD, NO_FOLD, FittedPatients
from .layout import Layout
from .replay import Replay
from .rules import Rules

SHIPPED = Path(__file__).parent / "shipped"
"""The small LSTM that comes with the package."""
OtherData = str | Path | InMemory | Sequence[Any] | None
"""Data for a stored run to read: a path, data in memory or a list of sources. None is its own."""


def saved_config(run: str | Path) -> dict[str, Any]:
    """Read a run's config as plain values, and refuse a format that is too new."""
    path = RunPaths(run).config
    if not path.is_file():
        raise DrawlessError(f"{run} is not a run folder: it has no {path.name}")
    with reading(path):
        # Format 1 was written as YAML 1.1. Later formats mean the same in 1.1 and 1.2.
        config = yaml.safe_load(path.read_text("utf-8"))
        require_format(config["provenance"]["format"], Path(run))
        return config


def model_folder(run: str | Path, predictor: str | None, seed: int | None = None) -> Path:
    """Find the folder of a run's predictor. By default it is the first predictor's, of the first seed."""
    config = saved_config(run)
    with reading(RunPaths(run).config):
        names = [str(name) for name in config.get("predictors") or ()]
        seeds = range(config["seed"], config["seed"] + config["seeds"])
    if not names:
        raise DrawlessError(f"{run} is a {config.get('study')} study, which has no lab predictor")
    if predictor is not None and predictor not in names:
        raise DrawlessError(f"{run}: {unknown('predictor', predictor, names)}")
    if seed is not None and seed not in seeds:
        raise DrawlessError(f"{run} has no seed {seed}; it has {', '.join(map(str, seeds))}")
    return RunPaths(run).predictor(seeds[0] if seed is None else seed, predictor or names[0])


def saved_layout(folder: Path) -> Layout:
    """Return the layout of observations and actions that a stored predictor's policies were made for."""
    return Layout(saved_catalogue(folder), Rules.load(folder))


def data_settings(own: DataSettings, path: OtherData) -> DataSettings:
    """Return the settings by which a run reads other data.

    The cohort's rules, labs, panels and ranges carry over to another source. How to read the files does not.

    Args:
        own: How the run read its own source.
        path: The other data. None is the run's own source.
    """
    if isinstance(path, str | Path):
        path = lasting_path(path)
    if path is None or (isinstance(path, str) and path == own.path):
        return own
    kept = own.model_dump(include={"adults", "emergency_only", "icu_only", *LAB_KEYS})
    return DataSettings.model_validate(kept | {"path": path})


def with_ranges(catalogue: Catalogue, settings: DataSettings) -> Catalogue:
    """Lay the ranges that `settings` gives over a stored catalogue, which keeps its other limits."""
    ranges, measures = settings.ranges, settings.measures()
    return Catalogue(
        ranges[lab.name].applied_to(lab, measures) if lab.name in ranges else lab for lab in catalogue
    )


def require_device(device: str) -> None:
    """Refuse a torch device, such as "cuda", that cannot be used here."""
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise DrawlessError(f"device '{device}' is not available: {cause}") from error


def open_replay(
    run: str | Path | None = None,
    predictor: str | None = None,
    data: Source = None,
    split: Split = "train",
    run_seed: int | None = None,
    device: str = "cpu",
    cross_fitted: bool = False,
    **rules: Any,
) -> Replay:
    """Join a stored predictor to a cohort, as a replay that environments and policies can step through.

    Args:
        run: A run folder, or `pretrained`. Without one, the small LSTM that comes with the package is used.
        predictor: One of the run's predictors, by default its first.
        data: A path, data settings, a DataFrame or a cohort. By default it is the run's own source. Without
            a run, and for `pretrained`, that is the synthetic cohort. `pretrained` decides the data's own
            labs, and any other run its own.
        split: Which patients to replay.
        run_seed: Which of the run's seeds to load, by default its first.
        device: The torch device of the predictor.
        cross_fitted: Replay each stay that the predictor was trained on with the run's fold model that was
            not. A stay that every one of them has seen is left out.
        **rules: Changes to the stored `Rules`, such as `reward` or `max_draws`.
    """
    for key in rules.keys() - Rules.model_fields.keys():
        arguments = [*list(signature(open_replay).parameters)[:-1], *Rules.model_fields]
        raise DrawlessError(unknown("argument", key, arguments))
    require_device(device)
    if run is None and (predictor not in (None, "lstm") or run_seed is not None):
        raise DrawlessError(
            "without a run there is only one 'lstm'; for another predictor or seed, pass run="
        )
    if run is None and cross_fitted:
        raise DrawlessError(f"cross_fitted needs a run that has fold models, such as run='{PRETRAINED}'")
    folder = SHIPPED if run is None else model_folder(run, predictor, run_seed)
    given = {
        key: value.model_dump() if isinstance(value, Settings) else value for key, value in rules.items()
    }
    chosen = validated(Rules, merged(Rules.load(folder).model_dump(), given))
    stays = _whole_stays(run, data, saved_catalogue(folder))
    if "reward" in given:
        chosen.reward.require_known_labs(stays.catalogue)

    load = partial(load_on_labs, catalogue=stays.catalogue, device=device, reward=chosen.reward)
    episodes, model = part_of(stays.episodes(), split), load(folder)
    if run is not None and cross_fitted:
        fold = _fold_of_each_patient(run, stays, is_own=data is None)
        episodes = episodes.select(
            np.array([fold[each] != EVERY_FOLD for each in episodes.stays["patient_id"]], bool)
        )
        needed = sorted({fold[patient] for patient in episodes.stays["patient_id"]})
        if set(needed) - {NO_FOLD}:
            members = [
                model if each == NO_FOLD else load(_fold_folder(run, folder, each, run_seed))
                for each in needed
            ]
            member_of = {patient: needed.index(fold[patient]) for patient in episodes.stays["patient_id"]}
            model = CrossFitted(members, member_of)
    replay = Replay(episodes, model, chosen)
    replay.predictor_folder = folder
    return replay


def _whole_stays(run: str | Path | None, data: Source, stored_labs: Catalogue) -> Cohort:
    """Load the stays for a run's predictor, on the labs that it is to decide."""
    own, may_stand_in, labs = DataSettings(), True, stored_labs.names
    stored = run is not None and not isinstance(data, DataSettings)
    if run is not None:
        config = saved_config(run)
        if config["provenance"].get("portable"):
            if data is None:
                return _synthetic()
            return data if isinstance(data, Cohort) else load_cohort(data)
        own = validated(DataSettings, config.get("data"), f"{RunPaths(run).config}: data")
        # On its own source a run keeps the labs that it had, and in format 1 none stood in.
        may_stand_in = data is not None or bool(config["provenance"].get("stand_in"))
        if not isinstance(data, Cohort | DataSettings):
            data = data_settings(own, data)
    if isinstance(data, Cohort):
        require_measured_hct(data, labs)
        cohort = data
    elif data is None:
        cohort = _synthetic()
    else:
        settings = as_settings(data)
        if may_stand_in:
            settings = settings.for_labs(labs, own.add_labs)
        cohort = load_as_stored(settings) if stored else load_for_model(settings, labs)
    if may_stand_in:
        cohort = with_stand_ins(cohort, labs)
    return cohort.with_labs(stored_labs)


def _fold_of_each_patient(run: str | Path, stays: Cohort, is_own: bool) -> dict[str, int]:
    """Give what `unseen_by` finds, by patient id. `is_own` says that no other data was asked for."""
    config, path = saved_config(run), RunPaths(run).fitted_patients
    provenance = config["provenance"]
    if provenance.get("evaluates"):
        raise DrawlessError(
            f"{run} is an evaluation: for cross_fitted, pass its run, {provenance['evaluates']}"
        )
    was_trained_here = is_own and config.get("fine_tune", True) and not provenance.get("portable")
    if not (path.is_file() or was_trained_here):
        raise DrawlessError(f"cross_fitted cannot tell whom {run} was fitted on, since it has no {path.name}")
    known = FittedPatients.read(path) if path.is_file() else FittedPatients()
    fold = unseen_by(stays, known, config["folds"], was_trained_here)
    return dict(zip(stays.stays["patient_id"], fold.tolist(), strict=True))


def _fold_folder(run: str | Path, predictor: Path, fold: int, seed: int | None) -> Path:
    """Find the folder of a fold model, given that of its predictor."""
    folder = RunPaths(run).predictor(
        saved_config(run)["seed"] if seed is None else seed, predictor.name, fold
    )
    if not folder.is_dir():
        raise DrawlessError(
            f"{run} has no fold models of '{predictor.name}': pass cross_fitted=False, or make the run with "
            f"`fit_folds: [{predictor.name}]`"
        )
    return folder


@lru_cache(1)
def _synthetic() -> Cohort:
    return load_cohort(None)
