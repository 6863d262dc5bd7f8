"""What a run takes over from the run that `start_from` names."""

from ...cohorts.data_settings import DataSettings
from ...common.errors import DrawlessError
from ...common.overrides import validated
from ...predictors import Predictor, predictor_kind
from ..config import Config
from ..stored.folder import RunFolder


def earlier_run(config: Config) -> RunFolder | None:
    """Open the run that `start_from` names, and refuse it unless it has the config's predictors."""
    if not config.start_from:
        return None
    earlier = RunFolder(config.start_from)
    earlier.require_complete()
    if not config.predictors.keys() & earlier.config.predictors.keys():
        raise DrawlessError(f"start_from: {earlier.name} has none of this config's predictors")
    for name, spec in config.predictors.items():
        theirs = earlier.config.predictors.get(name)
        if theirs and theirs.kind != spec.kind:
            raise DrawlessError(f"start_from: set predictors.{name}.kind to {theirs.kind}, as in that run")
        learns = predictor_kind(spec.kind).fit is not Predictor.fit
        if config.is_fixed and learns and not (theirs or spec.base):
            raise DrawlessError(
                f"start_from: {earlier.name} has no predictor '{name}'; remove it, or set `fine_tune: true`"
            )
    return earlier


def inherited_config(config: Config, earlier: RunFolder) -> Config:
    """Give the config with the earlier run's network options and, unless that is portable, its labs."""
    predictors = {}
    for name, spec in config.predictors.items():
        kind, theirs = predictor_kind(spec.kind), earlier.config.predictors.get(spec.base or name)
        keys = kind.shape_options
        if config.is_fixed:
            keys = [key for key in kind.Options.model_fields if key not in kind.free_options]
        needed = {key: getattr(theirs, key) for key in keys} if theirs else {}
        for key, value in needed.items():
            is_given = getattr(spec, key) != kind.Options.model_fields[key].default
            if is_given and getattr(spec, key) != value and key != "training":
                raise DrawlessError(f"start_from: set predictors.{name}.{key} to {value}, as in that run")
        predictors[name] = spec.model_copy(update=needed)
    data = config.data if earlier.provenance.portable else _with_earlier_labs(config.data, earlier)
    # The audit's models would need training patients of their own.
    audit = config.audit and not config.is_fixed
    return config.model_copy(update={"predictors": predictors, "data": data, "audit": audit})


def _with_earlier_labs(data: DataSettings, run: RunFolder) -> DataSettings:
    """Keep the earlier run's added labs, panels and limits, as far as `data` does not give them anew."""
    earlier, labs = run.config.data, run.provenance.labs
    if new := [lab for lab in data.add_labs if lab not in (*labs, *earlier.add_labs)]:
        raise DrawlessError(
            f"start_from: {run.name} has no {new[0]}, and its networks cannot take another lab"
        )
    data = data.for_labs([*labs, *earlier.add_labs], earlier.add_labs)
    measures = data.measures()
    for lab in run.catalogue:
        if measures[lab.name].unit != lab.unit:
            raise DrawlessError(f"start_from: give {lab.name} in '{lab.unit}', as in that run")

    ranges = {lab: theirs.converted(lab, measures).model_dump() for lab, theirs in earlier.ranges.items()}
    for lab, ours in data.ranges.items():
        if lab not in ranges:
            ranges[lab] = ours.model_dump()
            continue
        if ours.normal:
            # A new normal range is for both sexes, unless it comes with its own for women.
            ranges[lab]["normal_female"] = None
        ranges[lab] |= ours.converted(lab, measures).model_dump(exclude_none=True)
    kept = {"ranges": ranges, "panels": data.panels or earlier.panels}
    return validated(DataSettings, data.model_dump() | kept, "data")
