"""From what was decided of a draw to its advice, lab by lab and panel by panel."""

from collections import defaultdict

from ...cohorts.draws import HOUR
from .advice import Advice, Alarm, LabAdvice, PanelAdvice
from .judge import WITH_ITS_PANEL, ComingDraw, Decisions
from .orders import Orders, panel_of
from .stay import Stay


def advice_of(draw: ComingDraw, decisions: Decisions, trained_on: str) -> Advice:
    """Put together the advice on a draw that was decided."""
    stay = draw.stay
    labs = {name: _lab(stay, name, decisions) for name in draw.orders.labs}
    # The run's lab already gives the dangers of the one that stands in for it.
    alarms = [each for each in decisions.alarms if each.lab not in stay.stand_ins]
    warnings = [_warning(each, stay) for each in decisions.alarms]
    return Advice(
        time=stay.format_time(draw.seconds),
        seconds=draw.seconds,
        hours_after=float(draw.seconds - draw.draws.seconds[-1]) / HOUR,
        labs=labs,
        panels=_panels(stay, labs, alarms, decisions.omitted_panels),
        alarms=decisions.alarms,
        likely_tests=draw.orders.likely,
        notes=[*warnings, *decisions.notes],
        trained_on=trained_on,
    )


def check_everything(stay: Stay, orders: Orders, problem: str, trained_on: str) -> Advice:
    """Make the advice for a ward's patient of whom nothing can be judged."""
    labs = {name: LabAdvice(name, "check", problem, _unit(stay, name)) for name in orders.labs}
    panels = _panels(stay, labs, [], {})
    return Advice("", None, None, labs, panels, [], [], list(stay.notes), trained_on, problem)


def _unit(stay: Stay, name: str) -> str:
    return stay.measures[name].unit if name in stay.measures.names else ""


def _lab(stay: Stay, name: str, decisions: Decisions) -> LabAdvice:
    run_lab, factor = stay.stand_ins.get(name, (name, 1))
    if run_lab not in decisions.labs:
        alarming = [each.reason for each in decisions.alarms if each.lab == name]
        reason = "; ".join(["the run does not forecast this lab", *alarming])
        return LabAdvice(name, "check", reason, _unit(stay, name))
    checked, reason = decisions.labs[run_lab]
    if run_lab != name:
        reason = f"judged by {run_lab}: {reason}"
    *values, p_abnormal, p_critical = decisions.forecasts[stay.catalogue.names.index(run_lab)].tolist()
    numbers = (round(number, 6) for number in (*(value / factor for value in values), p_abnormal, p_critical))
    return LabAdvice(name, "check" if checked else "omit", reason, _unit(stay, name), *numbers)


def _warning(alarm: Alarm, stay: Stay) -> str:
    unit = f" ({alarm.unit})" if alarm.unit else ""
    which = "is not ordered" if alarm.lab in stay.catalogue.names else "the run does not forecast"
    return f"Check {alarm.lab}{unit}, which {which}: {alarm.reason}."


def _panels(
    stay: Stay, labs: dict[str, LabAdvice], alarms: list[Alarm], omitted: dict[str, str]
) -> dict[str, PanelAdvice]:
    """Group the ordered labs and the alarms by panel. `omitted` says why the run's panels may go."""
    members: dict[str, list[str]] = defaultdict(list)
    for name in labs:
        members[panel_of(name, stay)].append(name)
    ordered_panels = set(members)
    checks = {name: lab.reason for name, lab in labs.items() if lab.action == "check"}
    for alarm in alarms:
        if alarm.lab not in labs:
            is_of_run = alarm.lab in stay.catalogue.names
            # An ordered panel that lacks this lab of the run has been decided without it.
            is_apart = is_of_run and panel_of(alarm.lab, stay) in ordered_panels
            members[alarm.lab if is_apart else panel_of(alarm.lab, stay)].append(alarm.lab)
            checks[alarm.lab] = f"not ordered, but {alarm.reason}" if is_of_run else alarm.reason

    panels = {}
    for panel, names in members.items():
        if checked := {name: checks[name] for name in names if name in checks}:
            panels[panel] = PanelAdvice(panel, "check", _joined(checked, panel, len(names)), tuple(names))
        else:
            panels[panel] = PanelAdvice(panel, "omit", omitted[panel], tuple(names))
    return panels


def _joined(reasons: dict[str, str], panel: str, lab_count: int) -> str:
    """Join the reasons, by lab, to check a panel of so many labs. Labs with the same one share it."""
    labs_with: dict[str, list[str]] = defaultdict(list)
    for lab, reason in reasons.items():
        if not reason.endswith(WITH_ITS_PANEL):
            labs_with[reason].append(lab)
    parts = []
    for reason, labs in labs_with.items():
        needs_no_name = len(labs) == lab_count > 1 or labs == [panel] or reason.startswith(f"{labs[0]} ")
        parts.append(reason if needs_no_name else f"{', '.join(labs)}: {reason}")
    return "; ".join(parts)
