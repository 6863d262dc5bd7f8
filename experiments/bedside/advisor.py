"""Check or omit, for each lab and panel of the next draw of one patient or of a ward."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ...cohorts import RACES, SEXES, Cohort, DataSettings, demographics
from ...cohorts.cohort import SYNTHETIC
from ...cohorts.data_settings import LAB_KEYS
from ...cohorts.draws import DAY
from ...cohorts.readers.files import File
from ...cohorts.readers.times import Clock
from ...common.errors import DrawlessError
from ...common.overrides import changed, validated
from ...common.threads import one_thread
from ...predictors import Prediction
from .advice import Advice
from .advising_run import AdvisingRun
from .assembly import advice_of, check_everything
from .incremental_replay import IncrementalReplay
from .judge import ComingDraw
from .next_draw import after_gap, days_behind, hours_later, next_morning, require_after_results
from .order_tables import read_order_table, with_orders
from .orders import Orders, next_orders, require_known, split_names
from .stay import LabResult, Patient, Stay, Time, Timing
from .stay_draws import StayDraws, as_cohort
from .table import read_stays

RESEARCH = "For research only: this is not a medical device, and the clinician has the last word."
Table = str | Path | pd.DataFrame | Cohort | File


class Advisor:
    """Advises which labs and panels of a patient's next draw to check, using a run's guarded forecaster.

    This is for research only. In doubt, the advice is to check.

    Args:
        run: `pretrained`, or the folder of a finished run that has a forecaster with a guarded policy.
        setting: How freely to omit. `risk` holds the run's stated risk, and checks everything if none
            stands. `reduction` aims at the run's target share of tests, and `return` at its best return. A
            number is the threshold itself.
        policy: Which of the forecaster's policies decides. By default it is `one-step` where that weighs
            whole panels, and otherwise `threshold`.
        data: For `pretrained`, dotted keys of a config's `add_labs`, `panels` and `ranges`.

    Attributes:
        policy: The name of the policy in use.
        policies: The names of all that can advise.
        by_panel: Whether the policy checks or omits whole panels.
        promise: The setting in use. Show its `statement`, which says what risk holds, beside any advice.
        catalogue: The labs that the run forecasts, with their limits.
        other_labs: The labs that it does not, but whose limits are known.
        measures: The table in which results are found by name, with the run's added labs.
        trained_on: The source of the data that the model learned from.
        usual_gap_hours: The usual time between two draws in that data, and at least an hour.

    Raises:
        DrawlessError: If the run is unfinished, damaged or has no such policy, or the setting is unknown.

    Example:
        ```python
        advisor = Advisor("pretrained")
        stay = advisor.stay(sex="F", age=71)
        stay.add("2024-02-01 06:00", {"Na": 139, "K": 4.1, "Hgb": None})
        advisor.advise(stay, at="2024-02-01 18:00").labs["Na"].action
        ```
    """

    def __init__(
        self,
        run: str | Path,
        setting: str | float = "risk",
        policy: str | None = None,
        data: Mapping[str, Any] = {},
    ) -> None:
        self._run = opened = AdvisingRun(run, setting, policy, data)
        self.policy, self.policies, self.promise = opened.policy, opened.policies, opened.promise
        labs = opened.labs_for(set())
        self.catalogue, self.other_labs, self.measures = labs.catalogue, labs.others, labs.measures
        self.by_panel = opened.judge_of(labs).by_panel
        self.trained_on = opened.provenance.trained_on
        self.usual_gap_hours = max(opened.provenance.usual_gap_hours or 0, 1)
        self._replays: WeakKeyDictionary[Stay, IncrementalReplay] = WeakKeyDictionary()

    @property
    def notices(self) -> list[str]:
        """The warnings to show beside any advice, apart from `promise.statement`."""
        notices = [RESEARCH]
        if self.trained_on == SYNTHETIC:
            notices.append(
                "The model was trained on SYNTHETIC data: its advice means nothing for a real patient."
            )
        elif self._run.provenance.portable:
            notices.append(
                "The model has not been tested on your patients: any risk holds for its own sources only."
            )
        return notices

    def stay(self, sex: str | None = None, age: float | str | None = None, race: str | None = None) -> Stay:
        """Start a stay with no result yet.

        Args:
            sex: `F` or `M`, or None if it is not known. Some normal ranges depend on it.
            age: The age in years, or None.
            race: The race as a hospital's export spells it, or None.

        Returns:
            An empty stay, to `add` results to.
        """
        (sex_at,), (race_at,) = demographics.sexes(pd.Series([sex])), demographics.races(pd.Series([race]))
        if SEXES[sex_at] == "unknown" and sex not in (None, "unknown"):
            raise DrawlessError(f"sex is 'F', 'M' or None, not {sex!r}")
        (years,) = demographics.ages(pd.Series([age])).tolist()
        if isinstance(age, int | float) and age < 0:
            raise DrawlessError(f"age is a number of years or None, not {age!r}")
        return self.stay_of(Patient(SEXES[sex_at], None if np.isnan(years) else years, RACES[race_at]))

    def stay_of(
        self,
        patient: Patient,
        clock: Clock | None = None,
        results: Sequence[LabResult] = (),
        timing: Timing | None = None,
    ) -> Stay:
        """Make a stay again from its attributes of the same names."""
        measured = {result.lab for result in results if result.value is not None}
        stay = Stay(patient, self._run.labs_for(measured), clock, timing)
        stay.extend(results)
        return stay

    def read(self, table: Table, changes: Mapping[str, Any] = {}) -> Stay:
        """Read a stay from a table of one patient's results.

        Args:
            table: The table's file, a DataFrame or a `Cohort`, in any layout that a run's `data.path` takes.
            changes: Dotted keys of a config's `data` that say how to read it, such as `day_first`.

        Returns:
            The table's latest stay, to which more results can be added.

        Raises:
            DrawlessError: If the table cannot be read, is too large, holds several patients or has none of
                the run's labs.
        """
        stay, *more = self.read_ward(table, changes).values()
        if more:
            path = self._source(table, changes).path
            raise DrawlessError(f"{path} holds {1 + len(more):,} patients; give one patient's results")
        return stay

    def read_ward(
        self, table: Table, changes: Mapping[str, Any] = {}, orders: Table | None = None
    ) -> dict[str, Stay]:
        """Read each patient's latest stay from a table of any number of patients.

        Args:
            table: As for `read`. A column `orders` may give each patient's next orders.
            changes: As for `read`.
            orders: A table of its own for those, with the patients' ids and a column `orders`.

        Returns:
            The stays by their patient's id, in the table's order. A patient whose rows cannot be used has a
                stay with a `problem`.

        Raises:
            DrawlessError: If a table cannot be read or is too large, or its only patient has a problem.
        """
        source = self._source(table, changes)
        stays = read_stays(source, self._run.labs_for, table if isinstance(table, File) else None)
        if orders is not None:
            path = orders if isinstance(orders, File) else self._source(orders, changes).path or ""
            given = read_order_table(path, source)
            if len(stays) > 1 and list(given) == [""]:
                raise DrawlessError(f"{path}: no column 'patient_id' says whose orders these are")
            with_orders(stays, given, self.stay)
        return stays

    def advise(self, stay: Stay, at: Time | None = None, labs: Iterable[str] | None = None) -> Advice:
        """Advise on each lab and panel of a stay's next draw.

        Args:
            stay: The patient's results so far, with at least one draw.
            at: The time of the next draw, after the last result, or "+24h" for so long after the last draw.
                By default it is the next morning for advice by panel, and otherwise the usual gap later.
            labs: The labs or panels that would be ordered, such as CBC. By default they are the stay's own
                `orders`, or else the run's labs.

        Returns:
            Whether to check or omit each lab and panel, with the reason and the forecast.

        Raises:
            DrawlessError: If the stay has no earlier draw, the time is too early or a lab is unknown.
        """
        return self._advise_one(stay, _seconds(stay, at), hours_later(at), labs)

    def advise_at(self, stay: Stay, seconds: float | None, labs: Iterable[str] | None = None) -> Advice:
        """Do as `advise` does, with the draw's time as a second of the stay's clock."""
        return self._advise_one(stay, seconds, None, labs)

    def advise_ward(
        self, stays: Mapping[str, Stay], at: Time | None = None, labs: Iterable[str] | None = None
    ) -> dict[str, Advice]:
        """Advise on the next draw of each patient of a ward, as `advise` does for one.

        Args:
            stays: The stays by their patient's id.
            at: As for `advise`. By default a patient's own next draw is put off by as many days as their last
                blood test lies before that of most patients.
            labs: The labs or panels that are ordered for each patient who has no `orders` of their own.

        Returns:
            The advice by patient. Where `advise` would refuse a patient, all is checked, with the `problem`.

        Raises:
            DrawlessError: If the time cannot be read, or a lab is unknown.
        """
        if not (ward := list(stays.values())):
            return {}
        names = _known_names(labs, ward[0])
        orders = [self._orders(stay, stay.orders or names) for stay in ward]
        one_of_each_clock = {stay.clock: stay for stay in ward if not stay.problem}
        seconds = {clock: _seconds(stay, at) for clock, stay in one_of_each_clock.items()}
        times = [seconds.get(stay.clock) for stay in ward]
        return dict(zip(stays, self._advise(ward, times, hours_later(at), orders), strict=True))

    @one_thread()
    def past_forecasts(self, stay: Stay, advice: Advice, count: int) -> dict[float, Prediction]:
        """Give the forecasts for the last `count` draws before the advised one, by their second."""
        if advice.seconds is None:
            return {}
        everything = np.ones(len(stay.catalogue), bool)
        episode = StayDraws.of(stay, advice.seconds).episode(advice.seconds, everything)
        followed, past = self._replay_of([stay]), range(1, len(episode.seconds) - 1)[-count:]
        followed.follow(*as_cohort([stay], [episode]))
        return {float(episode.seconds[draw]): followed.pending(draw).prediction for draw in past}

    def _source(self, table: Table, changes: Mapping[str, Any]) -> DataSettings:
        if stray := [key for key in changes if key.partition(".")[0] in (*LAB_KEYS, "path")]:
            raise DrawlessError(f"data.{stray[0]} cannot be set here: it is fixed by the run or the command")
        kept = self._run.data.model_dump(include={"ranges", "labs", "add_labs"})
        if isinstance(table, Cohort):
            table = table.to_frame()
        path = table if isinstance(table, pd.DataFrame) else str(table)
        return validated(DataSettings, changed(kept, changes) | {"path": path}, "data")

    def _orders(self, stay: Stay, names: list[str] | None) -> Orders:
        return next_orders(stay, names, own_labs_only=self._run.provenance.portable)

    def _advise_one(
        self, stay: Stay, seconds: float | None, hours: float | None, labs: Iterable[str] | None
    ) -> Advice:
        orders = self._orders(stay, _known_names(labs, stay) or stay.orders)
        (advice,) = self._advise([stay], [seconds], hours, [orders])
        if advice.problem:
            raise DrawlessError(advice.problem)
        return advice

    @one_thread()
    def _advise(
        self, stays: list[Stay], times: list[float | None], hours: float | None, orders: list[Orders]
    ) -> list[Advice]:
        """Advise on some stays, in one batch for each set of labs that they go by.

        Args:
            stays: The stays.
            times: The second of each one's next draw, if it is given.
            hours: Or else how long after each one's last draw that is, if that is given.
            orders: What each one's next draw orders.
        """
        behind = days_behind(stays) if hours is None else [0] * len(stays)
        batches, advice = defaultdict(list), {}
        for position, stay in enumerate(stays):
            batches[stay.labs].append(position)
        for labs, positions in batches.items():
            judge, coming = self._run.judge_of(labs), {}
            # Labs that are listed without a value from the coming draw on are still to come.
            own = [stays[at].run_results.before(times[at]) for at in positions]
            draws = StayDraws.grouped(own, labs.catalogue)
            other_draws = StayDraws.grouped([stays[at].other_results for at in positions], labs.others)
            for at, own_draws, others in zip(positions, draws, other_draws, strict=True):
                try:
                    seconds = self._next_draw(stays[at], own_draws, times[at], hours, behind[at])
                    coming[at] = ComingDraw(stays[at], own_draws, others, seconds, orders[at])
                except DrawlessError as error:
                    advice[at] = check_everything(stays[at], orders[at], str(error), self.trained_on)
            if coming:
                decided = judge.decide(list(coming.values()), self._replay_of([stays[at] for at in coming]))
                for (at, draw), decisions in zip(coming.items(), decided, strict=True):
                    if times[at] is None and behind[at] > 0:
                        decisions = decisions._replace(notes=[*decisions.notes, _behind_note(behind[at])])
                    advice[at] = advice_of(draw, decisions, self.trained_on)
        return [advice[position] for position in range(len(stays))]

    def _next_draw(
        self, stay: Stay, draws: StayDraws, seconds: float | None, hours: float | None, days_late: int
    ) -> float:
        """Settle the second of a stay's next draw, or refuse the stay."""
        if stay.problem:
            raise DrawlessError(stay.problem)
        if seconds is not None:
            require_after_results(stay, seconds)
        draws.require_playable(stay.catalogue)
        if seconds is None:
            if days_late < -1:
                raise DrawlessError(
                    f"the last result is dated {-days_late:,} days after the rest of the ward's; "
                    "correct the date, or give the time of the next draw"
                )
            if hours is None and self.by_panel and self._run.provenance.format > 1:
                seconds = next_morning(stay, draws, days_late)
            else:
                seconds = after_gap(stay, draws, self.usual_gap_hours if hours is None else hours)
                seconds += max(days_late, 0) * DAY
        stay.format_time(seconds)  # refuses a time that no calendar holds
        return seconds

    def _replay_of(self, stays: list[Stay]) -> IncrementalReplay:
        """Give the replay that has followed a lone stay so far, or a new one."""
        replay = self._run.judge_of(stays[0].labs).new_replay()
        return self._replays.setdefault(stays[0], replay) if len(stays) == 1 else replay


def _seconds(stay: Stay, at: Time | None) -> float | None:
    return None if at is None or hours_later(at) is not None else stay.parse_time(at)[0]


def _known_names(labs: Iterable[str] | None, stay: Stay) -> list[str] | None:
    if labs is None:
        return None
    require_known(names := split_names(labs), stay)
    return names


def _behind_note(days: int) -> str:
    when = "the day" if days == 1 else f"{days:,} days"
    return f"The last blood test was {when} before the ward's today, so the next draw is put off as long."
