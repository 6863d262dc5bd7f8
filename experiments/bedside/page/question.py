"""What the browser asks: a stay as far as the user has played it, and what they typed for its next draw."""

from typing import Annotated, Literal

from pydantic import Field

from ....cohorts import RACES, SEXES
from ....cohorts.draws import HOUR
from ....cohorts.readers.times import AmbiguousDateError, Clock
from ....common.errors import DrawlessError
from ....common.settings import Settings
from ..advice import Advice
from ..advisor import Advisor
from ..next_draw import hours_later
from ..stay import LabResult, Patient, Stay, Timing

DAY_FIRST = {"": None, "day": True, "month": False}
"""The choices under Dates, and the `day_first` that each stands for."""
Text = Annotated[str, Field(max_length=200)]


class PatientFacts(Settings):
    """A record's `patient`, as the browser sends it back."""

    sex: Literal[SEXES]  # pyright: ignore[reportInvalidTypeForm]
    race: Literal[RACES]  # pyright: ignore[reportInvalidTypeForm]
    age: float | None
    clock: Clock
    timing: Timing


class Question(Settings):
    """A request for advice on a stay's next draw.

    Attributes:
        setting: The advisor's setting.
        dates: The choice under Dates.
        patient: Who the patient is, and how the stay's times count.
        notes: What reading the patient's table left aside.
        results: All that has been seen or ordered before the draw.
        labs: What the draw orders, or None for the usual.
        seconds: The draw's time, where the record or the ward's list gives it.
        time: The time that the user typed for it, which goes before `seconds`.
        typed: The results that the user typed for it, by lab. They play no part in its advice.
    """

    setting: str
    dates: Literal["", "day", "month"] = ""
    patient: PatientFacts
    notes: list[str] = Field(default_factory=list)
    results: list[LabResult]
    labs: list[Text] | None = None
    seconds: float | None = None
    time: Text = ""
    typed: dict[Text, Text] = Field(default_factory=dict, max_length=200)

    def stay(self, advisor: Advisor) -> Stay:
        """Make the stay as it stands before the draw."""
        facts = self.patient
        patient = Patient(facts.sex, facts.age, facts.race)
        stay = advisor.stay_of(patient, facts.clock, self.results, facts.timing)
        stay.day_first, stay.notes, stay.orders = DAY_FIRST[self.dates], self.notes, self.labs
        return stay


def advice_at_typed_time(advisor: Advisor, stay: Stay, question: Question) -> tuple[Advice, dict[str, str]]:
    """Advise at the typed time. If that is refused, advise at the usual time and say why under `time`."""
    typed = question.time.strip()
    if not typed:
        return advisor.advise_at(stay, question.seconds), {}
    try:
        return _advice_at(advisor, stay, typed), {}
    except DrawlessError as error:
        return advisor.advise_at(stay, question.seconds), {"time": f"Time: {error}"}


def _advice_at(advisor: Advisor, stay: Stay, typed: str) -> Advice:
    try:
        if hours_later(typed) is None:
            stay.parse_time(typed)
    except AmbiguousDateError:
        raise
    except DrawlessError:
        # The reader's own message offers every kind of time, and only the stay's kind will do.
        last = stay.format_time(float(stay.run_results.seconds.max()))
        raise DrawlessError(
            f"cannot use {typed!r}; write it like the last draw's, {last}, or as +24h"
        ) from None
    advice = advisor.advise(stay, typed)
    if (advice.hours_after or 0) < 1:
        raise DrawlessError(
            "results less than an hour apart count as one draw, so these would replace the last ones; "
            "give a time at least an hour after that draw, or go Back to correct it"
        )
    return advice


def typed_results(
    stay: Stay, seconds: float, typed: dict[str, str]
) -> tuple[list[LabResult], dict[str, str]]:
    """Read the results typed for the draw at `seconds`. Return the usable ones, and by lab why any is not."""
    results, refusals = [], {}
    for lab, text in typed.items():
        if not text.strip():
            continue
        result = stay.parse_result(seconds, lab, text)
        if result.problem:
            unit = stay.measures[result.lab].unit
            # The reader's remedy is for a table, and follows the semicolon.
            cause = result.problem if "; " not in result.problem else f"{text!r} (it does not fit {unit})"
            refusals[lab] = f"{lab}: cannot use {cause}; correct it, type its unit after it, or clear it"
        elif _replaces_another(stay, result.lab, seconds):
            refusals[lab] = f"{lab}: it would replace a result that is not an hour older; give a later time"
        else:
            results.append(result)
    return results, refusals


def _replaces_another(stay: Stay, lab: str, seconds: float) -> bool:
    """Tell whether a lab that the run does not judge, and whose draws are its own, has a result that late."""
    if lab not in stay.others.names:
        return False
    times, labs, _ = stay.other_results
    return bool((times[labs == stay.others.names.index(lab)] > seconds - HOUR).any())
