"""Advice, as text for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import fill

from .advice import Advice, LabAdvice
from .advisor import Advisor

PANEL_ACTIONS = {"check": "draw", "omit": "skip"}
"""What a ward does about a panel, for each action."""
_WIDTH = 110
_LAB_HEADER = ("Lab", "Advice", "Predicted", "90% interval", "Abnormal", "Critical", "Why")


def as_text(advisor: Advisor, advice: Advice) -> str:
    """Write one patient's advice: the verdict, a row for each lab, and the small print."""
    labs, verdict = _aligned([_LAB_HEADER, *map(_row, advice.labs.values())]), f"Advice: {advice.verdict}"
    if advisor.by_panel:
        body = [verdict, *_panel_lines(advice, _panel_width([advice])), "", *labs]
    else:
        body = [*labs, "", verdict]
    return _harmless([f"Next draw: {_when(advice)}", "", *body, "", small_print(advisor, advice.notes)])


def ward_as_text(advisor: Advisor, ward: Mapping[str, Advice]) -> str:
    """Write a ward's list: a count, each patient's verdict, panels and notes, and the small print."""
    shared, width = shared_notes(ward), _panel_width(ward.values())
    lines = [summary(ward)]
    for patient, advice in ward.items():
        when = "" if advice.problem else f"  ({_when(advice)})"
        lines += ["", f"{_one_line(patient)}: {advice.verdict}{when}"]
        if advice.problem:
            lines.append(_wrapped(advice.problem, "  "))
        else:
            lines += _panel_lines(advice, width)
        lines += [_wrapped(note, "  note  ") for note in own_notes(advice, shared)]
    return _harmless([*lines, "", small_print(advisor, shared)])


def summary(ward: Mapping[str, Advice]) -> str:
    """Count a ward's patients by their verdict, and the panels that can be skipped."""
    by_hand = sum(bool(advice.problem) for advice in ward.values())
    spared = sum(not advice.needle for advice in ward.values())
    actions = [panel.action for advice in ward.values() for panel in advice.panels.values()]
    counts = [f"{len(ward) - spared - by_hand:,} to draw", f"{spared:,} with no draw needed"]
    if by_hand:
        counts.append(f"{by_hand:,} to check by hand")
    skipped = f"Skip {actions.count('omit'):,} of {len(actions):,} panels."
    return f"{len(ward):,} patients: {', '.join(counts)}. {skipped}"


def shared_notes(ward: Mapping[str, Advice]) -> list[str]:
    """List the notes that several patients of a ward have, and all that were judged. Alarms are never so."""
    judged = [advice for advice in ward.values() if not advice.problem]
    if len(judged) < 2:
        return []
    candidates = judged[0].notes[len(judged[0].alarms) :]
    return [note for note in candidates if all(note in advice.notes for advice in judged)]


def own_notes(advice: Advice, shared: Sequence[str]) -> list[str]:
    """List a patient's notes, without the `shared` ones and the alarms that a panel's reason gives."""
    in_panels = {lab for panel in advice.panels.values() for lab in panel.labs}
    told = [note for alarm, note in zip(advice.alarms, advice.notes, strict=False) if alarm.lab in in_panels]
    return [note for note in advice.notes if note not in shared and note not in told]


def small_print(advisor: Advisor, notes: Iterable[str]) -> str:
    """Write some notes, the statement of risk and the notices, wrapped for a terminal."""
    risk = advisor.promise.statement
    if advisor.promise.withheld:
        risk += " Try `--setting reduction`."
    return _harmless(_wrapped(line) for line in (*notes, risk, *advisor.notices))


def _when(advice: Advice) -> str:
    return f"{advice.time}, {round(advice.hours_after or 0, 1):.10g} h after the last"


def _panel_width(ward: Iterable[Advice]) -> int:
    return min(max(len(name) for advice in ward for name in advice.panels), _WIDTH // 4)


def _panel_lines(advice: Advice, width: int) -> list[str]:
    return [
        _wrapped(panel.reason, f"  {PANEL_ACTIONS[panel.action]}  {name.ljust(width)}  ")
        for name, panel in advice.panels.items()
    ]


def _wrapped(text: str, start: str = "") -> str:
    if len(start) + len(text) <= _WIDTH:
        return start + _one_line(text)
    return fill(
        text, _WIDTH, initial_indent=start, subsequent_indent=" " * len(start), break_on_hyphens=False
    )


def _aligned(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _row(lab: LabAdvice) -> tuple[str, ...]:
    if not (written := lab.written()):
        return lab.lab, lab.action, "-", "-", "-", "-", lab.reason
    low, value, high, *chances = written
    return lab.lab, lab.action, f"{value} {lab.unit}", f"{low} to {high}", *chances, lab.reason


def _one_line(text: str) -> str:
    return text.replace("\n", " ")


def _harmless(lines: Iterable[str]) -> str:
    """Join lines, with any control code that came from a table written out so that it does nothing."""
    return "\n".join(
        line if line.isprintable() else line.encode("unicode_escape").decode()
        for line in "\n".join(lines).split("\n")
    )
