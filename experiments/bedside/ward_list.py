"""Advice for programs and spreadsheets: a record for each lab, or a row for each panel."""

import csv
from collections.abc import Mapping
from typing import Any, TextIO

from ...common.spreadsheets import inert
from .advice import Advice
from .terminal import PANEL_ACTIONS, own_notes

COLUMNS = ("patient_id", "time", "verdict", "panel", "advice", "labs", "reason", "notes", "trained_on")


def records(ward: Mapping[str, Advice]) -> list[dict[str, Any]]:
    """List each patient's `Advice.records`, with their `patient_id` first if there are several patients."""
    return [
        {"patient_id": patient} | record if len(ward) > 1 else record
        for patient, advice in ward.items()
        for record in advice.records()
    ]


def write_csv(ward: Mapping[str, Advice], file: TextIO) -> None:
    """Write a row for each patient and panel. A patient's notes stand in their first row."""
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    for patient, advice in ward.items():
        notes = " ".join(own_notes(advice, ()))
        for name, panel in advice.panels.items():
            what = name, PANEL_ACTIONS[panel.action], ", ".join(panel.labs), panel.reason
            writer.writerow(
                map(inert, (patient, advice.time, advice.verdict, *what, notes, advice.trained_on))
            )
            notes = ""
