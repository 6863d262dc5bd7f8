"""From an export's files to what a cohort is assembled from."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ....common.errors import DrawlessError
from ...data_settings import DataSettings
from ...draws import HOUR
from ...mappings import unmatched_labs, unmatched_units
from ...source_data import ResultBatch, SourceData
from ..files import File
from ..times import zone_leads
from . import qualifiers
from .columns import no_column
from .inventory import inventory, unread_names
from .names import IDS, NameMatcher
from .result_sheet import ResultSheet
from .tables import Export, read_export, require_times

# Beyond this share of unreadable times, the cause is their spelling and not a slip.
_UNREADABLE_TIMES = 0.05
# Beyond this share of rows without an id or a time, a blank probably means "as above".
_BLANKS = 0.4
_BATCH_ROWS = 1 << 18


def read(files: Sequence[File], settings: DataSettings, outcomes: bool) -> SourceData:
    """Read an export. It has no codes, so `outcomes` changes nothing."""
    export = read_export(files, settings, keep_all=False)
    # Arrow would keep the memory of the tables as they were written for itself.
    pa.default_memory_pool().release_unused()
    for sheet, stay in zip(export.sheets, export.stay, strict=True):
        require_times(sheet, _UNREADABLE_TIMES)
        _require_owners(sheet, stay)
    measures = settings.measures()
    counts = np.zeros((len(qualifiers.PROBLEMS), len(measures.names)), int)
    for sheet, problem in zip(export.sheets, export.problems, strict=True):
        for batch, own in _in_parts(sheet, problem):
            cells = own.astype(np.int32) * len(measures.names) + batch["measure"].to_numpy()
            counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    unread = unread_names(export)
    unmatched = _unmatched(export, settings, np.flatnonzero(counts.sum(axis=0)).tolist(), unread)
    for sheet in export.sheets:
        # Its patients would all be taken for one.
        if len(sheet.rows) and not sheet.has_ids:
            raise DrawlessError(f"{sheet.label}: {no_column('patient_id')}")

    dropped = sum((sheet.column_map.sheet.skipped for sheet in export.sheets), Counter())
    for sheet in export.sheets:
        for (_, index), tally in sheet.scan.tests.items():
            if index < 0 or measures.presence_only[index]:
                dropped["other test"] += tally.rows
    dropped["other test"] += int(counts[:, measures.is_other[:-1]].sum())
    for reason, count in zip(
        qualifiers.PROBLEMS[1:], counts[1:, measures.is_lab[:-1]].sum(axis=1), strict=True
    ):
        dropped[reason] += int(count)
    has_hgb = counts[qualifiers.NONE, measures.names.index("Hgb")] > 0
    hct_set_aside = has_hgb and "Hct" not in settings.add_labs
    if hct_set_aside:
        dropped["Hct, where there is Hgb"] += int(counts[qualifiers.NONE, measures.names.index("Hct")])
    return SourceData(
        export.stays.assign(utc_lead=stay_zone_leads(export)),
        _batches(export),
        dropped=dropped,
        unread=tuple(unread),
        unmatched=tuple(unmatched),
        inventory=inventory(export, hct_set_aside=hct_set_aside),
        clock=next(sheet.times.clock for sheet in export.sheets if len(sheet.rows)),
    )


def stay_zone_leads(export: Export) -> np.ndarray:
    """Return (stays,) the seconds by which the zone of each stay's first time leads UTC, or NaN."""
    leads = np.full(len(export.stays), np.nan)
    for sheet, stay in zip(export.sheets, export.stay, strict=True):
        if sheet.times.clock == "utc":
            rows = np.flatnonzero((stay >= 0) & ~np.isnan(sheet.times.seconds))
            first = pd.Series(sheet.times.seconds[rows], rows).groupby(stay[rows]).idxmin()
            leads[first.index] = zone_leads(sheet.rows["time"].take(first.to_numpy()))
    # Systems all over the world write UTC, so on its own it says nothing of the local time.
    return leads if np.nansum(np.abs(leads)) else np.full_like(leads, np.nan)


def row_span(sheet: ResultSheet, rows: np.ndarray | slice = slice(None)) -> int:
    """Return the seconds that a row may sum up: an hour in a wide table with a row an hour, and else 0."""
    if sheet.column_map.is_long:
        return 0
    hours = pd.unique(sheet.times.seconds[rows]) / HOUR
    hours = hours[~np.isnan(hours)]
    is_hourly = not (hours % 1).any() and np.isin(hours + 1, hours).any()
    return HOUR if is_hourly else 0


def _in_parts(sheet: ResultSheet, problem: np.ndarray) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Yield a sheet's results with their problems, in parts so that work on them needs little memory."""
    start = 0
    for batch in sheet.results.select(["row", "measure", "text", "unit"]).to_batches(_BATCH_ROWS):
        yield batch, problem[start : start + len(batch)]
        start += len(batch)


def _batches(export: Export) -> Iterator[ResultBatch]:
    for sheet, stay, problem in zip(export.sheets, export.stay, export.problems, strict=True):
        span = row_span(sheet)
        for batch, own in _in_parts(sheet, problem):
            if own.any():
                batch = batch.filter(own == qualifiers.NONE)
            row, measure = batch["row"].to_numpy(), batch["measure"].to_numpy()
            yield ResultBatch(
                stay[row], sheet.times.seconds[row], measure, batch["text"], batch["unit"], span
            )
        yield from other_test_batches(export, sheet)


def other_test_batches(export: Export, sheet: ResultSheet) -> Iterator[ResultBatch]:
    """Yield a sheet's blood tests of which only the time is read, if it has any."""
    if len(others := sheet.scan.other_tests):
        absent = pa.nulls(len(others), pa.string())
        ids = pa.table({name: others[name] if name in others.column_names else absent for name in IDS})
        seconds = sheet.other_seconds
        stay = export.stay_of(ids, seconds)
        if (lost := stay < 0).any():
            # A stay without an id ends at its last known result, in the middle of that draw.
            stay[lost] = export.stay_of(ids.filter(lost), seconds[lost] - HOUR)
        yield ResultBatch(stay, seconds, others["measure"].to_numpy(), np.full(len(others), np.nan))


def _unmatched(export: Export, settings: DataSettings, found: list[int], unread: list[str]) -> list[str]:
    """Describe the mappings that match nothing, and refuse an export in which no measure was `found`."""
    unquotable = {test for sheet in export.sheets if sheet.tests_may_be_names for test in sheet.tests}
    tests = {test for sheet in export.sheets for test in sheet.tests}
    matched = set(filter(None, map(NameMatcher(settings).mapping, tests))) if settings.labs else set()
    unmatched = list(unmatched_labs(settings, matched, tests - unquotable))
    if not found:
        examples = ", ".join([repr(name[:40]) for name in unread if name not in unquotable][:6])
        if unmatched:
            cause = unmatched[0]
        elif examples:
            cause = f"it has {examples}, which `data.labs` can map"
        elif unread:
            cause = "name the column of tests in `data.columns.lab`, or map their names with `data.labs`"
        else:
            cause = "the labs' names or values are blank"
        raise DrawlessError(f"{settings.path}: no result of a known lab; {cause}")
    return [*unmatched, *unmatched_units(settings, found)]


def _require_owners(sheet: ResultSheet, stay: np.ndarray) -> None:
    nameless = (stay < 0) & sheet.rows["patient_id"].is_null().to_numpy()
    for lost, what in ((np.isnan(sheet.times.seconds), "time"), (nameless, "id")):
        if lost.sum() > _BLANKS * len(lost):
            raise DrawlessError(
                f"{sheet.label}: {lost.sum():,} of {len(lost):,} rows have no {what}; "
                "fill in the blank or merged cells"
            )
