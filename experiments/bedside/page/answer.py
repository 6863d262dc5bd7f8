"""What the page shows of the advice: the needle's verdict, and each panel's labs with their history."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ....cohorts import SEXES, Catalogue
from ....predictors import Prediction
from ..advice import Advice
from ..advisor import Advisor
from ..orders import panel_of
from ..stay import Stay, as_written
from ..stay_draws import StayDraws
from .calculator import patient_means
from .question import Question, advice_at_typed_time, typed_results
from .record import Json
from .remedies import in_page_terms

SHOWN_DRAWS = 24


def answer(advisor: Advisor, question: Question) -> Json:
    """Advise on the question's draw, read what was typed for it, and give all that the page shows."""
    stay = question.stay(advisor)
    advice, refused_time = advice_at_typed_time(advisor, stay, question)
    seconds, hours_after = advice.seconds or 0, round(advice.hours_after or 0, 1)
    typed, refused_results = typed_results(stay, seconds, question.typed)
    draws = StayDraws.of(stay, seconds)
    start = float(draws.seconds[-SHOWN_DRAWS:][0])

    forecasts = advisor.past_forecasts(stay, advice, SHOWN_DRAWS)
    (other_draws,) = StayDraws.grouped([stay.other_results], stay.others)
    wanted = {*stay.other_labs, *advice.labs, *question.typed}
    labs = _labs(stay, stay.catalogue, draws, start, forecasts)
    labs += [lab for lab in _labs(stay, stay.others, other_draws, start, {}) if lab["lab"] in wanted]
    return summary(advice) | {
        "heading": f"Next draw: {advice.time}, {hours_after:.10g} h after the last",
        "seconds": seconds,
        "history_seconds": start,
        "history_from": stay.format_time(start),
        "panels": _panels(stay, advice, labs, by_panel=advisor.by_panel),
        "stand_ins": {source: lab for source, (lab, _) in stay.stand_ins.items()},
        "typed": typed,
        "refusals": {name: in_page_terms(why) for name, why in (refused_time | refused_results).items()},
        "means": patient_means(stay),
    }


def summary(advice: Advice) -> Json:
    """Give the verdict on the needle with its alarms and notes, which is also a row of a ward's list."""
    notes = [in_page_terms(note) for note in advice.notes]
    panels = advice.panels.values()
    reasons = [f"{panel.panel}: {panel.reason}" for panel in panels if panel.action == "check"]
    return {
        "time": advice.time,
        "verdict": advice.verdict,
        "needle": advice.needle,
        "omitted": [panel.panel for panel in panels if panel.action == "omit"],
        "reasons": [in_page_terms(reason) for reason in ([advice.problem] if advice.problem else reasons)],
        # The notes begin with one for each alarm.
        "alarms": notes[: len(advice.alarms)],
        "notes": notes[len(advice.alarms) :],
    }


def _panels(stay: Stay, advice: Advice, labs: list[Json], *, by_panel: bool) -> list[Json]:
    """Group the labs by panel, with their advice. The grouping ignores the draw's time, so no row moves."""
    members: dict[str, list[Json]] = defaultdict(list)
    for lab in labs:
        members[panel_of(lab["lab"], stay)].append(lab | _lab_advice(stay, advice, lab["lab"]))
    # An ordered test whose limits are not known has no row, but still needs the needle.
    names = dict.fromkeys([*members, *(panel_of(name, stay) for name in advice.labs)])
    panels = []
    for name in names:
        decided, rows = advice.panels.get(name), members[name]
        # Otherwise the panel's reason only repeats those of its rows.
        has_own_reason = not rows or (by_panel and len(rows) > 1)
        reason = in_page_terms(decided.reason) if decided and has_own_reason else ""
        panels.append({"panel": name, "action": decided and decided.action, "reason": reason, "labs": rows})
    return panels


def _lab_advice(stay: Stay, advice: Advice, name: str) -> Json:
    """Give a lab's action and reason, and if the draw orders it all of its `advice`."""
    if lab := advice.labs.get(name):
        return {"action": lab.action, "reason": lab.reason, "advice": vars(lab) | {"written": lab.written()}}
    remark = "not ordered at this draw" if name in stay.catalogue.names else "not judged by this run"
    if alarm := next((alarm for alarm in advice.alarms if alarm.lab == name), None):
        return {"action": "check", "reason": f"{remark}, but {alarm.reason}", "advice": None}
    return {"action": None, "reason": remark, "advice": None}


def _labs(
    stay: Stay, catalogue: Catalogue, draws: StayDraws, start: float, forecasts: Mapping[float, Prediction]
) -> list[Json]:
    """Give each lab's range, its last result, and its draws from `start` on with their forecasts."""
    sex = SEXES.index(stay.patient.sex)
    marks = [catalogue.critical(draws.values), catalogue.abnormal(draws.values, np.array(sex))]
    states = np.select(marks, ["critical", "abnormal"], "normal")

    def point(draw: int, column: int) -> Json:
        seconds, value = float(draws.seconds[draw]), draws.values[draw, column]
        shown: Json = {"seconds": seconds, "time": stay.format_time(seconds)}
        if np.isfinite(value):
            shown |= {"value": as_written(value), "written": f"{value:g}", "state": states[draw, column]}
        if forecast := forecasts.get(seconds):
            shown["forecast"] = [
                float(getattr(forecast, name)[0, column]) for name in ("low", "value", "high")
            ]
        return shown

    labs = []
    for column, lab in enumerate(catalogue):
        seen = np.flatnonzero(np.isfinite(draws.values[:, column])).tolist()
        charted = np.flatnonzero(draws.ordered[:, column] & (draws.seconds >= start)).tolist()
        labs.append(
            {
                "lab": lab.name,
                "unit": lab.unit,
                "normal": lab.normal_by_sex()[sex],
                "history": [point(draw, column) for draw in charted],
                "last": point(seen[-1], column) if seen else None,
            }
        )
    return labs
