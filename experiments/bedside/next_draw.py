"""When each patient's next draw is."""

import re
from collections.abc import Sequence

import numpy as np

from ...cohorts.draws import DAY, HOUR
from ...common.errors import DrawlessError
from .stay import Stay, Time
from .stay_draws import StayDraws, local_lead

MORNING_HOUR = 6
_HOURS_LATER = re.compile(r"(?i)\s*\+\s*(\d{1,4}(?:\.\d+)?)\s*h(?:ours?)?\s*")
# One patient's last result that lies so long after every other patient's has a mistyped date.
_STRAY_DAYS = 14


def hours_later(at: Time | None) -> float | None:
    """Read a time such as "+24h" as the hours after the last draw. Any other gives None."""
    found = _HOURS_LATER.fullmatch(str(at))
    return float(found[1]) if found else None


def require_after_results(stay: Stay, seconds: float) -> None:
    """Refuse a time for the next draw that is not after the last result of the run's labs."""
    times, _, values = stay.run_results
    unusable = [
        result.seconds
        for result in stay.unusable
        if result.seconds is not None and stay.run_lab(result.lab) in stay.catalogue.names
    ]
    if (last := max([times[np.isfinite(values)].max(initial=-np.inf), *unusable])) >= seconds:
        coming, latest = stay.format_time(seconds), stay.format_time(last)
        raise DrawlessError(f"the next draw, at {coming}, must come after the last result, at {latest}")


def days_behind(stays: Sequence[Stay]) -> list[int]:
    """Count the days from each stay's last blood test to the ward's today, which is the day of its latest.

    Hours without dates are each patient's own, so such a stay is never behind. A stay with a stray date in
    the future does not count for today, and gets a negative number.
    """
    last_days = [_last_day(stay) for stay in stays]
    days = sorted(day for day in last_days if day is not None)
    while len(days) > max(2, len(stays) / 2) and days[-1] - days[-2] > _STRAY_DAYS:
        days.pop()
    return [0 if day is None else days[-1] - day for day in last_days]


def after_gap(stay: Stay, draws: StayDraws, hours: float) -> float:
    """Give the second that lies so many hours after the stay's last draw."""
    # A value that is charted again and again opens no draw, and can outlast the gap.
    return float(max(draws.seconds[-1] + hours * HOUR, stay.run_results.seconds.max() + 60))


def next_morning(stay: Stay, draws: StayDraws) -> float:
    """Give the second of the round on the day after the stay's last blood test, or else 24 hours on."""
    day, lead = _last_day(stay), local_lead(stay)
    if day is None or np.isnan(lead):
        return after_gap(stay, draws, 24)
    return float((day + 1) * DAY + MORNING_HOUR * HOUR - lead)


def _last_day(stay: Stay) -> int | None:
    seconds = stay.entries.seconds[stay.measures.needs_blood[stay.entries.labs]]
    if stay.clock not in ("local", "utc") or not len(seconds):
        return None
    return int((seconds.max() + np.nan_to_num(local_lead(stay))) // DAY)
