"""What the forecaster reads besides the labs that are decided: vital signs, other labs and the clock.

No action changes these features, so they hold nothing that an omitted order would have reported.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from ...cohorts import Cohort, TimeSeries
from ...cohorts.labs import KNOWN_LABS, MEASURES
from ...cohorts.measures import BLOOD_GAS
from ...cohorts.panels import USUAL_PANELS, panel_key

Input = Literal["vitals", "other_labs", "clock"]


class Scale(NamedTuple):
    """How a measure is brought to about 0 for a usual value, and 1 for an ordinary departure from it."""

    usual: float
    spread: float
    """In the measure's unit. Far from `usual` the scale is logarithmic."""


# Stored weights depend on the order and the scales of both tables, so a change needs a new format.
VITALS = {
    "heart_rate": Scale(85, 17),
    "resp_rate": Scale(19, 5),
    "temperature": Scale(37, 0.7),
    "sbp": Scale(120, 20),
    "dbp": Scale(62, 12),
    "map": Scale(80, 14),
    "spo2": Scale(97, 2.5),
}
# Hct, the anion gap and the red-cell indices are not here, as they are worked out from the decided labs.
OTHER_LABS = {
    "pH": Scale(7.39, 0.06),
    "pCO2": Scale(40, 7),
    "pO2": Scale(110, 60),
    "SaO2": Scale(96, 4),
    "BaseExcess": Scale(0, 4),
    "FiO2": Scale(0.45, 0.15),
    "Lactate": Scale(1.6, 1),
    "Glucose": Scale(130, 40),
    "Urine": Scale(100, 80),
    "GCS": Scale(12, 4),
    "Albumin": Scale(3, 0.6),
    "Bilirubin": Scale(0.8, 1),
    "AST": Scale(40, 60),
    "ALT": Scale(35, 60),
    "INR": Scale(1.3, 0.4),
    "PTT": Scale(33, 12),
    "Fibrinogen": Scale(270, 120),
}
MEASURE_FEATURES = 3
"""A measure's level, how recent that is, and its change since the previous draw."""
MEASURE_COUNT = len(VITALS) + len(OTHER_LABS)
CLOCK_FEATURES = 2
FEATURES = MEASURE_COUNT * MEASURE_FEATURES + CLOCK_FEATURES

_AVERAGED = (*VITALS, "Urine")
_AVERAGED_HOURS = 6
_FADING_HOURS = 48
_LARGEST = 4
# A result this close to a draw may be of the same blood.
_SAME_BLOOD_HOURS = 1
_INSTANT = 1e-6


def signs_before_draws(episodes: Cohort, inputs: Collection[Input]) -> np.ndarray:
    """Sum up what was measured strictly before each draw.

    Args:
        episodes: The stays. Their lab results are not read.
        inputs: What to read. The features of the rest are 0, as are those of anything not yet measured.

    Returns:
        (draws, `FEATURES`): each measure's `MEASURE_FEATURES`, and then the clock's.
    """
    draws = episodes.draws
    features = np.zeros((len(draws.hours), FEATURES), np.float32)
    by_measure = features[:, :-CLOCK_FEATURES].reshape(len(features), MEASURE_COUNT, MEASURE_FEATURES)
    if "vitals" in inputs:
        by_measure[:, : len(VITALS)] = _summary(episodes.vitals, VITALS, draws)
    if "other_labs" in inputs:
        by_measure[:, len(VITALS) :] = _summary(_ordered_apart(episodes), OTHER_LABS, draws)
    if "clock" in inputs:
        angle = _time_of_day(episodes, draws) * (2 * np.pi / 24)
        features[:, -CLOCK_FEATURES:] = np.nan_to_num(np.stack([np.sin(angle), np.cos(angle)], axis=-1))
    return features


def random_presence(stays: int, dropout: float, rng: np.random.Generator) -> np.ndarray:
    """Pick the (stays, `FEATURES`) that training sees, so that the network learns to do without any of them.

    A stay loses its vital signs, its other labs and its clock, each with the chance `dropout`, and then
    each single measure with half that chance.
    """
    by_input = rng.random((stays, 3)) >= dropout
    by_measure = np.repeat(by_input[:, :2], [len(VITALS), len(OTHER_LABS)], axis=1)
    by_measure &= rng.random(by_measure.shape) >= dropout / 2
    by_feature = np.repeat(by_measure, MEASURE_FEATURES, axis=1)
    return np.hstack([by_feature, np.repeat(by_input[:, 2:], CLOCK_FEATURES, axis=1)])


def _ordered_apart(episodes: Cohort) -> TimeSeries:
    """Keep the other labs that would have been reported even if every decided lab had been omitted."""
    decided, draws = episodes.catalogue.names, episodes.draws
    names = tuple(name for name in OTHER_LABS if name in episodes.other_labs.names and name not in decided)
    series = episodes.other_labs.with_columns(names)
    decided_panels = {_usual_panel(name) for name in decided} - {None}
    for key in map(panel_key, episodes.catalogue.panels):
        decided_panels |= {key, *(USUAL_PANELS[key].parts if key in USUAL_PANELS else ())}
    comes_with_decided = np.array([_usual_panel(name) in decided_panels for name in names], bool)
    # An hourly mean covers the hour before its stamp.
    first, last = series.hours - 1 - _SAME_BLOOD_HOURS, series.hours + _SAME_BLOOD_HOURS
    is_near_a_draw = draws.rows_until(series.stay, last) > draws.rows_until(series.stay, first)
    # A result that has only a date is stamped at the end of its day, and may be of any draw in it.
    is_midnight = _time_of_day(episodes, series) < 1
    series.values[np.ix_(is_near_a_draw | is_midnight, comes_with_decided)] = np.nan
    return series


def _time_of_day(episodes: Cohort, series: TimeSeries) -> np.ndarray:
    """Give the (rows,) hour of the day, or NaN where the source does not say."""
    clock = episodes.stays.reindex(columns=["clock"])["clock"].to_numpy(float)
    return (clock[series.stay] + series.hours + _INSTANT) % 24


def _usual_panel(name: str) -> str | None:
    """Name the order that reports a measure unless a hospital says otherwise."""
    if name in KNOWN_LABS.names:
        return KNOWN_LABS[name].panel
    if name not in MEASURES.names:
        return None
    return BLOOD_GAS if MEASURES[name].tube == BLOOD_GAS else MEASURES[name].comes_with


def _summary(series: TimeSeries, scales: dict[str, Scale], draws: TimeSeries) -> np.ndarray:
    """Compute the (draws, measures, `MEASURE_FEATURES`) features of some measures of a series."""
    features = np.zeros((len(scales), MEASURE_FEATURES, len(draws.hours)), np.float32)
    stay = draws.stay
    start = series.offsets[stay]
    end = start + series.rows_until(stay, draws.hours - _INSTANT)
    window_start = start + series.rows_until(stay, draws.hours - _INSTANT - _AVERAGED_HOURS)
    follows_a_draw = np.diff(stay, prepend=-1) == 0

    for feature, (name, scale) in zip(features, scales.items(), strict=True):
        if name not in series.names:
            continue
        column = series.values[:, series.names.index(name)]
        is_measured = ~np.isnan(column)
        if not is_measured.any():
            continue
        values, hours = column[is_measured], series.hours[is_measured]
        count_before = np.concatenate([[0], np.cumsum(is_measured)])
        latest = count_before[end] - 1
        is_known = latest >= count_before[start]
        value = values[latest]
        if name in _AVERAGED:
            sum_before = np.concatenate([[0], np.cumsum(values, dtype=float)])
            earliest = count_before[window_start]
            count = latest + 1 - earliest
            value = np.where(
                count > 0, (sum_before[latest + 1] - sum_before[earliest]) / count.clip(1), value
            )
        level = np.arcsinh((value - scale.usual) / scale.spread).clip(-_LARGEST, _LARGEST)
        recency = is_known * np.exp(np.minimum(hours[latest] - draws.hours, 0) / _FADING_HOURS)
        was_known = follows_a_draw & np.roll(is_known, 1)
        feature[:] = level * recency, recency, was_known * (level - np.roll(level, 1))
    return features.transpose(2, 0, 1)
