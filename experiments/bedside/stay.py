"""One patient's results so far, typed in or read from a table. Nothing that was given is thrown away."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...cohorts import Catalogue, Lab, clean_result, read_time
from ...cohorts.cleaning import NO_VALUE, PROBLEMS, is_bound
from ...cohorts.draws import HOUR
from ...cohorts.measures import MeasureTable
from ...cohorts.readers.times import Clock
from ...cohorts.stand_in import STAND_INS
from ...common.errors import DrawlessError
from ...common.settings import unknown
from .near_names import misspelled

MAX_TABLE_MB = 10
MAX_RESULTS = 50_000
NO_ID = "(no id)"
"""Stands in a ward for the rows that name no patient."""
Time = str | float | datetime
"""A timestamp, or hours since any fixed moment."""

_OMITTED = re.compile(r"(?i)\s*(omit(ted)?|skip(ped)?)\s*")
_WITH_UNIT = re.compile(r"([<>≤≥=]* ?[-+]?\d*\.?\d+)(?![\d.,])\s*(?P<unit>\S.{0,20})")
_CLOCKS = {
    "elapsed": "hours, as in 30",
    "local": "dates and times without a zone, as in 2024-02-01 06:30",
    "utc": "dates and times with a zone, as in 2024-02-01 06:30+01:00",
}


class LabResult(NamedTuple):
    """One measure's entry at one time. With neither a value nor a problem, the lab was ordered but omitted.

    Attributes:
        seconds: Its time on the stay's clock, or None if that is not known.
        lab: The name of the lab, vital sign or other measure.
        value: The result, in the catalogue's unit.
        problem: What was written and why it cannot be used, as in "'41' (implausible value)".
        bound: What was written, if the value is only a bound, as in "<50".
    """

    seconds: float | None
    lab: str
    value: float | None
    problem: str = ""
    bound: str = ""

    @classmethod
    def cleaned(
        cls, seconds: float | None, lab: str, value: float, problem: str, text: str, unit: str
    ) -> Self:
        """Make the entry of a `text` and `unit` in which cleaning found a `value`, or else a `problem`."""
        if not problem:
            return cls(seconds, lab, as_written(value), bound=text.strip()[:40] if is_bound(text) else "")
        if problem == PROBLEMS[NO_VALUE] or _OMITTED.fullmatch(text):
            return cls(seconds, lab, None)
        written = f"{text} {unit}".strip()[:40]
        return cls(seconds, lab, None, f"{written!r} ({problem})")


class ResultArrays(NamedTuple):
    """Results that have a time, in arrays of shape (results,).

    Attributes:
        seconds: Each result's time on the stay's clock.
        labs: Its position in a catalogue, or in a table of measures.
        values: Its value, or NaN if it was omitted or cannot be used.
    """

    seconds: np.ndarray
    labs: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, results: list[LabResult], names: tuple[str, ...]) -> Self:
        """Gather those of `results` that have a time and are of a lab in `names`."""
        kept = [result for result in results if result.lab in names and result.seconds is not None]
        rows = [(result.seconds, names.index(result.lab), result.value) for result in kept]
        seconds, labs, values = np.array(rows, float).reshape(-1, 3).T
        return cls(seconds, labs.astype(np.intp), values)

    def where(self, mask: np.ndarray) -> "ResultArrays":
        """Select the results in a mask of shape (results,)."""
        return ResultArrays(self.seconds[mask], self.labs[mask], self.values[mask])

    def before(self, second: float | None) -> "ResultArrays":
        """Select the results before a second, or all for None."""
        return self if second is None else self.where(self.seconds < second)

    def among(self, positions: np.ndarray) -> "ResultArrays":
        """Keep the results whose lab has a new position, which `positions` gives, with -1 for none."""
        labs = positions[self.labs]
        return self._replace(labs=labs).where(labs >= 0)

    def joined(self, *others: "ResultArrays") -> "ResultArrays":
        """Return these results, followed by those of `others`."""
        return ResultArrays(*map(np.concatenate, zip(self, *others, strict=True)))


_NO_RESULTS = ResultArrays.of([], ())


@dataclass(frozen=True)
class Patient:
    """A patient's sex (one of `SEXES`), age in years and race (one of `RACES`), as far as they are known."""

    sex: str = "unknown"
    age: float | None = None
    race: str = "unknown"


class Timing(NamedTuple):
    """What a table says of a stay's times, besides their kind of clock.

    Attributes:
        utc_lead: The seconds by which the hospital's zone leads UTC, if the times have zones and it is known.
        row_hours: 1 where the table has a row an hour, so that a value may be of any time in that hour.
        doubted_until: Where a date may be mistyped, the second up to which no result counts as the latest.
    """

    utc_lead: float | None = None
    row_hours: int = 0
    doubted_until: float | None = None


class Labs:
    """The labs that advice on a stay goes by.

    Attributes:
        catalogue: The labs that the run forecasts.
        others: The labs that it does not, but whose limits are known.
        measures: The table in which results are found by name.
        limits: `catalogue` and `others` together.
        stand_ins: For a lab that the run lacks, the run's lab that it stands in for and the factor to that.
        in_catalogue: (measures,) each measure's position in `catalogue`, or -1.
        in_others: The same for `others`.
    """

    def __init__(self, catalogue: Catalogue, known: Iterable[Lab], measures: MeasureTable) -> None:
        self.catalogue, self.measures = catalogue, measures
        self.others = Catalogue(lab for lab in known if lab.name not in catalogue.names)
        self.limits = Catalogue([*catalogue, *self.others])
        self.stand_ins = {
            source: (lab, factor)
            for lab, (source, factor) in STAND_INS.items()
            if lab in catalogue.names and source in self.others.names
        }
        self.in_catalogue = pd.Index(catalogue.names).get_indexer(pd.Index(measures.names))
        self.in_others = pd.Index(self.others.names).get_indexer(pd.Index(measures.names))


class Stay:
    """One patient's results so far, for an `Advisor` to advise on.

    Make one with `Advisor.stay` or `Advisor.read`, and `add` results as they come back, in any order. A
    result that cannot be used, such as an implausible value, is kept, and its lab is checked until a usable
    one follows.

    Attributes:
        patient: The patient's sex, age and race.
        labs: The labs that advice goes by. Its `catalogue`, `others`, `measures` and `stand_ins` are here.
        clock: Whether times are `elapsed` hours, or `local` or `utc` timestamps. The first time sets it.
        timing: What else is known of the times.
        day_first: Whether a typed 01/02/2024 is in February. By default such a date is refused.
        orders: The labs and panels that the patient's table orders for the next draw, if it does.
        problem: Why none of a ward patient's labs can be judged, or "".
        notes: What reading the patient's table left aside.
        unusable: The results of `catalogue` and `others` that cannot be used.
        bounds: Those that are only bounds.
        entries: Every result that has a time, by its position in `measures`.
        own_results: The results of the run's labs.
        other_results: The results of `others`.
        run_results: `own_results`, with the stand-ins at the draws that lack their lab.
    """

    def __init__(
        self, patient: Patient, labs: Labs, clock: Clock | None = None, timing: Timing | None = None
    ) -> None:
        self.patient, self.labs, self.timing = patient, labs, timing or Timing()
        self.catalogue, self.others = labs.catalogue, labs.others
        self.measures, self.stand_ins = labs.measures, labs.stand_ins
        self.clock: Clock | None = clock
        self.day_first: bool | None = None
        self.orders: list[str] | None = None
        self.problem = ""
        self.notes: list[str] = []
        self.unusable: list[LabResult] = []
        self.bounds: list[LabResult] = []
        self._plain = self.entries = self.own_results = self.other_results = self.run_results = _NO_RESULTS
        self._with_remarks: list[LabResult] = []

    @property
    def results(self) -> list[LabResult]:
        """Every result that was given. Those with a problem or a bound come last."""
        names = self.measures.names
        plain = [
            LabResult(seconds, names[measure], None if math.isnan(value) else value)
            for seconds, measure, value in zip(*(array.tolist() for array in self._plain), strict=True)
        ]
        return plain + self._with_remarks

    @property
    def other_labs(self) -> set[str]:
        """The names of the given blood tests that the run does not forecast."""
        given = np.unique(self.entries.labs)
        names = {self.measures.names[index] for index in given[self.measures.needs_blood[given]]}
        return (names | {result.lab for result in self.unusable}) - set(self.catalogue.names)

    def add(
        self, time: Time, results: Mapping[str, float | str | None], units: Mapping[str, str] = {}
    ) -> None:
        """Add the results of one draw or of a part of it, or vital signs.

        Args:
            time: A timestamp, or hours since any fixed time. All of a stay's times must be of one kind.
            results: Each value, by any spelling of its name. None is a lab that was ordered but omitted.
            units: The unit of any result that is not in the catalogue's unit, under the same name.

        Raises:
            DrawlessError: If the time cannot be read or a lab is unknown. Nothing is added then.
        """
        seconds, clock = self.parse_time(time)
        if stray := units.keys() - results.keys():
            raise DrawlessError(f"units: {unknown('result', min(stray), list(results))}")
        self.extend(
            self.parse_result(seconds, name, value, units.get(name)) for name, value in results.items()
        )
        self.clock = clock

    def parse_result(
        self, seconds: float, name: str, value: float | str | None, unit: str | None = None
    ) -> LabResult:
        """Read one result as a user typed it, such as "104 mmol/L", without adding it to the stay."""
        measure = self.measures.find(name)
        lab = (
            self.measures.names[measure]
            if self.measures.is_vital[measure]
            else lab_named(name, self.measures)
        )
        limits = self.labs.limits
        if isinstance(value, float | int) and not unit and self.measures.names[measure] in limits.names:
            low, high = limits[lab].plausible
            # Most results need no cleaning, which takes a hundred times as long as this.
            if low <= value <= high and not isinstance(value, bool):
                return LabResult(seconds, lab, as_written(value))
        # A comma before three digits may group thousands, so that one stays unreadable.
        text = "" if pd.isna(value) is True else re.sub(r"(?<=\d),(?=\d\d?(?!\d))", ".", str(value))
        parts = None if unit else _WITH_UNIT.fullmatch(text.strip())
        # Other words after a number may be a flag, such as H.
        if parts and ("/" in parts["unit"] or self.measures[measure].factor(parts["unit"])):
            text, unit = parts.groups()
        _, number, problem = clean_result(name, text, unit, limits, self.measures)
        return LabResult.cleaned(seconds, lab, number, problem, text, unit or "")

    def extend(self, results: Iterable[LabResult], plain: ResultArrays | None = None) -> None:
        """Add results that have already been read.

        Args:
            results: Any results. One whose name is no measure's is passed over.
            plain: More of them, with no problem and no bound, by their position in `measures`.
        """
        names = self.measures.names
        known = [result for result in results if result.lab in names]
        with_remarks = [result for result in known if result.problem or result.bound]
        without = ResultArrays.of([result for result in known if not (result.problem or result.bound)], names)
        plain = without.joined(plain or _NO_RESULTS)
        entries = self.entries.joined(plain, ResultArrays.of(with_remarks, names))
        if np.count_nonzero(self.measures.needs_blood[entries.labs]) > MAX_RESULTS:
            raise DrawlessError(f"more than {MAX_RESULTS:,} results, which is more than one stay holds")

        self._plain, self.entries = self._plain.joined(plain), entries
        self._with_remarks += with_remarks
        of_labs = [result for result in with_remarks if result.lab in self.labs.limits.names]
        self.unusable += [result for result in of_labs if result.problem]
        self.bounds += [result for result in of_labs if result.bound]
        self.own_results = entries.among(self.labs.in_catalogue)
        self.other_results = entries.among(self.labs.in_others)
        self.run_results = self.own_results.joined(*map(self._standing_in, self.stand_ins))

    def run_lab(self, lab: str) -> str:
        """Name the run's lab that `lab` stands in for, or else `lab` itself."""
        return self.stand_ins[lab][0] if lab in self.stand_ins else lab

    def _standing_in(self, source: str) -> ResultArrays:
        """Convert the results of `source` to the run's lab, where that lab is not listed within an hour."""
        lab, factor = self.stand_ins[source]
        position = self.catalogue.names.index(lab)
        seconds, _, values = self.other_results.where(
            self.other_results.labs == self.others.names.index(source)
        )
        own_times = np.sort(self.own_results.seconds[self.own_results.labs == position])
        first_near = np.searchsorted(own_times, seconds - HOUR, "right")
        first_later = np.searchsorted(own_times, seconds + HOUR)
        converted = ResultArrays(seconds, np.full(len(seconds), position), np.round(values * factor, 1))
        return converted.where(first_near == first_later)

    def parse_time(self, time: Time) -> tuple[float, Clock]:
        """Read a time as its second and its kind of clock, which must be that of the stay's other times."""
        seconds, clock = read_time(str(time).removeprefix("hour "), self.day_first)
        if self.clock not in (None, clock):
            raise DrawlessError(f"the time '{time}' does not fit: the stay's are {_CLOCKS[self.clock]}")
        return float(round(seconds)), clock

    def format_time(self, seconds: float) -> str:
        """Write a second of the stay's clock as text that `parse_time` takes back."""
        if self.clock == "elapsed":
            return f"hour {round(seconds / HOUR, 2):.10g}"
        try:
            time = datetime(1970, 1, 1) + timedelta(seconds=seconds)
        except OverflowError:
            raise DrawlessError("a time lies outside the years 1 to 9999") from None
        text = time.isoformat(" ", "minutes")
        return f"{text} UTC" if self.clock == "utc" else text


def lab_named(name: str, measures: MeasureTable) -> str:
    """Give the catalogue's name for a lab, from any of its spellings."""
    measure = measures.find(name)
    if measure < 0 or measures.is_vital[measure]:
        if meant := misspelled(name, measures):
            raise DrawlessError(f"unknown lab '{name}'; did you mean '{meant}'?")
        raise DrawlessError(unknown("lab", name, [lab.name for lab in measures if lab.panel]))
    return measures[measure].counts_as or measures[measure].name


def as_written(value: float) -> float:
    """Give the shortest decimal that is the same float32: 4.1, not 4.0999999."""
    return float(str(np.float32(value)))


def first_few(items: list[str], most: int = 8) -> str:
    """List at most `most` items, and say how many more there are."""
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown
