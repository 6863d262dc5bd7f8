"""All that is checked and worked out before an evaluation writes anything."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from ...cohorts import Cohort, fingerprint, in_split
from ...cohorts.data_settings import DataSettings
from ...cohorts.load import lasting_path, load_as_stored
from ...cohorts.memory_path import InMemory
from ...common.errors import DrawlessError
from ...common.overrides import changed
from ...common.settings import unknown
from ...envs.fitted_digests import overlap
from ...envs.loading import OtherData, data_settings, require_device
from ..config import Config, resolve
from ..stored.fitted_patients import fitted_patients
from ..stored.folder import RunFolder
from .prepared import (
    PLACEMENT,
    Prepared,
    checked_cohort,
    episodes_of,
    left_out_content,
    on_labs,
    with_provenance,
)

_EVALUATION_KEYS = ("data", "device", "savings", "audit", "decisions", *PLACEMENT)


def prepare_evaluation(
    source: RunFolder,
    data: OtherData,
    changes: Mapping[str, Any],
    split: Literal["all", "test"] | None,
) -> Prepared:
    """Point the config of `source` at `data`, and choose the patients who may judge its models."""
    _require_evaluable(source, changes, split)
    config, cohort = _on_data(source, data, changes)
    stays = on_labs(cohort, config, source)
    episodes, labs = stays.episodes(), stays.catalogue.names

    is_own = _has_same_results(source, cohort) or config.data.path == source.config.data.path
    is_own = is_own and not source.provenance.portable
    seen, only_test, is_complete = _seen_by(source, cohort, stays, is_own)
    split = split or ("test" if only_test else "all")
    judges_all = is_own and split == "all"
    left_out = np.zeros_like(seen) if judges_all else seen
    if is_own:
        # The other parts of the run's own split are not "left out": they were never to be judged.
        left_out = left_out & in_split(stays, split)
    is_left_out = episodes_of(episodes, stays, left_out)
    if not (in_split(episodes, split) & ~is_left_out).any():
        cause = f"no stay with two draws or more among {split} patients"
        if is_left_out.any():
            cause = f"no patient left to judge, without those that {source.name} was fitted or tuned on"
        raise DrawlessError(f"{config.data.path} has {cause}")
    config = with_provenance(
        config,
        cohort,
        labs,
        trained_on=source.provenance.trained_on,
        fitted_on=source.fitted_on,
        usual_gap_hours=source.provenance.usual_gap_hours,
        evaluates=source.name,
        split=split,
        unlearned_labs=source.unlearned_among(labs),
        fitted_patients_left_out=episodes.select(is_left_out).patients,
        fitted_patients_judged=episodes.select(episodes_of(episodes, stays, seen & judges_all)).patients,
        fitted_patients_unknown=not is_complete,
    )
    return Prepared(config, left_out=left_out_content(config, left_out))


def _on_data(source: RunFolder, data: OtherData, changes: Mapping[str, Any]) -> tuple[Config, Cohort]:
    """Make the evaluation's config, and load its data."""
    raw = source.config.as_raw() | {"decisions": False, "device": "cpu", "workers": None, "cluster": None}
    if source.provenance.portable:
        config = resolve(changed(raw | {"data": {"path": data}}, changes))
        if config.data.path is None:
            raise DrawlessError(f"{source.name} has no data of its own: give yours with --data PATH")
        require_device(config.device)
        return config, checked_cohort(config, source)

    inherited = data_settings(source.config.data, lasting_path(data) if isinstance(data, InMemory) else data)
    raw["data"] = inherited.model_dump(mode="json")
    config = resolve(changed(raw, changes))
    _require_same_labs(config.data, inherited)
    config = config.model_copy(update={"data": config.data.for_labs(source.provenance.labs)})
    require_device(config.device)
    # The run's own ranges and mappings stand as they are. Only those that are given now are checked.
    new = {lab: ranges for lab, ranges in config.data.ranges.items() if ranges != inherited.ranges.get(lab)}
    config.data.model_copy(update={"ranges": new}).require_sound_ranges()
    same_mappings = (config.data.labs, config.data.units) == (inherited.labs, inherited.units)
    return config, load_as_stored(config.data) if same_mappings else checked_cohort(config, source)


def _has_same_results(run: RunFolder, cohort: Cohort) -> bool:
    return fingerprint(cohort) == run.provenance.fingerprint


def _seen_by(run: RunFolder, cohort: Cohort, stays: Cohort, is_own: bool) -> tuple[np.ndarray, bool, bool]:
    """Find the stays whose patients `run` was fitted or tuned on.

    Returns:
        (stays,) those stays; whether to judge only the test patients by default; and whether all of the
        run's patients could be looked for.
    """
    # With fixed predictors, every patient had a part in choosing the settings.
    by_id = ~in_split(stays, "test") | run.config.is_fixed
    if is_own and _has_same_results(run, cohort):
        return by_id | run.left_out(len(stays)), True, not run.provenance.fitted_patients_unknown
    known = fitted_patients(run)
    found = overlap(stays, np.union1d(known.fitted, known.tuned), by_id)
    seen = found.seen | by_id if is_own else found.seen
    # Where patients cannot be recognised, the split by id is the only protection that is left.
    return seen, is_own or found.is_copy or not known.complete, known.complete


def _require_same_labs(data: DataSettings, own: DataSettings) -> None:
    """Refuse an evaluation's changes to the run's added labs and panels, but for names, prices and tubes."""
    ours, theirs = (each.model_copy(update={"ranges": {}}).catalogue() for each in (data, own))
    if ours != theirs:
        raise DrawlessError(
            "evaluate cannot change which labs and panels a run has; for other limits, use `data.ranges`"
        )


def _require_evaluable(source: RunFolder, changes: Mapping[str, Any], split: str | None) -> None:
    if not source.config.compares_policies:
        study = source.config.study
        raise DrawlessError(f"{source.name} is a {study} study, which has no policies to evaluate")
    if origin := source.provenance.evaluates:
        # Only the run itself knows which patients its models were fitted on.
        raise DrawlessError(f"{source.name} is itself an evaluation: evaluate its run, {origin}")
    # Or else a job would fit a missing model afresh, on the very patients that are to judge it.
    source.require_models()
    if split not in (None, "all", "test"):
        raise DrawlessError(unknown("split", str(split), ["all", "test"]))
    for key in changes:
        if key.partition(".")[0] not in _EVALUATION_KEYS:
            raise DrawlessError(f"evaluate cannot change {key}: only {', '.join(_EVALUATION_KEYS)}")
