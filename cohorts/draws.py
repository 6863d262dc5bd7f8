"""From single results to draws, and to hourly means. Neither depends on the order of the results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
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


class _ByMeasure:
    """Results gathered by their measure, each as a key for its stay and time, and a value."""

    def __init__(self) -> None:
        self._keys: dict[int, list[np.ndarray]] = defaultdict(lambda: [np.zeros(0, np.int64)])
        self._values: dict[int, list[np.ndarray]] = defaultdict(lambda: [np.zeros(0, np.float32)])

    def add(self, batch: ResultBatch, keys: np.ndarray) -> None:
        for measure in np.flatnonzero(np.bincount(batch.measure)).tolist():
            rows = np.flatnonzero(batch.measure == measure)
            self._keys[measure].append(keys[rows])
            self._values[measure].append(np.asarray(batch.value, np.float32)[rows])

    def pop(self, measure: int) -> tuple[np.ndarray, np.ndarray]:
        keys, values = np.concatenate(self._keys[measure]), np.concatenate(self._values[measure])
        del self._keys[measure], self._values[measure]
        return keys, values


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
    return draws_from_batches(
        [ResultBatch(stay, seconds, np.asarray(lab, np.intp), value)],
        dict(enumerate(names)),
        stays,
        catalogue,
    )


def draws_from_batches(
    batches: list[ResultBatch], labs: Mapping[int, str], stays: int, catalogue: Catalogue
) -> Draws:
    """Group results into draws as `build_draws` does, without ever holding a second copy of them all.

    Args:
        batches: Results as numbers. The list is emptied.
        labs: The labs' names by their measures' indices, in the order of the draws' columns.
        stays: The number of stays.
        catalogue: The limits of the labs.
    """
    origin = np.full(stays, np.nan)
    for batch in batches:
        np.fmin.at(origin, batch.stay, np.round(batch.seconds).astype(float, copy=False))
    by_lab = _ByMeasure()
    while batches:
        batch = batches.pop()
        since_origin = (np.round(batch.seconds) - origin[batch.stay]).astype(np.int64)
        by_lab.add(batch, (batch.stay.astype(np.int64) << _STAY_BIT) + since_origin)

    names, kept, times, known = tuple(labs.values()), [], np.zeros(0, np.int64), 0
    for measure, name in labs.items():
        keys, values = by_lab.pop(measure)
        own, blank = (
            _without_repeats(keys, values, catalogue.completed.select([name])),
            keys[np.isnan(values)],
        )
        kept.append((own, blank))
        times = _sorted_distinct([times, own.keys, blank])
        known += len(keys) - len(blank)
    firsts, repeats = _firsts(times), sum(own.repeats for own, _ in kept)

    values = np.full((len(firsts), len(names)), np.nan, np.float32)
    ordered, unordered = np.zeros(values.shape, bool), np.zeros(values.shape, bool)
    for column, (own, blank) in enumerate(kept):
        draw = np.searchsorted(firsts, own.keys, "right") - 1
        last = _lasts(draw)
        values[draw[last], column] = own.values[last]
        unordered[draw[last], column] = own.unordered[last]
        ordered[np.searchsorted(firsts, blank, "right") - 1, column] = True
    held = ~np.isnan(values)
    replaced = known - repeats - np.count_nonzero(held)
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
    keys = np.concatenate([np.zeros(0, np.int64), *parts])
    keys.sort()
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
    is_wanted = np.isin(np.arange(np.iinfo(np.int8).max + 1), list(columns.values()))
    by_measure, hours_of_batches = _ByMeasure(), []
    for batch in batches:
        batch = batch.where(is_wanted.take(batch.measure))
        batch = batch.where(~np.isnan(origin[batch.stay]))
        hour = np.ceil((np.round(batch.seconds) + batch.span - origin[batch.stay]) / HOUR).astype(np.int64)
        keys = (batch.stay.astype(np.int64) << _STAY_BIT) + hour + before
        by_measure.add(batch, keys)
        hours_of_batches.append(_sorted_distinct([keys]))
    rows = _sorted_distinct(hours_of_batches)
    del hours_of_batches

    means = np.full((len(rows), len(columns)), np.nan, np.float32)
    for column, measure in enumerate(columns.values()):
        keys, values = by_measure.pop(measure)
        row = np.searchsorted(rows, keys)
        # float64 holds sums of a few float32 values exactly, so their order does not matter.
        sums, counts = np.bincount(row, values), np.bincount(row)
        filled = np.flatnonzero(counts)
        means[filled, column] = sums[filled] / counts[filled]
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
    draws = draws.where(has_result.sum(axis=1) > 0)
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
