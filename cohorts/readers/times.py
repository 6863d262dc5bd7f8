"""Times as people and programs write them, in seconds."""

import re
from datetime import date, datetime, time
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from ...common.errors import DrawlessError
from ..cleaning import distinct
from ..draws import DAY, HOUR, YEAR
from ..source_data import Clock
from .arrow import Column, pc
from .sheets import text

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SECONDS_IN = {
    "h|hrs?|hours?|std|stunden?": HOUR,
    "m|mins?|minutes?|minuten": 60,
    "d|days?|tage?": DAY,
    "s|secs?|seconds?|sekunden": 1,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "us|μs|µs|microseconds?": 1e-6,
    "ns|nanoseconds?": 1e-9,
    "wks?|weeks?": 7 * DAY,
    "months?": YEAR / 12,
    "yrs?|years?": YEAR,
}
TIME_UNITS = "|".join(_SECONDS_IN)
"""A pattern for the words that name a unit of time."""
_EUROPEAN_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_AMERICAN_ZONES = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES = _EUROPEAN_ZONES | _AMERICAN_ZONES | {"aest": 10, "aedt": 11}
_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$"
_DATE = r"\d{1,4}[-./ ]+\w+[-./ ]+\d{1,4}"
_RESPELLINGS = {
    # 202402010630
    r"^((?:19|2[0-2])\d\d)([01]\d)([0-3]\d)[t ]?([0-2]\d)([0-5]\d)([0-5]\d)?(z|[-+]\d{4})?$": (
        r"\1-\2-\3 \4:\5:\6\7"
    ),
    # 20240201
    r"^((?:19|2[0-2])\d\d)(0[1-9]|1[0-2])([0-3]\d)$": r"\1-\2-\3",
    # A date before 0630, 6.30, 06h30 or 06.30.00
    rf"^({_DATE})[ _t,]+(\d\d?)[.h]?(\d\d)(?:\.?(\d\d))?(\D|$)": r"\1 \2:\3:\4\5",
    # 06:30 01/02/2024, and Thu Feb 1 06:30:00 2024
    rf"^(|.* )(\d\d?:\d\d(?::\d\d)?(?: ?[a-z]{{2,4}})?),? (\d{{4}}|{_DATE})$": r"\1\3 \2",
    # The rules above leave a colon where there were no seconds.
    r"(:\d\d):(\D|$)": r"\1\2",
}
_PANDAS_DURATION = r"^-?\d{1,5} days?(,? \+?\d\d?:[0-5]\d:[0-5]\d(\.\d+)?)?$"
# 90 min, hour 30, PT1H30M, 1d 6h, and 2 days 06:30:00.
_AMOUNT = rf"([-+]?\d+(?:[.,]\d+)?) ?({TIME_UNITS})"
_DURATION = rf"^-?(p?(t?{_AMOUNT},? ?)+(\+?\d\d?:[0-5]\d(:[0-5]\d(\.\d+)?)?)?|(hour|day) \d+(\.\d+)?)$"
_DATE_AND_CLOCK = r"^(?P<date>.*?)(?:(?:^|[t:_]|,?\s+(?:at\s+)?)(?P<clock>\d{1,2}(?::\d\d|\s*[ap]m).*))?$"
_CLOCK = re.compile(
    r"(\d\d?)(?::([0-5]\d))?(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?\s*(?:uhr|h)?"
    r"([a-z]+)?\s*(?:([-+])(\d\d?):?(\d\d)?)?(?:\s*[a-z]+)?"
)


class AmbiguousDateError(DrawlessError):
    """No date shows whether days or months come first. `args[0]` says so without naming a remedy."""

    def __str__(self) -> str:
        return f"{self.args[0]}; choose with `--set data.day_first=true` or `false`"


class Times(NamedTuple):
    """A column of times."""

    seconds: np.ndarray
    """(rows,) NaN where there is none that can be read."""
    clock: Clock


def read_times(column: Column, header: str = "", day_first: bool | None = None) -> Times:
    """Read a column of timestamps, durations or numbers.

    Args:
        column: The times, typed or as text.
        header: The column's header. Numbers are hours unless it names another unit.
        day_first: The order of day and month. By default the column's own dates must show it.
    """
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        clock = "elapsed" if pa.types.is_duration(kind) else "utc" if kind.tz else "local"
        return Times(ticks / _PER_SECOND[kind.unit], clock)
    written = text(column)
    try:
        return read_times(written.cast(pa.timestamp("s")))
    except pa.ArrowInvalid:
        coded = written.dictionary_encode()
    entries = _respelled(coded.dictionary)
    numeric, duration = (pc.match_substring_regex(entries, form) for form in (_NUMBER, _DURATION))
    if 2 * numeric.true_count > len(entries):
        numbers = pc.replace_substring(pc.if_else(numeric, entries, None), ",", ".").cast(pa.float64())
        seconds, clock = _from_numbers(numbers.to_numpy(zero_copy_only=False), header)
    elif 2 * duration.true_count > len(entries):
        seconds, clock = _from_durations(pc.if_else(duration, entries, None)), "elapsed"
    else:
        seconds, clock = _from_timestamps(entries, day_first)
    return Times(np.append(seconds, np.nan)[coded.indices.fill_null(len(seconds)).to_numpy()], clock)


def _respelled(written: pa.Array) -> pa.Array:
    entries = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(written, "NFKC")))
    for spelling, respelled in _RESPELLINGS.items():
        entries = pc.replace_substring_regex(entries, spelling, respelled)
    return entries


def zone_leads(column: Column) -> np.ndarray:
    """Return (rows,) the seconds by which each timestamp's zone leads UTC, or NaN where it names none."""
    if pa.types.is_timestamp(column.type):
        return read_times(pc.local_timestamp(column)).seconds - read_times(column).seconds
    clocks = pc.extract_regex(_respelled(text(column)), _DATE_AND_CLOCK).flatten()[1]
    clocks, row = distinct(clocks)
    return np.array([_clock(clock or "")[1] for clock in clocks])[row]


def read_time(written: str, day_first: bool | None = None) -> tuple[float, Clock]:
    """Read one time as a user types it, and return its second and the clock that this counts on."""
    seconds, clock = read_times(pa.array([written]), day_first=day_first)
    if np.isnan(seconds[0]):
        raise DrawlessError(f"cannot read the time {written!r}; write it as 2024-02-01 06:30, or as hours")
    return float(seconds[0]), clock


def times_of_day(entries: list[str | None], header: str) -> list[str | None] | None:
    """Respell the distinct entries of a column beside a date as 6:30; None if they are no times of day."""
    numbers = [entry for entry in entries if entry and re.match(_NUMBER, entry)]
    longest = max(map(len, numbers), default=0)

    def respelled(entry: str) -> str:
        if re.fullmatch(r"hour(.?of.?day)?", header.strip().lower()) or re.fullmatch(r"\d+ ?h", entry):
            return re.sub(r"^([01]?\d|2[0-3])(?: ?h)?$", r"\1:00", entry)
        if time_unit(header) or (entry.isdigit() and longest < 3):
            return entry
        # As a number, 0005 has lost its zeros.
        entry = entry.zfill(6 if longest > 4 else 4) if entry.isdigit() else entry
        return re.sub(r"^([01]?\d|2[0-4])[.h]?([0-5]\d)([0-5]\d)?$", r"\1:\2:\3", entry).rstrip(":")

    clocks = [entry and respelled(entry) for entry in entries]
    given = list(filter(None, clocks))
    mostly = 2 * sum(bool(re.match(r"\d\d?:\d\d", clock)) for clock in given) >= len(given)
    is_elapsed = any(re.match(f"{_NUMBER}|{_DURATION}", clock) for clock in given)
    return clocks if mostly and not is_elapsed else None


@lru_cache(256)
def time_unit(header: str) -> float | None:
    """Find the unit of time that a header names, in seconds: 60 for `Time (min)` and for `OFFSETMIN`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()
    # Neither a format, such as h:mm or d/m/y, nor the moment that is counted from, is the unit.
    spaced = re.sub(r"\b[hmsdy]+([:./-][hmsdy]+)+\b|of.?day|day.?time|(since|from|after).day", " ", spaced)
    words = re.findall(r"[^\W\d_]+", re.sub(r"(time(?:stamp)?|offset|elapsed|since|from)", r" \1 ", spaced))
    return next((by for unit, by in _SECONDS_IN.items() if any(re.fullmatch(unit, w) for w in words)), None)


def _from_durations(entries: pa.Array) -> np.ndarray:
    by_pandas = pc.match_substring_regex(entries, _PANDAS_DURATION)
    seconds = np.array(pd.to_timedelta(pc.if_else(by_pandas, entries, None).to_pylist()).total_seconds())
    others = np.flatnonzero(pc.invert(by_pandas).fill_null(False))
    seconds[others] = [_duration(written) for written in entries.take(others).to_pylist()]
    return seconds


def _duration(written: str) -> float:
    """Read a match of `_DURATION` as seconds."""
    written = re.sub(r"^(hour|day) (.*)", r"\2 \1", written)
    amounts = re.findall(rf"{_AMOUNT}(?=t?\d|[^a-z]|$)", written)
    seconds = sum(float(number.replace(",", ".")) * (time_unit(unit) or 0) for number, unit in amounts)
    if clock := re.search(r"\d+:.*", written):
        seconds += _clock(clock[0])[0]
    return -seconds if written.startswith("-p") else seconds


def _from_numbers(numbers: np.ndarray, header: str) -> Times:
    unit, middle = time_unit(header), np.nanmedian(numbers)
    if unit is None and middle > 1e8:
        return Times(numbers / (1e3 if middle > 1e11 else 1), "utc")
    if unit is not None and unit < 1 and middle * unit > 1e8:
        return Times(numbers * unit, "utc")
    if unit is None and middle > 20_000:
        raise DrawlessError(
            f"the time {middle:.7g} may be hours, or a spreadsheet's date; write dates as 2024-02-01 06:30, "
            "or put 'hours', 'minutes', 'seconds' or 'days' in the column's header"
        )
    seconds = numbers * (unit or HOUR)
    return Times(np.where(np.abs(seconds) < 1000 * YEAR, seconds, np.nan), "elapsed")


def _from_timestamps(entries: pa.Array, day_first: bool | None) -> Times:
    """A table has far fewer dates and times of day than timestamps, so each of those is read once."""
    dates, clocks = pc.extract_regex(entries, _DATE_AND_CLOCK).flatten()
    (dates, row_date), (clocks, row_clock) = distinct(dates), distinct(clocks)
    of_day, offset = np.array([_clock(clock or "") for clock in clocks]).T[:, row_clock]
    seconds = _days([day or "" for day in dates], day_first)[row_date] * DAY + of_day
    zoned = ~np.isnan(offset[~np.isnan(seconds)])
    if zoned.any() and not zoned.all():
        naive = entries[int(np.argmax(np.isnan(offset) & ~np.isnan(seconds)))]
        raise DrawlessError(f"some times have a time zone and some, such as '{naive}', have none")
    return Times(seconds - np.nan_to_num(offset), "utc" if zoned.any() else "local")


def _clock(written: str) -> tuple[float, float]:
    """Read a time of day as its second, and its zone's lead over UTC in seconds."""
    # Not by dateutil, which reads GMT+1 as an hour behind UTC, ignores unknown zones and refuses 24:00.
    found = _CLOCK.fullmatch(written or "0:00")
    if not found:
        return np.nan, np.nan
    hour, minute, second, half, zone, sign, zone_hours, zone_minutes = found.groups("")
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    if hours > 24 or (zone and not sign and zone not in _ZONES):
        return np.nan, np.nan
    lead = _ZONES.get(zone, np.nan)
    if sign:
        lead = int(sign + "1") * (int(zone_hours) + int(zone_minutes or 0) / 60)
    return hours * HOUR + int(minute or 0) * 60 + float(second.replace(",", ".") or 0), lead * HOUR


def _days(dates: list[str], day_first: bool | None) -> np.ndarray:
    """Days since 1970. The whole column has one order of day and month."""
    by_day, by_month, by_year = np.array([_readings(written) for written in dates]).T
    if day_first is None:
        only_day, only_month = (
            np.isnan(a) & ~np.isnan(b) for a, b in ((by_month, by_day), (by_day, by_month))
        )
        differ = np.abs(by_day - by_month) > 0
        if only_day.any() and only_month.any():
            odd = min(only_day, only_month, key=np.count_nonzero)
            raise DrawlessError(f"the dates mix day-first and month-first: '{dates[odd.argmax()]}' differs")
        if differ.any() and not (only_day.any() or only_month.any()):
            raise AmbiguousDateError(f"the date '{dates[differ.argmax()]}' may be day-first or month-first")
        days = by_month if only_month.any() else by_day
        read = ~np.isnan(days)
        if read.any() and np.ptp(by_year[read]) < np.ptp(days[read]):
            raise DrawlessError(
                f"the date '{dates[0]}' may start with its year; write years with four digits"
            )
        return days
    return by_day if day_first else by_month


def _readings(written: str) -> tuple[float, float, float]:
    """The date if it is written day first, month first or year first."""
    if found := re.fullmatch(r"(\d\d?)[-./ ]+(\d\d?)[-./ ]+(\d\d|\d{4})\.?", written):
        a, b, c = map(int, found.groups())
        year = c if c > 99 else c + (1900 if c > 68 else 2000)
        return _day(year, b, a), _day(year, a, b), _day(2000 + a, b, c)
    if found := re.fullmatch(r"(\d{4})[-./ ]*(\d\d?)[-./ ]*(\d\d?)\.?", written):
        day = _day(*map(int, found.groups()))
    else:
        try:
            # Two different defaults show whether the text lacks a part of the date.
            one, other = (
                parser.parse(written[:60], default=datetime(y, y, y), dayfirst=True) for y in (1, 3)
            )
            # A time of day that is still here was not understood, and must not become midnight.
            whole = one == other and one.time() == time()
            day = _day(one.year, one.month, one.day) if whole else np.nan
        except (ValueError, OverflowError):
            day = np.nan
    return day, day, day


def _day(year: int, month: int, day: int) -> float:
    try:
        return (date(year, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return np.nan
