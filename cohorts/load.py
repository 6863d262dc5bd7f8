"""From a source to its cohort: read or recall it, then apply the cohort's rules."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from ..common.errors import DrawlessError
from .assembly import with_measured_labs
from .cache import KEPT_COHORT, cached, keep, kept_cohort
from .cohort import Cohort
from .data_settings import LAB_KEYS, DataSettings, Source, as_settings
from .demographics import ADULT, UNCLEAR_AGE
from .labs import MEASURES
from .memory_path import InMemory, MemoryPath
from .pooling import pooled
from .readers import read
from .readers.files import files_at
from .readers.sheets import frame_as_table
from .source_list import READING_KEYS, SourceList
from .stand_in import require_measured_hct
from .synthetic import synthetic_cohort
from .twins import surplus_copies, twin_stays

_RULES = {
    "path",
    "synthetic_patients",
    "panels",
    "adults",
    "emergency_only",
    "icu_only",
    "without_patients_of",
}


def load_cohort(source: Source = None, *, outcomes: bool = False) -> Cohort:
    """Load the whole stays of a folder, archive or table, or of the synthetic cohort for None.

    Args:
        source: A path, a DataFrame or a cohort, a list of them to pool, or the settings that name one.
        outcomes: Also read the codes of diagnoses, drugs and tests, which only the outcome models need.

    Returns:
        The stays that the settings' rules keep. `Cohort.episodes` trims them as a run does.

    Raises:
        DrawlessError: The source cannot be read, or no stay is left. Unsound ranges, mappings that match
            nothing, and added labs that no source holds, are refused too.
    """
    return load_for_model(as_settings(source), (), outcomes=outcomes)


def load_for_model(settings: DataSettings, labs: Collection[str], *, outcomes: bool = False) -> Cohort:
    """Load stays as `load_cohort` does, where the source may lack any of a model's `labs`."""
    settings.require_sound_ranges()
    cohort = _after_all_rules(settings, outcomes, require_matches=True)
    if absent := [lab for lab in settings.add_labs if lab not in (*cohort.catalogue.names, *labs)]:
        raise DrawlessError(
            f"{settings.path}: `data.add_labs` has {', '.join(absent[:8])}, but no usable result was read as "
            "that; remove it, or give its `spellings` or, for a database, its `ids`"
        )
    return _on_own_labs(cohort, settings)


def load_as_stored(settings: DataSettings, *, outcomes: bool = False) -> Cohort:
    """Load stays by a stored run's settings, whose ranges, mappings and added labs stand as they are."""
    return _on_own_labs(_after_all_rules(settings, outcomes), settings)


def load_with_twins(settings: DataSettings) -> Cohort:
    """Load a stored run's stays with every source's copy of each patient.

    A copy that `load_cohort` leaves out is here in the same part of the split, and fold, as the one that it
    keeps. A model has so seen the patients of a part, in whichever source they are met again.
    """
    sources = settings.sources()
    if not sources:
        return load_as_stored(settings)
    cohorts = {name: _after_all_rules(own, outcomes=False) for name, own in sources.items()}
    cohort, surplus = pooled(cohorts, settings.catalogue()), _surplus_copies(sources, cohorts)
    split_id = cohort.stays["patient_id"].map(surplus.get).fillna(cohort.stays["split_id"])
    return _on_own_labs(replace(cohort, stays=cohort.stays.assign(split_id=split_id)), settings)


def lasting_path(source: str | Path | InMemory) -> str:
    """Return an absolute path from which any process can read a source, later too.

    Data in memory is copied into the cache, where only its owner can read it. A list of sources comes back
    with such a path in each entry.
    """
    if isinstance(source, SourceList):
        return source.with_paths(lasting_path)
    content = source.content if isinstance(source, MemoryPath) else source
    if isinstance(content, pd.DataFrame):
        parquet = BytesIO()
        pq.write_table(frame_as_table(content), parquet)
        return str(keep(parquet.getvalue()))
    return str(keep(content) if isinstance(content, Cohort) else Path(content).expanduser().resolve())


def flow(source: Source = None, max_draws: int | None = None) -> pd.DataFrame:
    """Count what is left of a source after each rule that is in force.

    Args:
        source: A path or a list of them, or the settings that name one. None is the synthetic cohort.
        max_draws: The most draws that a stay keeps, if there is such a limit.

    Returns:
        One row a rule, with the columns `rule, patients, stays, draws, results`.
    """
    settings = as_settings(source)
    sources = settings.sources()
    by_source = [list(_after_each_rule(own, outcomes=False)) for own in sources.values() or [settings]]
    # A rule's name is longer for a source that does not record what it asks.
    steps = {
        min(rule for rule, _ in step): [each for _, each in step] for step in zip(*by_source, strict=True)
    }
    left = list(steps.values())[-1]
    if sources:
        left = [_without_twins(settings, dict(zip(sources, left, strict=True)))]
        steps["one copy of each patient"] = left
    episodes = left[0].episodes()
    steps["dense first draw, two draws"] = [episodes]
    if max_draws is not None:
        steps[f"at most {max_draws} draws"] = [episodes.capped(max_draws)]
    rows = []
    for rule, cohorts in steps.items():
        counts = [(each.patients, len(each), len(each.draws.hours), each.results) for each in cohorts]
        rows.append((rule, *map(sum, zip(*counts, strict=True))))
    return pd.DataFrame(rows, columns=["rule", "patients", "stays", "draws", "results"])


def _on_own_labs(cohort: Cohort, settings: DataSettings) -> Cohort:
    cohort = with_measured_labs(cohort, settings.catalogue())
    return replace(cohort, lab_settings=settings.model_dump(include=LAB_KEYS))


def _after_all_rules(settings: DataSettings, outcomes: bool, *, require_matches: bool = False) -> Cohort:
    """Read a source or a list of them. With `require_matches`, a mapping that matches nothing is refused."""
    if sources := settings.sources():
        read = partial(_after_all_rules, outcomes=outcomes, require_matches=require_matches)
        return _without_twins(settings, {name: read(own) for name, own in sources.items()})
    steps = list(_after_each_rule(settings, outcomes))
    if require_matches and (unmatched := steps[0][1].unmatched):
        raise DrawlessError(f"{settings.path}: " + ". ".join(unmatched[:8]))
    for rule, cohort in steps:
        if not len(cohort):
            raise DrawlessError(f"{settings.path or 'synthetic cohort'}: the rule '{rule}' leaves no stay")
    return steps[-1][1]


def _without_twins(settings: DataSettings, cohorts: dict[str, Cohort]) -> Cohort:
    """Pool the cohorts of a list of sources, with one copy of each patient."""
    cohort = pooled(cohorts, settings.catalogue())
    is_surplus = cohort.stays["patient_id"].isin(list(_surplus_copies(settings.sources(), cohorts)))
    return cohort.without(is_surplus.to_numpy(), "copy of a patient in another source")


def _surplus_copies(sources: dict[str, DataSettings], cohorts: dict[str, Cohort]) -> dict[str, str]:
    """Map the pooled id of each copy that is left out to the `split_id` of the copy that stays."""
    plain = dict(cohorts)
    for name, own in sources.items():
        if known := _known_added_labs(own):
            plain[name] = _after_all_rules(own.without_labs(known), outcomes=False)
    surplus = surplus_copies(plain)
    return dict(zip(surplus["source"] + "/" + surplus["patient_id"], surplus["split_id"], strict=True))


def _known_added_labs(settings: DataSettings) -> list[str]:
    """List the labs that stays are matched without: they regroup draws, but must not change who is kept."""
    return [lab for lab in settings.add_labs if lab in MEASURES.names]


def _without_patients_of_others(cohort: Cohort, settings: DataSettings, whole: Cohort) -> Cohort:
    """Leave out the patients of whom any stay of the `whole` source is in `without_patients_of` too."""
    if known := _known_added_labs(settings):
        whole = _read(settings.without_labs(known), outcomes=False)
    is_shared = np.zeros(len(whole), bool)
    for path in settings.without_patients_of:
        is_shared[twin_stays(whole, _read(as_settings(path), outcomes=False))["first"]] = True
    is_left_out = cohort.stays["patient_id"].isin(whole.stays.loc[is_shared, "patient_id"])
    return cohort.without(is_left_out.to_numpy(), "patient of a source that is kept apart")


def _after_each_rule(settings: DataSettings, outcomes: bool) -> Iterator[tuple[str, Cohort]]:
    whole = cohort = _read(settings, outcomes)
    yield "read", cohort
    if settings.adults:
        unclear = cohort.stays["age"].to_numpy() == UNCLEAR_AGE
        if unclear.all():
            raise DrawlessError(
                f"{settings.path}: no age is clearly an adult's; give ages in years, or birth dates with "
                "dated results, or set `data.columns.age` or `data.columns.birth_date` to '' to do without"
            )
        cohort = cohort.without(unclear, "age not clearly an adult's")
        cohort = cohort.without(cohort.stays["age"].to_numpy() < ADULT, "patient under 18")
        yield "adults", cohort
    if settings.emergency_only:
        cohort = cohort.without(cohort.stays["emergency"].to_numpy() == 0, "not an emergency admission")
        known = cohort.stays["emergency"].notna().to_numpy().any() or not len(cohort)
        yield "emergency admissions" if known else "emergency admissions (not recorded)", cohort
    if settings.without_patients_of:
        cohort = _without_patients_of_others(cohort, settings, whole)
        yield "not in the sources kept apart", cohort
    if settings.icu_only:
        yield "ICU hours", _icu_hours(cohort)


def _read(settings: DataSettings, outcomes: bool) -> Cohort:
    if settings.path is None:
        added = settings.catalogue().select(
            name for name in settings.measures().names if name in settings.add_labs
        )
        return synthetic_cohort(settings.synthetic_patients, outcomes=outcomes, added=added.labs)
    if isinstance(settings.path, MemoryPath) and isinstance(settings.path.content, Cohort):
        return _on_known_labs(settings.path.content, settings)
    if settings.path.endswith(KEPT_COHORT):
        return _on_known_labs(kept_cohort(Path(settings.path)), settings)
    files = files_at(settings.path)
    if isinstance(settings.path, MemoryPath) or isinstance(settings.patients, MemoryPath):
        return read(files, settings, outcomes)
    watched = [*files, *(files_at(settings.patients) if settings.patients else ())]
    path = Path(settings.path).expanduser().resolve()
    key = f"{path} {outcomes} {settings.model_dump_json(exclude=_RULES)}"
    return cached(key, watched, lambda: read(files, settings, outcomes))


def _on_known_labs(cohort: Cohort, settings: DataSettings) -> Cohort:
    """Take a cohort that was read before, with those of its labs that the settings know."""
    for key in READING_KEYS:
        if getattr(settings, key) != getattr(DataSettings(), key):
            raise DrawlessError(f"`data.{key}` says how to read a table, but a Cohort is read already")
    require_measured_hct(cohort, settings.add_labs)
    catalogue = settings.catalogue()
    return cohort.with_labs(catalogue.select(lab for lab in cohort.catalogue.names if lab in catalogue.names))


def _icu_hours(cohort: Cohort) -> Cohort:
    if cohort.icu is None:
        raise DrawlessError("`data.icu_only` needs the times of ICU admission, and this source has none")
    # An hourly mean is stamped up to an hour after it was measured.
    draws, vitals, other_labs = (
        series.where(series.during(cohort.icu, lag))
        for series, lag in ((cohort.draws, 0), (cohort.vitals, 1 - 1e-6), (cohort.other_labs, 1 - 1e-6))
    )
    in_icu = cohort.narrowed("outside the ICU", draws=draws, vitals=vitals, other_labs=other_labs)
    return in_icu.select(draws.lengths > 0)
