"""Each lab's limits: the `limits` table of a run, and how a report shows it."""

import pandas as pd

from ...cohorts import Catalogue
from ...cohorts.catalogue import Lab
from .page import Table


def limits_table(catalogue: Catalogue) -> pd.DataFrame:
    """Tabulate in words what makes a result of each lab normal, actionable, critical or a sharp change."""
    return pd.DataFrame(
        {
            "lab": lab.name,
            "unit": lab.unit,
            "normal": _normal(lab),
            "action": _beyond(*lab.action or (None, None)),
            "critical": _beyond(*lab.critical),
            "sharp_change": _sharp_change(lab),
        }
        for lab in catalogue.completed
    )


def shown_limits(limits: pd.DataFrame) -> Table:
    """Make the report's table from a run's `limits` table."""
    caption = (
        "The limits of this run. A result on a limit is not beyond it. The default action limits and sharp "
        "changes are Drawless's own and come from no guideline, so a hospital replaces them with its own."
    )
    shown = limits.drop(columns="data", errors="ignore")
    return Table("limits", shown, caption, headings={"action": "beyond an action limit"})


def _normal(lab: Lab) -> str:
    text = "{:g} to {:g}".format(*lab.normal)
    if lab.normal_female and lab.normal_female != lab.normal:
        text += "; women {:g} to {:g}".format(*lab.normal_female)
    return text


def _beyond(low: float | None, high: float | None) -> str:
    sides = [f"{word} {limit:g}" for word, limit in (("under", low), ("over", high)) if limit is not None]
    return " or ".join(sides) or "never"


def _sharp_change(lab: Lab) -> str:
    moves = []
    if lab.sharp_fall:
        moves.append(f"down {lab.sharp_fall:g}")
    if lab.sharp_fall_share:
        moves.append(f"down {100 * lab.sharp_fall_share:g}%")
    if lab.sharp_rise:
        moves.append(f"up {lab.sharp_rise:g}")
    return " or ".join(moves) or "never"
