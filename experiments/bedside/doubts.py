"""What a stay's own entries say against omitting a lab, and the notes on what the advice left aside."""

from collections import defaultdict

import numpy as np

from ...cohorts import Catalogue
from ...cohorts.draws import HOUR
from ...envs.movement import WINDOW_HOURS, RecentResults
from .advice import Alarm
from .reasons import dangers
from .stay import LabResult, ResultArrays, Stay, as_written, first_few
from .stay_draws import StayDraws


class Doubts:
    """The entries of a stay that its forecast cannot be trusted with.

    Attributes:
        reasons: For each of the run's labs, why those entries mean that it must be checked.
        told_by_stand_in: The labs whose last value is a stand-in, and whose reasons name its source.
        alarms: The dangers in the labs that the run does not forecast.
    """

    def __init__(self, stay: Stay, draws: StayDraws, others: StayDraws, coming: float) -> None:
        """Look through a stay's results.

        Args:
            stay: The patient's results.
            draws: Those of the run's labs, in draws.
            others: Those of the stay's other labs, in draws.
            coming: The second of the coming draw.
        """
        self._stay, self._draws, self._others = stay, draws, others
        self._other_dangers = [{} for _ in stay.others]
        self.reasons: dict[str, list[str]] = defaultdict(list)
        self.told_by_stand_in: set[str] = set()
        self.alarms: list[Alarm] = []
        if len(others.seconds):
            recent = RecentResults.of_stay(others.values, (coming - others.seconds) / HOUR)
            self._other_dangers = dangers(recent, stay.others)

        unusable = {stay.run_lab(result.lab): result for result in self._not_yet_replaced(stay.unusable)}
        self._explained = set(unusable.values())
        for lab, result in unusable.items():
            name = "" if result.lab == lab else f"{result.lab} "
            self.reasons[lab].append(f"cannot use {name}{result.problem}")
        # The guards take a bound for the result, but `<50` is beyond a limit that 50 is not.
        bounds = {stay.run_lab(result.lab): result for result in self._not_yet_replaced(stay.bounds)}
        for lab, result in bounds.items():
            self.reasons[lab].append(f"{result.lab} {result.bound!r} is only a bound")
        overwritten = self._overwritten_dangers(stay.run_results, draws, stay.catalogue)
        for lab, reason in (
            self._overwritten_dangers(stay.other_results, others, stay.others) | overwritten
        ).items():
            self.reasons[lab].append(reason)
        for source, (lab, _) in stay.stand_ins.items():
            if reasons := self._from_stand_in(source):
                self.reasons[lab] += reasons
                if self._is_latest(source, lab):
                    self.told_by_stand_in.add(lab)
        for column in np.flatnonzero(draws.order_unknown.any(axis=0)).tolist():
            if (lab := stay.catalogue.names[column]) not in self.told_by_stand_in:
                self.reasons[lab] += self._unknown_order(draws, column, "its results")
        for column, lab in enumerate(stay.others.names):
            reasons = [*self._other_dangers[column].values(), *self.reasons.pop(lab, ())]
            if reasons and not (lab in stay.stand_ins and self._is_outdated(lab)):
                self.alarms.append(alarm(stay.others, others, column, reasons))

    def of_dates(self, column: int) -> list[str]:
        """Give a reason to check an ordered lab whose last result may only seem to be the latest."""
        until = self._stay.timing.doubted_until
        if until is None or not -np.inf < _last_seen(self._draws, column) <= until:
            return []
        return ["a date may be mistyped, since the rows have a gap of over a week"]

    def notes(self, gap_hours: float) -> list[str]:
        """Say what was given but not used, and where this patient is unlike the run's."""
        stay, draws, other_labs = self._stay, self._draws, self._stay.other_labs
        notes = list(stay.notes)
        for source in sorted(other_labs & stay.stand_ins.keys()):
            notes.append(
                f"{source} stands in for {stay.run_lab(source)} at draws that lack it (Hct = 3 x Hgb)."
            )
        if unused := sorted(other_labs - stay.stand_ins.keys()):
            notes.append(f"The run does not judge {first_few(unused)}.")
        unusable = []
        for result in stay.unusable:
            if result not in self._explained:
                when = "" if result.seconds is None else f" at {stay.format_time(result.seconds)}"
                unusable.append(f"{result.lab} {result.problem}{when}")
        if unusable:
            notes.append(f"Could not be used: {first_few(unusable, 5)}.")
        if not draws.dense.any():
            notes.append(
                "No draw holds half of the labs. The run was measured only on stays with such a draw."
            )
        elif first := int(draws.dense.argmax()):
            start = stay.format_time(draws.seconds[first])
            notes.append(f"As in the run, history starts at {start}, the first draw with half of the labs.")
        if gap_hours < 1:
            notes.append("The run has seen no draws less than an hour apart.")
        return notes

    def _not_yet_replaced(self, results: list[LabResult]) -> list[LabResult]:
        """List those of `results` that no usable one of their lab has followed, the latest last."""

        def time_of(result: LabResult) -> float:
            return np.inf if result.seconds is None else result.seconds

        if not results:
            return []
        stay, latest_of = self._stay, {}
        for given, catalogue in ((stay.run_results, stay.catalogue), (stay.other_results, stay.others)):
            usable = given.where(np.isfinite(given.values))
            latest = np.full(len(catalogue), -np.inf)
            np.maximum.at(latest, usable.labs, usable.seconds)
            latest_of |= dict(zip(catalogue.names, latest, strict=True))
        in_order = sorted(results, key=lambda each: (time_of(each), each.problem, each.bound, each.lab))
        return [result for result in in_order if time_of(result) >= latest_of[stay.run_lab(result.lab)]]

    def _overwritten_dangers(
        self, results: ResultArrays, draws: StayDraws, catalogue: Catalogue
    ) -> dict[str, str]:
        """By lab, name a recent result beyond an action limit that gave way to a milder one in its draw."""
        if not len(draws.seconds):
            return {}
        stay, limits, (seconds, labs, values) = self._stay, catalogue.completed, results
        kept = draws.values[np.searchsorted(draws.seconds, seconds, "right") - 1, labs]
        low, high, values = limits.action_low[labs], limits.action_high[labs], values.astype(np.float32)
        overwritten = ((values < low) & (kept >= low)) | ((values > high) & (kept <= high))
        reasons = {}
        for row in sorted(np.flatnonzero(overwritten), key=lambda row: (seconds[row], values[row])):
            if seconds[row] >= _last_seen(draws, labs[row]) - WINDOW_HOURS * HOUR:
                lab, time = limits.names[labs[row]], stay.format_time(float(seconds[row]))
                reasons[lab] = f"{lab} was {values[row]:g} at {time}, and {kept[row]:g} in the same draw"
        return reasons

    def _unknown_order(self, draws: StayDraws, column: int, results: str) -> list[str]:
        """Give a reason to check while a value that was set aside could hide a change from the guards."""
        if not len(doubtful := np.flatnonzero(draws.order_unknown[:, column])):
            return []
        seconds, value = draws.seconds[doubtful[-1]], draws.values[doubtful[-1], column]
        if seconds < _last_seen(draws, column) - WINDOW_HOURS * HOUR:
            return []
        time = self._stay.format_time(float(seconds)).removesuffix(" 00:00")
        return [f"{results} of {time} disagree and their order is unknown, so {value:g} is taken"]

    def _from_stand_in(self, source: str) -> list[str]:
        """Give the dangers that `source` shows by its own limits, unless it is outdated."""
        if self._is_outdated(source):
            return []
        column = self._stay.others.names.index(source)
        reasons = [
            reason if reason.startswith(source) else f"for {source}, {reason}"
            for reason in self._other_dangers[column].values()
        ]
        return reasons + self._unknown_order(self._others, column, f"the {source} results")

    def _is_outdated(self, source: str) -> bool:
        """Whether the lab that `source` stands in for has been seen at a later draw."""
        stay = self._stay
        lab_seen = _last_seen(self._draws, stay.catalogue.names.index(stay.run_lab(source)))
        return _last_seen(self._others, stay.others.names.index(source)) + HOUR <= lab_seen

    def _is_latest(self, source: str, lab: str) -> bool:
        """Whether `source` was seen at a later draw than the last that measured `lab` itself."""
        seconds, labs, values = self._stay.own_results
        measured = seconds[(labs == self._stay.catalogue.names.index(lab)) & np.isfinite(values)]
        source_seen = _last_seen(self._others, self._stay.others.names.index(source))
        return source_seen >= measured.max(initial=-np.inf) + HOUR


def alarm(catalogue: Catalogue, draws: StayDraws, column: int, reasons: list[str]) -> Alarm:
    """Make the alarm of the lab in a `column` of a stay's draws."""
    lab, values = catalogue.labs[column], draws.values[np.isfinite(draws.values[:, column])]
    if not len(values):
        return Alarm(lab.name, None, lab.unit, False, "; ".join(reasons))
    is_critical = bool(catalogue.completed.critical(values[-1])[column])
    return Alarm(lab.name, as_written(values[-1, column]), lab.unit, is_critical, "; ".join(reasons))


def _last_seen(draws: StayDraws, column: int) -> float:
    return draws.seconds[np.isfinite(draws.values[:, column])].max(initial=-np.inf)
