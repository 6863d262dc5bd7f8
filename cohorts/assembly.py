"""From what a reader hands over to a cohort, the same way for every format."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..common.errors import DrawlessError
from . import demographics
from .catalogue import Catalogue
from .cleaning import CENSORED, IMPLAUSIBLE, PROBLEMS, TEXT, USABLE, Cleaner
from .cohort import Cohort
from .data_settings import DataSettings
from .draws import DAY, HOUR, draws_from_batches, hourly_means
from .identity import VARIANTS, id_variants, several_people
from .mappings import unmatched_units
from .other_tests import OtherTests
from .rounded_ids import require_unrounded
from .series import TimeSeries
from .source_data import ResultBatch, SourceData
from .stay_times import origin_columns

MAX_RESULTS = 500_000_000
# With this share of the results at midnight, the source gives dates, and its few times are strays.
_DATES_ONLY = 0.95


def assemble(format: str, source: SourceData, settings: DataSettings, outcomes: bool) -> Cohort:
    """Clean a source's results and group them into draws.

    Args:
        format: The reader's name.
        source: What the reader found.
        settings: The measures, limits and units to go by.
        outcomes: Also keep the codes. An other lab in a doubtful unit is then refused, and not left out.

    Returns:
        Every stay with a usable lab result, ordered by patient and time.
    """
    measures, catalogue = settings.measures(), settings.catalogue()
    stays = _with_one_id_each(source.stays.reset_index(drop=True), settings.path)
    spells, transfer = _icu_spells(source.moves, pd.Index(stays["stay_id"]))
    in_icu = np.ones(len(stays), bool) if spells is None else np.isin(stays.index, spells["stay"])
    cleaner = Cleaner(measures, catalogue, settings.units)
    labs, others, undecided, reasons = _sorted_results(source, settings, cleaner, in_icu)
    misfits = {f"{measures.names[index]}: {why}": index for (index, _), why in cleaner.misfits().items()}
    # A forecast can do without an other lab, so a doubt about one costs only that lab.
    if refusals := [why for why, index in misfits.items() if outcomes or not measures.is_other[index]]:
        raise DrawlessError(f"{settings.path}: " + ". ".join(refusals[:8]))
    if not any(len(batch.stay) for batch in labs):
        why = ", ".join(f"{reason}: {count:,}" for reason, count in (+reasons).most_common(3))
        raise DrawlessError(f"{settings.path}: no usable lab results" + (f" ({why})" if why else ""))

    # Arrow would keep the memory of the source's text, which is now read, for itself.
    pa.default_memory_pool().release_unused()
    row_hours = max(batch.span for batch in labs if len(batch.stay)) // HOUR
    at_midnight = sum(np.count_nonzero(batch.seconds.astype(np.int64) % DAY == 0) for batch in labs)
    times_of_day = bool(at_midnight < _DATES_ONLY * sum(len(batch.stay) for batch in labs))
    columns = {measures.names.index(name): name for name in catalogue.names}
    draws = draws_from_batches(labs, columns, len(stays), catalogue)

    if times_of_day and source.clock == "local":
        others = _with_dates_at_their_end(others, measures.needs_blood)
    origin = draws.origin
    present = {int(index) for batch in others for index in np.flatnonzero(np.bincount(batch.measure))}
    present = sorted(present.difference(misfits.values()))
    vitals = {measures.names[index]: int(index) for index in np.flatnonzero(measures.is_vital)}
    other_labs = {measures.names[index]: index for index in present if not measures.is_vital[index]}
    if spells is not None:
        spells[["start", "end"]] = (spells[["start", "end"]] - origin[spells["stay"], None]) / HOUR
    table = _stay_table(stays.assign(icu_transfer=transfer), origin, draws.series)
    lead = stays.reindex(columns=["utc_lead"])["utc_lead"].to_numpy(float)
    origins = origin_columns(origin, source.clock, lead, settings.time_zone, times_of_day=times_of_day)
    cohort = Cohort(
        format=source.format or format,
        catalogue=catalogue,
        stays=table.assign(**origins, row_hours=np.int8(row_hours)),
        draws=draws.series,
        vitals=hourly_means(others, vitals, origin),
        other_labs=hourly_means(others, other_labs, origin),
        icu=spells,
        codes=_codes(source.codes()) if outcomes and source.codes else None,
        dropped=dict(sorted((reasons + Counter(draws.dropped)).items())),
        unread=source.unread,
        inventory=source.inventory,
        unmatched=_unmatched(settings, cleaner) if source.unmatched is None else source.unmatched,
        doubted=tuple(misfits),
        times_of_day=times_of_day,
        other_tests=OtherTests.from_results(undecided, measures, draws),
        stays_without_labs=int(np.isnan(origin).sum()),
    )
    order = cohort.stays.dropna(subset="origin")
    order = order.sort_values(["patient_id", "origin", "stay_id"]).index.to_numpy()
    return with_measured_labs(cohort.select(order), catalogue)


def _with_dates_at_their_end(batches: list[ResultBatch], needs_blood: np.ndarray) -> list[ResultBatch]:
    """Move results that have only a date to the end of their day, when they are surely known.

    Such a result lies at midnight. A vital sign often really does, so it counts only if most of its kind do.
    """
    at_midnight = [np.flatnonzero(batch.seconds.astype(np.int64) % DAY == 0) for batch in batches]
    results, dated = np.zeros((2, len(needs_blood)), int)
    for batch, rows in zip(batches, at_midnight, strict=True):
        results += np.bincount(batch.measure, minlength=len(results))
        dated += np.bincount(batch.measure[rows], minlength=len(results))
    has_dates = needs_blood | (2 * dated > results)
    moved = []
    for batch, rows in zip(batches, at_midnight, strict=True):
        late, seconds = rows[has_dates[batch.measure[rows]]], batch.seconds
        if len(late) and not batch.span:
            seconds = seconds.copy()
            seconds[late] += DAY
        moved.append(batch._replace(seconds=seconds))
    return moved


def with_measured_labs(cohort: Cohort, catalogue: Catalogue) -> Cohort:
    """Return the cohort on `catalogue`'s limits, without the labs of which it holds no result."""
    measured = ~np.isnan(cohort.draws.values).all(axis=0)
    return cohort.with_labs(catalogue.select(np.array(cohort.draws.names)[measured].tolist()))


def _with_one_id_each(stays: pd.DataFrame, path: str | None) -> pd.DataFrame:
    """Give each patient one spelling of their id, so that the split keeps their stays together."""
    for column in ("patient_id", "stay_id"):
        require_unrounded(stays[column].unique(), column, path)
    variants = id_variants(stays["patient_id"].dropna().unique().tolist())
    if not variants:
        return stays
    patient_id = stays["patient_id"].map(lambda name: variants.get(name, name))
    joined = stays.reindex(columns=["sex", "age", "start", "end"]).assign(person=patient_id, stay=stays.index)
    joined = joined.loc[patient_id.isin(list(variants.values()))]
    joined = joined.assign(sex=demographics.sexes(joined["sex"]), age=demographics.ages(joined["age"]))
    if fact := several_people(joined, dated=False):
        raise DrawlessError(f"{path}: {VARIANTS.format(fact=fact)}")
    return stays.assign(patient_id=patient_id)


def _unmatched(settings: DataSettings, cleaner: Cleaner) -> tuple[str, ...]:
    """Describe the user's mappings that match nothing in a database."""
    labs = [f"`data.labs` maps '{name}', but applies to your own export only" for name in settings.labs]
    units = [f"`data.units` names '{name}', but this format fixes its units" for name in settings.units]
    if cleaner.with_units:
        units = unmatched_units(settings, cleaner.with_units)
    return (*labs, *units)


class _SortedResults(NamedTuple):
    """A source's results, by what they are used for."""

    labs: list[ResultBatch]
    others: list[ResultBatch]
    """The usable vital signs and other labs."""
    undecided: list[ResultBatch]
    """The blood tests that are no lab, and the labs whose result is unusable. They have no values."""
    dropped: Counter[str]
    """The count of dropped labs by reason."""


def _sorted_results(
    source: SourceData, settings: DataSettings, cleaner: Cleaner, in_icu: np.ndarray
) -> _SortedResults:
    """Clean and sort a source's results. Beside Hgb, Hct is a lab only if it was added."""
    measures = settings.measures()
    reasons = (*PROBLEMS, "no time", "outside any stay", "admission without ICU time")
    hgb, hct = measures.names.index("Hgb"), measures.names.index("Hct")
    is_undecided = measures.needs_blood & ~measures.is_lab
    labs, others, undecided, total = [], [], [], 0
    dropped, dropped_hct = np.zeros((2, len(reasons)), int)
    for batch in source.results:
        was_taken = _has_value(batch) | measures.presence_only.take(batch.measure)
        undecided.append(_times_of(batch, is_undecided.take(batch.measure) & was_taken))
        batch = batch.where(measures.valued.take(batch.measure))
        total += len(batch.stay)
        if total > MAX_RESULTS:
            raise DrawlessError(f"more than {MAX_RESULTS:,} results; give a part of the source")
        measure, value, problem = cleaner(batch.measure, batch.value, batch.unit)
        misplaced = [~np.isfinite(batch.seconds), batch.stay < 0, ~np.append(in_icu, True)[batch.stay]]
        problem = np.select(misplaced, list(np.arange(len(PROBLEMS), len(reasons), dtype=np.int8)), problem)
        is_lab, usable = measures.is_lab.take(measure), problem == USABLE
        dropped += np.bincount(problem[is_lab & ~usable], minlength=len(reasons))
        dropped_hct += np.bincount(problem[(measure == hct) & ~usable], minlength=len(reasons))
        cleaned = ResultBatch(batch.stay.astype(np.int32), batch.seconds, measure, value, span=batch.span)
        labs.append(cleaned.where(is_lab & usable))
        others.append(cleaned.where(~is_lab & usable))
        undecided.append(_times_of(cleaned, is_lab & np.isin(problem, (TEXT, CENSORED, IMPLAUSIBLE))))
    if "Hct" not in settings.add_labs and any((batch.measure == hgb).any() for batch in labs):
        undecided += [_times_of(batch, batch.measure == hct) for batch in labs]
        others += [batch.where(batch.measure == hct) for batch in labs]
        labs = [batch.where(batch.measure != hct) for batch in labs]
        dropped -= dropped_hct
    by_reason = Counter(dict(zip(reasons, dropped.tolist(), strict=True)))
    return _SortedResults(labs, others, undecided, source.dropped + by_reason)


def _has_value(batch: ResultBatch) -> np.ndarray:
    if isinstance(batch.value, np.ndarray):
        return ~np.isnan(batch.value)
    return np.asarray(batch.value.is_valid())


def _times_of(batch: ResultBatch, rows: np.ndarray) -> ResultBatch:
    """Keep the stay, time and measure of the results that a mask picks, where they have all three."""
    kept = np.flatnonzero(rows & (batch.stay >= 0) & np.isfinite(batch.seconds))
    no_values = np.broadcast_to(np.float32("nan"), len(kept))
    return ResultBatch(batch.stay[kept].astype(np.int32), batch.seconds[kept], batch.measure[kept], no_values)


def _icu_spells(given: pd.DataFrame | None, stay_ids: pd.Index) -> tuple[pd.DataFrame | None, np.ndarray]:
    """Return `stay, start, end` of each unbroken ICU spell, and (stays,) the first transfer from a ward."""
    transfer = np.full(len(stay_ids), np.nan)
    if given is None or "icu" not in given["place"].unique():
        return None, transfer
    moves = given.reindex(columns=["stay_id", "start", "end", "place"])
    moves = moves.assign(stay=stay_ids.get_indexer(pd.Index(moves["stay_id"]))).fillna({"end": np.inf})
    moves = moves.loc[(moves["stay"] >= 0) & moves["start"].notna()]
    moves = moves.sort_values(["stay", "start", "end", "place"])
    if "ward" in moves["place"].unique():
        from_ward = moves.loc[(moves["place"] == "icu") & (moves.groupby("stay")["place"].shift() == "ward")]
        transfer[:] = np.inf
        np.minimum.at(transfer, from_ward["stay"].to_numpy(), from_ward["start"].to_numpy(float))
    icu = moves.loc[moves["place"] == "icu"]
    reached = icu.groupby("stay")["end"].cummax().groupby(icu["stay"]).shift()
    spell = (~(icu["start"] <= reached)).cumsum()
    spells = icu.groupby(spell).agg({"stay": "first", "start": "min", "end": "max"})
    return spells.astype({"start": float, "end": float}).reset_index(drop=True), transfer


def _stay_table(source: pd.DataFrame, origin: np.ndarray, draws: TimeSeries) -> pd.DataFrame:
    facts = {
        "sex": demographics.sexes,
        "race": demographics.races,
        "age": demographics.ages,
        "emergency": demographics.flags,
        "died": demographics.flags,
    }
    times = ["start", "end", "sepsis_onset", "icu_transfer"]
    source = source.reindex(columns=["patient_id", "stay_id", *facts, *times])
    stays = source.assign(
        **{name: read(source[name]) for name, read in facts.items()},
        **{name: (source[name].to_numpy(float) - origin) / HOUR for name in times},
    )
    last_draw = draws.hours[draws.offsets[1:] - 1]
    return stays.assign(start=np.fmin(stays["start"], 0), end=np.fmax(stays["end"], last_draw))


def _codes(parts: Iterable[pd.DataFrame]) -> pd.DataFrame | None:
    kept = [part.loc[part["stay"] >= 0].dropna().drop_duplicates() for part in parts]
    if not any(len(part) for part in kept):
        return None
    codes = pd.concat(kept).drop_duplicates().astype({"stay": np.int64})
    return codes.reindex(columns=["stay", "kind", "code"]).sort_values(["kind", "code"], ignore_index=True)
