"""From single results to draws, and to hourly means. Neither depends on the order of the results."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .catalogue import CATALOGUE, SEXES, Catalogue
from .series import TimeSeries
from .source_data import ResultBatch

HOUR = 3600
DAY = 24 * HOUR
YEAR = 365.25 * DAY
# A stay and a time within it share one int64, with the stay above this bit, so that one sort orders both.
_STAY_BIT = 40
_TIME_BITS = (1 << _STAY_BIT) - 1


class Draws(NamedTuple):
    """Results grouped into draws."""

    series: TimeSeries
    ordered: np.ndarray
    """(draws, labs) whether the draw lists the lab, with or without a value."""
    origin: np.ndarray
    """(stays,) the second of each stay's first result; NaN if it has none."""
    dropped: dict[str, int]
    unordered: np.ndarray
    """(draws, labs) whether the value is the most dangerous of several that disagree in an unknown order."""


def build_draws(
    seconds: np.ndarray,
    lab: np.ndarray,
    value: np.ndarray,
    names: tuple[str, ...],
    stay: np.ndarray | None = None,
    stays: int = 1,
    catalogue: Catalogue = CATALOGUE,
) -> Draws:
    """Group single results into draws.

    A draw is the results less than an hour after its first. Of two values of a lab in a draw the later
    wins, and of two at the same second the more dangerous, by the limits of `catalogue`. A value that equals
    the lab's previous one, at most an hour later, is that result charted again. A NaN value marks a lab that
    was ordered but is not known.

    Args:
        seconds: (results,) times, on any clock that a stay shares.
        lab: (results,) indices into `names`.
        value: (results,) in the labs' units.
        names: The labs, in the order of the draws' columns.
        stay: (results,) each result's stay, from 0. By default all are of one stay.
        stays: The number of stays.
        catalogue: The limits of the labs in `names`.

    Returns:
        The draws, which do not depend on the order of the results.
    """
    stay = np.zeros(len(seconds), np.int32) if stay is None else stay
    seconds = np.round(seconds)
    origin = np.full(stays, np.nan)
    np.fmin.at(origin, stay, seconds.astype(float, copy=False))
    keys = (stay.astype(np.int64) << _STAY_BIT) + (seconds - origin[stay]).astype(np.int64)

    kept, repeats = [], 0
    for column, name in enumerate(names):
        rows = np.flatnonzero(lab == column)
        own = _without_repeats(keys[rows], value[rows].astype(np.float32), catalogue.completed.select([name]))
        kept.append((own, keys[rows[np.isnan(value[rows])]]))
        repeats += own.repeats
    firsts = _firsts(_sorted_distinct([part for own, blank in kept for part in (own.keys, blank)]))

    values = np.full((len(firsts), len(names)), np.nan, np.float32)
    ordered, unordered = np.zeros(values.shape, bool), np.zeros(values.shape, bool)
    for column, (own, blank) in enumerate(kept):
        draw = np.searchsorted(firsts, own.keys, "right") - 1
        last = _lasts(draw)
        values[draw[last], column] = own.values[last]
        unordered[draw[last], column] = own.unordered[last]
        ordered[np.searchsorted(firsts, blank, "right") - 1, column] = True
    held = ~np.isnan(values)
    replaced = np.count_nonzero(~np.isnan(value)) - repeats - np.count_nonzero(held)
    dropped = {"charted twice": repeats, "another value in the same draw": int(replaced)}
    series = TimeSeries.from_rows(names, stays, firsts >> _STAY_BIT, (firsts & _TIME_BITS) / HOUR, values)
    return Draws(series, ordered | held, origin, dropped, unordered)


def draw_of(batches: Sequence[ResultBatch], draws: Draws) -> Iterator[np.ndarray]:
    """Find the draws that some other results were taken with.

    A result belongs to the draw that began less than an hour before it, or else less than an hour after it.

    Yields:
        For each batch, (results,) each one's row of the draws, or -1.
    """
    series = draws.series
    firsts = (series.stay << _STAY_BIT) + np.round(series.hours * HOUR).astype(np.int64)
    # With a draw that is far off at each end, every result has one before it and one after it.
    firsts = np.concatenate([[-(1 << 62)], firsts, [1 << 62]])
    for batch in batches:
        seconds = np.round(batch.seconds) - draws.origin[batch.stay]
        # A stay without draws has no origin.
        seconds = np.nan_to_num(seconds, nan=_TIME_BITS // 2).clip(-_TIME_BITS // 2, _TIME_BITS // 2)
        keys = (batch.stay.astype(np.int64) << _STAY_BIT) + seconds.astype(np.int64)
        after = np.searchsorted(firsts, keys, "right")
        later_draw = np.where(firsts[after] - keys < HOUR, after - 1, -1)
        yield np.where(keys - firsts[after - 1] < HOUR, after - 2, later_draw)


def _lasts(ascending: np.ndarray) -> np.ndarray:
    """Whether each entry is the last of its run."""
    last = np.ones(len(ascending), bool)
    last[:-1] = ascending[1:] != ascending[:-1]
    return last


def _sorted_distinct(parts: list[np.ndarray]) -> np.ndarray:
    keys = np.sort(np.concatenate([np.zeros(0, np.int64), *parts]))
    return keys[_lasts(keys)]


class _LabResults(NamedTuple):
    """One lab's known results in time order, one a second at most."""

    keys: np.ndarray
    values: np.ndarray
    unordered: np.ndarray
    repeats: int
    """How many more were charted again."""


def _without_repeats(keys: np.ndarray, values: np.ndarray, lab: Catalogue) -> _LabResults:
    """Keep one result a second, and none that was charted again. `lab` holds their lab alone."""
    known = np.flatnonzero(~np.isnan(values))
    order = known[np.argsort(keys[known])]
    keys, values = keys[order], values[order]
    last = _lasts(keys)
    second = np.cumsum(last) - last
    kept = values[last]
    unordered = np.zeros(len(kept), bool)
    unordered[second[values != kept[second]]] = True
    rivals = unordered[second]
    kept[unordered] = _most_dangerous(values[rivals], second[rivals], lab)
    copies = np.count_nonzero(values == kept[second]) - len(kept)

    keys = keys[last]
    fresh = np.ones(len(keys), bool)
    fresh[1:] = (kept[1:] != kept[:-1]) | (keys[1:] - keys[:-1] > HOUR)
    # A repeat hands its doubt to the result that stands for it.
    unordered = np.logical_or.reduceat(unordered, np.flatnonzero(fresh))
    return _LabResults(keys[fresh], kept[fresh], unordered, int(copies + np.count_nonzero(~fresh)))


def _most_dangerous(values: np.ndarray, group: np.ndarray, lab: Catalogue) -> np.ndarray:
    """Pick one value of each ascending group: critical, else beyond an action limit, else least normal."""
    column = values[:, None]
    from_normal = np.abs(values - lab.middle[SEXES.index("unknown"), 0])
    order = np.lexsort(
        (values, from_normal, lab.beyond_action(column)[:, 0], lab.critical(column)[:, 0], group)
    )
    return values[order][_lasts(group)]


def _firsts(keys: np.ndarray) -> np.ndarray:
    """Of distinct ascending times, pick those that open a draw."""
    # A time after a quiet hour opens a draw. From all of those at once, hop to the next draw's first.
    opens = np.ones(len(keys) + 1, bool)
    opens[1:-1] = keys[1:] - keys[:-1] >= HOUR
    reached = np.flatnonzero(opens[:-1])
    while len(reached):
        reached = np.searchsorted(keys, keys[reached] + HOUR)
        reached = reached[~opens[reached]]
        opens[reached] = True
    return keys[opens[:-1]]


def hourly_means(batches: Sequence[ResultBatch], columns: dict[str, int], origin: np.ndarray) -> TimeSeries:
    """Average measures over each hour, and stamp each mean with the end of its hour.

    Args:
        batches: Usable results, as numbers.
        columns: For each column's name, the index of its measure.
        origin: (stays,) the second from which a stay's hours count; NaN leaves its results out.
    """
    before = 1 << (_STAY_BIT - 1)  # hours before the origin are negative
    column_of = np.zeros(max(columns.values(), default=0) + 1, np.intp)
    column_of[list(columns.values())] = np.arange(len(columns))

    def keyed(batch: ResultBatch) -> tuple[np.ndarray, ResultBatch]:
        batch = batch.where(np.isin(batch.measure, list(columns.values())) & ~np.isnan(origin[batch.stay]))
        hour = np.ceil((np.round(batch.seconds) + batch.span - origin[batch.stay]) / HOUR).astype(np.int64)
        return (batch.stay.astype(np.int64) << _STAY_BIT) + hour + before, batch

    rows = _sorted_distinct([_sorted_distinct([keyed(batch)[0]]) for batch in batches])
    # float64 holds sums of a few float32 values exactly, so their order does not matter.
    sums, counts = np.zeros(len(rows) * len(columns)), np.zeros(len(rows) * len(columns), np.float32)
    for keys, batch in map(keyed, batches):
        cells = np.searchsorted(rows, keys) * len(columns) + column_of[batch.measure]
        np.add.at(sums, cells, batch.value.astype(float))
        np.add.at(counts, cells, np.float32(1))
    means = np.divide(sums, counts, out=np.full(len(sums), np.nan, np.float32), where=counts > 0)
    means = means.reshape(len(rows), len(columns))
    hours = ((rows & _TIME_BITS) - before).astype(float)
    return TimeSeries.from_rows(tuple(columns), len(origin), rows >> _STAY_BIT, hours, means)


def with_hourly_results(means: TimeSeries, draws: TimeSeries, row_hours: np.ndarray) -> TimeSeries:
    """Add the results of some labs to a series of hourly means, each stamped with the end of its hour.

    Args:
        means: Hourly means, as from `hourly_means`.
        draws: The same stays' draws, on the labs to add. Draws are an hour apart, so no two share an hour.
        row_hours: (stays,) how long after its time a draw's results may have been measured.
    """
    has_result = ~np.isnan(draws.values)
    added = np.array(draws.names)[has_result.any(axis=0)].tolist()
    draws = draws.where(has_result.any(axis=1))
    stamps = np.ceil(draws.hours + row_hours[draws.stay])
    # Complex numbers sort by their real part first, and so by stay and then by hour.
    own, new = means.stay + 1j * means.hours, draws.stay + 1j * stamps
    rows = np.sort(np.concatenate([own, new]), kind="stable")
    rows = rows[_lasts(rows)]
    names = tuple(dict.fromkeys([*means.names, *added]))
    values = np.full((len(rows), len(names)), np.nan, np.float32)
    values[np.searchsorted(rows, own), : len(means.names)] = means.values
    new_rows = np.searchsorted(rows, new)
    for name in added:
        results = draws.values[:, draws.names.index(name)]
        held = ~np.isnan(results)
        values[new_rows[held], names.index(name)] = results[held]
    return TimeSeries.from_rows(names, len(row_hours), rows.real, rows.imag.copy(), values)
