"""Stays' results grouped into draws, and joined into the cohort that the replay core plays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...cohorts import RACES, SEXES, Catalogue, Cohort, TimeSeries, build_draws
from ...cohorts.cohort import may_start_episode
from ...cohorts.draws import DAY, HOUR, hourly_means
from ...cohorts.source_data import ResultBatch
from ...common.errors import DrawlessError
from .stay import ResultArrays, Stay

MAX_DRAWS = 5000


class StayDraws(NamedTuple):
    """One stay's results, grouped into draws.

    Attributes:
        seconds: (draws,) each draw's time on the stay's clock.
        values: (draws, labs) the results, with NaN for a lab that was omitted or not ordered.
        ordered: (draws, labs) whether the lab was ordered.
        order_unknown: (draws, labs) whether the value is one of several that disagree, in an unknown order.
        dense: (draws,) whether the draw holds enough labs to start an episode.
    """

    seconds: np.ndarray
    values: np.ndarray
    ordered: np.ndarray
    order_unknown: np.ndarray
    dense: np.ndarray

    @classmethod
    def of(cls, stay: Stay, before: float | None = None) -> "StayDraws":
        """Group a stay's results of the run's labs, up to the second `before`."""
        (draws,) = cls.grouped([stay.run_results.before(before)], stay.catalogue)
        draws.require_playable(stay.catalogue)
        return draws

    @classmethod
    def grouped(cls, results: Sequence[ResultArrays], catalogue: Catalogue) -> list["StayDraws"]:
        """Group each of several stays' results of the labs in `catalogue` into draws, as a cohort's are."""
        stay = np.repeat(np.arange(len(results)), [len(each.seconds) for each in results])
        seconds, labs, values = ResultArrays.joined(*results)
        if not len(seconds):
            no_labs = np.zeros((0, len(catalogue)), bool)
            return [cls(seconds, no_labs.astype(np.float32), no_labs, no_labs, np.zeros(0, bool))] * len(
                results
            )
        # Grouping takes time for each lab, with or without results.
        present, labs = np.unique(labs, return_inverse=True)
        names = tuple(catalogue.names[lab] for lab in present)
        built = build_draws(seconds, labs, values, names, stay, len(results), catalogue.completed)
        series = built.series.with_columns(catalogue.names)
        ordered, order_unknown = np.zeros((2, *series.values.shape), bool)
        ordered[:, present], order_unknown[:, present] = built.ordered, built.unordered
        times = built.origin[series.stay] + np.round(series.hours * HOUR)
        dense = may_start_episode(series.values, catalogue.names)
        columns = (times, series.values, ordered, order_unknown, dense)
        spans = map(slice, series.offsets[:-1], series.offsets[1:])
        return [cls(*(column[span] for column in columns)) for span in spans]

    def require_playable(self, catalogue: Catalogue) -> None:
        """Refuse a stay that has no draw of the labs in `catalogue`, or too many."""
        if not len(self.seconds):
            raise DrawlessError(f"advice needs one earlier draw, with some of {', '.join(catalogue.names)}")
        if len(self.seconds) > MAX_DRAWS:
            raise DrawlessError(f"more than {MAX_DRAWS:,} draws, which is more than one stay holds")

    def episode(self, coming: float, ordered: np.ndarray) -> "StayDraws":
        """Return the draws from the first dense one, or else the very first, and then the coming draw.

        Args:
            coming: The second of the coming draw.
            ordered: (labs,) the labs that it orders.
        """
        first = int(self.dense.argmax())
        episode = StayDraws(
            np.append(self.seconds[first:], coming),
            np.vstack([self.values[first:], np.full(len(ordered), np.nan, np.float32)]),
            np.vstack([self.ordered[first:], ordered]),
            np.vstack([self.order_unknown[first:], np.zeros_like(ordered)]),
            np.append(self.dense[first:], False),
        )
        # The replay sees all that the first draw orders.
        episode.ordered[0] = np.isfinite(episode.values[0])
        return episode


def as_cohort(stays: Sequence[Stay], episodes: Sequence[StayDraws]) -> tuple[Cohort, np.ndarray]:
    """Make a cohort of stays that go by the same labs, with their vital signs, other measures and clock.

    Returns:
        The cohort of the `episodes`, and the (draws, labs) mask of the results that were seen.
    """
    labs = stays[0].labs
    catalogue, measures = labs.catalogue, labs.measures
    origin = np.array([_origin(stay, episode) for stay, episode in zip(stays, episodes, strict=True)])
    seconds, values, ordered, *_ = map(np.concatenate, zip(*episodes, strict=True))
    owner = np.repeat(np.arange(len(stays)), [len(episode.seconds) for episode in episodes])
    seen = np.isfinite(values)
    # To the replay an ordered lab is one with a value. These stand-ins are never checked, so stay hidden.
    values = np.where(ordered & ~seen, catalogue.middle[0], values)
    draws = TimeSeries.from_rows(catalogue.names, len(stays), owner, (seconds - origin[owner]) / HOUR, values)

    seconds, measure, values = ResultArrays.joined(*(stay.entries for stay in stays))
    owner = np.repeat(np.arange(len(stays)), [len(stay.entries.seconds) for stay in stays])
    row_span = HOUR * np.array([stay.timing.row_hours for stay in stays])
    # As in a cohort, a blood test with only a date among timed results is known from the end of its day.
    is_timed = np.array([stay.clock == "local" and local_lead(stay) == 0 for stay in stays]) & (row_span == 0)
    has_only_date = is_timed[owner] & measures.needs_blood[measure] & (seconds % DAY == 0)
    known_at = seconds + np.where(has_only_date, DAY, row_span[owner])
    batch = ResultBatch(owner, known_at, measure, values.astype(np.float32))
    batch = batch.where(np.isfinite(values) & (labs.in_catalogue[measure] < 0))
    present = {measures.names[index]: int(index) for index in np.unique(batch.measure)}
    vitals = {name: index for name, index in present.items() if measures.is_vital[index]}
    others = {name: index for name, index in present.items() if name not in vitals}
    vital_means, other_means = (
        hourly_means([batch], columns, origin) if columns else TimeSeries.empty(len(stays))
        for columns in (vitals, others)
    )
    facts = {
        "sex": [SEXES.index(stay.patient.sex) for stay in stays],
        "race": [RACES.index(stay.patient.race) for stay in stays],
        "age": [stay.patient.age for stay in stays],
        "clock": (origin + [local_lead(stay) for stay in stays]) % DAY / HOUR,
        "row_hours": row_span / HOUR,
    }
    table = pd.DataFrame(np.array(list(facts.values()), float).T, columns=list(facts))
    return Cohort("bedside", catalogue, table, draws, vital_means, other_means), seen


def local_lead(stay: Stay) -> float:
    """Give the seconds by which the hospital's clock leads the stay's, or NaN if it shows no time of day."""
    if stay.clock == "utc" and stay.timing.utc_lead is not None:
        return stay.timing.utc_lead
    has_times = stay.clock == "local" and (stay.run_results.seconds % DAY).any()
    return 0 if has_times else np.nan


def _origin(stay: Stay, episode: StayDraws) -> float:
    """Give the second of the stay's first lab result, from which a cohort counts its hours."""
    seconds, measure, values = stay.entries
    return seconds[stay.measures.is_lab[measure] & np.isfinite(values)].min(initial=episode.seconds[0])
