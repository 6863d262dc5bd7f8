"""Where each stay's hour 0 lies on the source's clock, and in the hospital's day."""

import numpy as np
import pandas as pd

from .draws import DAY, HOUR
from .source_data import Clock

DATES_ONLY = "dates"
"""The `origin_clock` of a source that has dates, but no times of day."""


def origin_columns(
    origin: np.ndarray, clock: Clock, written_lead: np.ndarray, time_zone: str | None, *, times_of_day: bool
) -> dict[str, np.ndarray | str]:
    """Work out the columns `clock`, `origin`, `origin_clock` and `utc_lead` of `Cohort.stays`.

    Args:
        origin: (stays,) the source's second at each stay's hour 0.
        clock: What those seconds count from.
        written_lead: (stays,) the seconds by which the zone that the source writes leads UTC, or NaN.
        time_zone: The hospital's zone, which goes before the one that is written.
        times_of_day: Whether the source has more than dates.
    """
    lead = written_lead
    if clock == "utc" and time_zone:
        in_utc = pd.DatetimeIndex(origin.astype("datetime64[s]"))
        on_the_wall = in_utc.tz_localize("UTC").tz_convert(time_zone).tz_localize(None)
        lead = (on_the_wall.to_numpy() - in_utc.to_numpy()) / np.timedelta64(1, "s")
    local = origin if clock == "local" else origin + lead
    return {
        "clock": np.where(times_of_day, local % DAY / HOUR, np.nan),
        "origin": origin,
        "origin_clock": clock if times_of_day or clock == "elapsed" else DATES_ONLY,
        "utc_lead": lead,
    }


def source_times(stays: pd.DataFrame, hours: np.ndarray) -> np.ndarray:
    """Write times as `Cohort.source_times` does, where `stays` has a row for each of the `hours`."""
    stays = stays.reindex(columns=["origin", "origin_clock", "utc_lead"])
    clock = stays["origin_clock"].astype(object).fillna("elapsed").to_numpy()
    lead = np.nan_to_num(stays["utc_lead"].to_numpy(float))
    seconds = np.round(np.nan_to_num(stays["origin"].to_numpy(float)) + lead + hours * HOUR)
    minutes = np.datetime_as_string(seconds.astype("datetime64[s]"), unit="m")
    written = []
    for kind, second, minute, ahead in zip(clock, seconds, minutes, lead, strict=True):
        day, time = minute.split("T")
        if kind == "elapsed":
            written.append(f"{round(second / HOUR, 2):g} h")
        elif kind == DATES_ONLY:
            written.append(day)
        elif kind == "utc":
            written.append(f"{day} {time} {_zone(ahead)}")
        else:
            written.append(f"{day} {time}")
    return np.array(written, object)


def _zone(lead: float) -> str:
    hours, minutes = divmod(round(abs(lead) / 60), 60)
    sign = "-" if lead < 0 else "+"
    return f"UTC{sign}{hours:02}:{minutes:02}" if lead else "UTC"
