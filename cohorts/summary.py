"""What a cohort holds, as a run would use it: for programs and for people."""

from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import DrawlessError
from .catalogue import SEXES
from .cohort import RACES, Cohort
from .export_columns import MAY_MATTER, NOT_RECOGNISED
from .split import require_splittable

_UNUSED = {"column": "Columns not used", "test": "Tests not used", "table": "Tables not used"}
# More than a laboratory's whole catalogue, and so probably no list of tests.
_MOST_SHOWN = 2000


def summary(cohort: Cohort) -> dict[str, Any]:
    """Summarise a cohort's episodes for programs.

    Returns:
        Ready for JSON: `format`, the counts of `patients`, `stays`, `draws` and `results`, `times_of_day`,
        each of the `labs` with its count and spread, and the `dropped` results by reason. Of a user's own
        export, `columns` has the header that was taken for each role or lab, `column_notes` what to know
        about them, and `unused_columns` and `unused_tests` the rows that each of the rest fills. A
        cohort of several sources has `sources` too, with each one's counts and labs.
    """
    episodes = cohort.episodes()
    labs = {}
    for name, column in zip(episodes.draws.names, episodes.draws.values.T, strict=True):
        if len(values := column[~np.isnan(column)]):
            low, median, high = _quantiles(values, 0, 0.5, 1)
            labs[name] = {"results": len(values), "min": low, "median": median, "max": high}
    by_source = {"sources": _sources(episodes)} if "source" in episodes.stays else {}
    return {
        "format": episodes.format,
        "patients": episodes.patients,
        "stays": len(episodes),
        "draws": len(episodes.draws.hours),
        "results": episodes.results,
        "times_of_day": episodes.times_of_day,
        "labs": labs,
        "dropped": dict(sorted(episodes.dropped.items(), key=lambda item: -item[1])),
        **by_source,
    } | _columns(cohort.inventory)


def _sources(episodes: Cohort) -> dict[str, dict[str, Any]]:
    sources = {}
    for name, stays in episodes.stays.groupby("source", sort=False).indices.items():
        own = episodes.select(np.asarray(stays))
        labs = np.array(own.draws.names)[np.isfinite(own.draws.values).any(axis=0)].tolist()
        sources[name] = {"patients": own.patients, "stays": len(own), "results": own.results, "labs": labs}
    return sources


def _columns(inventory: pd.DataFrame | None) -> dict[str, dict[str, Any]]:
    found = {"columns": {}, "column_notes": {}, "unused_columns": {}, "unused_tests": {}}
    for entry in [] if inventory is None else inventory.to_dict("records"):
        kind, name, role = entry["kind"], entry["name"], entry["taken_for"]
        if kind == "column" and role:
            # Several sheets may each have their own header for one role.
            headers = dict.fromkeys(filter(None, [found["columns"].get(role), name]))
            found["columns"][role] = ", ".join(headers)
        elif kind != "table" and not role:
            unused = found[f"unused_{kind}s"]
            unused[name] = unused.get(name, 0) + int(np.nan_to_num(entry["rows"]))
        if kind == "column" and entry["note"]:
            found["column_notes"][name] = entry["note"]
    return found


def _quantiles(values: np.ndarray, *shares: float) -> list[float]:
    """To six digits, beyond which float32 holds only noise."""
    return [float(f"{value:.6g}") for value in np.quantile(values, shares)]


def describe(cohort: Cohort) -> str:
    """Describe a cohort for people: its counts, a table of its labs, and what was dropped and why."""
    episodes, counts = cohort.episodes(), summary(cohort)
    lines = [
        f"Format: {cohort.format}" + (" (made-up patients)" if cohort.synthetic else ""),
        ", ".join(f"{counts[name]:,} {name}" for name in ("patients", "stays", "draws", "results")),
    ]
    for name, own in counts.get("sources", {}).items():
        lines.append(f"  {name}: {own['patients']:,} patients, with {', '.join(own['labs'])}")
    if not cohort.times_of_day:
        lines.append("The source has no times of day: a day is one draw, of each lab's most dangerous value.")
    if len(episodes):
        lines += ["", _lab_table(episodes), "", f"Also holds: {', '.join(_also_held(episodes)) or 'nothing'}"]
    lines += ["", "Results dropped:" if counts["dropped"] else "No result was dropped."]
    lines += [f"{count:>12,}  {reason}" for reason, count in counts["dropped"].items()]
    if cohort.doubted:
        lines += ["", "Other labs left out:", *(f"  {why}" for why in cohort.doubted)]
    if cohort.inventory is not None:
        lines += _inventory_lines(cohort.inventory)
    try:
        require_splittable(episodes)
    except DrawlessError as error:
        lines += ["", f"Cannot be run: {error}"]
    return "\n".join(lines)


def _inventory_lines(inventory: pd.DataFrame) -> list[str]:
    """List what each of an export's columns and tests was taken for, and then those that were not used."""
    is_used = inventory["taken_for"] != ""
    lines = []
    for kind, title in (("column", "Columns used:"), ("test", "Tests used:")):
        entries = inventory.loc[is_used & (inventory["kind"] == kind)].to_dict("records")
        lines += ["", title] if entries else []
        lines += [_line(entry["taken_for"], entry["name"], entry["note"]) for entry in entries]
    for kind, title in _UNUSED.items():
        entries = inventory.loc[~is_used & (inventory["kind"] == kind)].to_dict("records")
        lines += ["", f"{title}:"] if entries else []
        for entry in entries[:_MOST_SHOWN]:
            count = "" if pd.isna(entry["rows"]) else f"{entry['rows']:,.0f}"
            lines.append(_line(count, entry["name"], entry["note"]))
        if len(entries) > _MOST_SHOWN:
            lines.append(f"and {len(entries) - _MOST_SHOWN:,} more, which --json lists")
    if {NOT_RECOGNISED, MAY_MATTER} & set(inventory["note"]):
        lines += ["", "`data.labs` maps a test that is not recognised, and `data.columns` a column."]
    return lines


def _line(left: str, name: str, note: str) -> str:
    return f"{left:>12}  {name[:200]!r}" + (f": {note}" if note else "")


def _lab_table(episodes: Cohort) -> str:
    values = episodes.draws.values
    abnormal = episodes.catalogue.abnormal(values, episodes.stays["sex"].to_numpy()[episodes.draws.stay])
    critical = episodes.catalogue.critical(values)
    rows = []
    for index, lab in enumerate(episodes.catalogue):
        if len(held := values[~np.isnan(values[:, index]), index]):
            spread = (f"{value:.4g}" for value in _quantiles(held, 0, 0.25, 0.5, 0.75, 1))
            shares = (f"{flags[:, index].sum() / len(held):.1%}" for flags in (abnormal, critical))
            rows.append((lab.name, lab.unit, f"{len(held):,}", *spread, *shares))
    columns = ["lab", "unit", "results", "min", "25%", "median", "75%", "max", "abnormal", "critical"]
    return pd.DataFrame(rows, columns=columns).to_string(index=False, col_space=6)


def _also_held(cohort: Cohort) -> list[str]:
    stays = cohort.stays
    held = {
        "vitals": len(cohort.vitals.hours) > 0,
        "other labs": len(cohort.other_labs.hours) > 0,
        "the time of day": "clock" in stays and stays["clock"].count() > 0,
        "sex": stays["sex"].min() < SEXES.index("unknown"),
        "age": stays["age"].count() > 0,
        "race": stays["race"].min() < RACES.index("unknown"),
        "admission type": stays["emergency"].count() > 0,
        "ICU times": cohort.icu is not None,
        "deaths": stays["died"].count() > 0,
        "sepsis onset": stays["sepsis_onset"].count() > 0,
        "ICU transfers": stays["icu_transfer"].count() > 0,
    }
    return [name for name, known in held.items() if known]
