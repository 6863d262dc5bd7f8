"""What advice on one patient's next draw holds: each lab, each panel, and the verdict on the needle."""

from dataclasses import dataclass
from typing import Any, Literal

from ...common.wording import listed
from .reasons import forecast_digits, percent

NO_DRAW = "no draw needed"
Action = Literal["check", "omit"]


@dataclass(frozen=True)
class LabAdvice:
    """The advice on one lab of the next draw, with the forecast behind it.

    The forecast's numbers are None for a lab that the run does not forecast, which is always checked.

    Attributes:
        lab: The lab's name in the catalogue.
        action: `check` or `omit`.
        reason: Why, in words for a clinician.
        unit: The unit of the predicted value and its interval.
        predicted_value: The forecast of the result.
        low: The lower end of the forecast's 90% interval.
        high: Its upper end.
        p_abnormal: The chance that the result is outside the normal range.
        p_critical: The chance that it is critical.
    """

    lab: str
    action: Action
    reason: str
    unit: str
    predicted_value: float | None = None
    low: float | None = None
    high: float | None = None
    p_abnormal: float | None = None
    p_critical: float | None = None

    def written(self) -> list[str]:
        """Write `low`, `predicted_value`, `high` and the two chances for people, if there is a forecast."""
        numbers: list[Any] = [self.low, self.predicted_value, self.high, self.p_abnormal, self.p_critical]
        return [] if None in numbers else [*forecast_digits(*numbers[:3]), *map(percent, numbers[3:])]


@dataclass(frozen=True)
class PanelAdvice:
    """The advice on one order of the next draw.

    Attributes:
        panel: The panel's name, or that of a test which is an order of its own.
        action: `check` if any of its labs is to be checked, and otherwise `omit`.
        reason: Why, in words for a clinician.
        labs: The labs that it is about.
    """

    panel: str
    action: Action
    reason: str
    labs: tuple[str, ...]


@dataclass(frozen=True)
class Alarm:
    """A danger in a lab that gets no forecast, because the run does not judge it or it is not ordered.

    Attributes:
        lab: The lab's name.
        value: Its last usable result, if it has one.
        unit: The result's unit.
        critical: Whether that result is critical.
        reason: What is alarming, in words for a clinician.
    """

    lab: str
    value: float | None
    unit: str
    critical: bool
    reason: str


@dataclass(frozen=True)
class Advice:
    """The advice on one patient's next draw.

    Attributes:
        time: The time of the draw, as text. It is "" if there is a `problem`.
        seconds: The same time, as a second of the stay's clock, or None.
        hours_after: The hours since the last draw, or None.
        labs: The advice on each lab that is ordered, by name.
        panels: The advice on each panel that is ordered, or that an alarm calls for, by name.
        alarms: The dangers in labs that get no forecast.
        likely_tests: Where no orders were given, the last day's other blood tests, which may come again.
        notes: What was given but not used, and where this patient is unlike the run's.
        trained_on: The source of the data that the model learned from, such as `synthetic`.
        problem: Why nothing could be judged for this patient of a ward, or "". Every lab is checked then.
    """

    time: str
    seconds: float | None
    hours_after: float | None
    labs: dict[str, LabAdvice]
    panels: dict[str, PanelAdvice]
    alarms: list[Alarm]
    likely_tests: list[str]
    notes: list[str]
    trained_on: str
    problem: str = ""

    @property
    def verdict(self) -> str:
        """What to do about the needle, in a few words."""
        if self.problem:
            return "check by hand: draw as ordered"
        if drawn := [name for name, panel in self.panels.items() if panel.action == "check"]:
            return f"draw {', '.join(drawn)}"
        if self.likely_tests:
            return f"draw only if {listed(self.likely_tests, 'or')} is ordered again"
        return NO_DRAW

    @property
    def needle(self) -> bool:
        """Whether the patient needs a needle, or may do. It is False only for "no draw needed"."""
        return self.verdict != NO_DRAW

    def records(self) -> list[dict[str, Any]]:
        """Return a dict for each lab: its `LabAdvice`, `time`, `trained_on`, `panel` and `verdict`."""
        panel_of = {lab: name for name, panel in self.panels.items() for lab in panel.labs}
        shared, verdict = {"time": self.time or None, "trained_on": self.trained_on}, self.verdict
        return [
            vars(lab) | shared | {"panel": panel_of[name], "verdict": verdict}
            for name, lab in self.labs.items()
        ]
