"""When each patient's next draw is."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...cohorts.draws import DAY, HOUR
from ...common.errors import DrawlessError
from .stay import Stay, Time
from .stay_draws import StayDraws, local_lead

MORNING_HOUR = 6
_HOURS_LATER = re.compile(r"(?i)\s*\+\s*(\d{1,4}(?:\.\d+)?)\s*h(?:ours?)?\s*")
# A result before this hour belongs to the day before. A later one may be of an early morning round.
_NIGHT_ENDS_HOUR = 3
_WEEK = 7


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
    """Count the days from each stay's last blood test to the ward's today.

    Hours without dates are each patient's own, so such a stay is never behind. A stay with a result after
    today gets a negative number.
    """
    tested = [_days(stay, with_value=True) for stay in stays]
    if not any(tested):
        return [0] * len(stays)
    today, behind = _today([days for days in tested if days]), []
    for stay, days in zip(stays, tested, strict=True):
        last_listed = max(_days(stay), default=today)
        days_ahead = max(days, default=today) - today
        if days_ahead > 1 or (days_ahead == 1 and last_listed in days):
            behind.append(-days_ahead)
        else:
            # An order without a value says nothing of the ward, but the patient's own draw comes after it.
            behind.append(max(today - last_listed, 0))
    return behind


def _today(tested: list[set[int]]) -> int:
    """Find the ward's today, from the days on which each patient has a result."""
    last_days = Counter(map(max, tested))
    patients_on = Counter(day for days in tested for day in days)
    patients_near = Counter(day for days in tested for day in days | {each + 1 for each in days})

    def support(day: int) -> tuple[int, bool, bool, int]:
        # Among equally common days, a mistyped one has no results around it.
        follows_results = any(day - back in patients_on for back in range(1, _WEEK + 1))
        return last_days[day], patients_near[day] > 1, follows_results, day

    commonest = max(last_days, key=support)
    # Most patients may have been skipped for days. Two who were tested since are no slip of one row.
    later = sorted(day for day in last_days.elements() if commonest < day <= commonest + _WEEK)
    return later[-2] if len(later) > 1 else commonest


def after_gap(stay: Stay, draws: StayDraws, hours: float) -> float:
    """Give the second that lies so many hours after the stay's last draw."""
    # A value that is charted again and again opens no draw, and can outlast the gap.
    return float(max(draws.seconds[-1] + hours * HOUR, stay.run_results.seconds.max() + 60))


def next_morning(stay: Stay, draws: StayDraws, days_late: int) -> float:
    """Give the second of the round on the day after the stay's last blood test, or else 24 hours on.

    Args:
        stay: The patient's results.
        draws: Those of the run's labs, in draws.
        days_late: As `days_behind` gives it. A stay that is a day ahead joins the ward's round if it can.
    """
    days, lead = _days(stay), local_lead(stay)
    if not days or np.isnan(lead):
        return after_gap(stay, draws, 24) + max(days_late, 0) * DAY
    ward_round = float((max(days) + days_late + 1) * DAY + MORNING_HOUR * HOUR - lead)
    last_test = stay.entries.seconds[stay.measures.needs_blood[stay.entries.labs]].max()
    return ward_round if ward_round > last_test else ward_round + DAY


def _days(stay: Stay, *, with_value: bool = False) -> set[int]:
    """Give the days of a stay's blood tests, or of those that have a value. Hours have no days."""
    if stay.clock not in ("local", "utc"):
        return set()
    seconds, measure, values = stay.entries
    is_counted = stay.measures.needs_blood[measure]
    if with_value:
        is_counted &= np.isfinite(values)
    shift = np.nan_to_num(local_lead(stay) - _NIGHT_ENDS_HOUR * HOUR)
    return set(np.unique((seconds[is_counted] + shift) // DAY).astype(int).tolist())
