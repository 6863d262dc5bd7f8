"""Where the patients come from: the results by source, and whether they are like the training data."""

import pandas as pd

from ...common.wording import listed
from ..evaluation.lab_fit import CHECKS, FACTOR_TOLERATED, FALSE_ALARMS, POINTS_TOLERATED
from .formatting import formatted
from .page import Block, Section, Table
from .run_tables import SHARES, Contest, RunTables, bounded

_CHECK_NAMES = {
    "abnormal": "abnormal results",
    "important_events": "important events",
    "coverage": "results inside the 90% interval",
}
_HEADINGS = {
    "coverage": "inside the 90% interval",
    "abnormal_expected": "expected abnormal",
    "important_events_expected": "expected important events",
    "unlike": "clearly off",
}
_EXAMPLES = 3


def by_source(run: RunTables) -> Section | None:
    """Make the section on how the featured contests do in each source, if the data has several."""
    if run.rows("subgroups", run.featured).query("by == 'source'").empty:
        return None
    means = run.averaged("subgroups", run.featured, "by", "group").query("by == 'source'")
    rates = ["reduction", "wrong_calls", "important_hidden", "new_criticals_hidden"]
    if means["coverage"].notna().to_numpy().any():
        rates.append("coverage")
    means = means.rename(columns={"group": "source"})
    labels = [run.label(Contest(*pair)) for pair in zip(means["predictor"], means["policy"], strict=True)]
    shown = means.assign(method=labels).loc[:, ["method", "source", "patients", "results", *bounded(*rates)]]
    caption = "At the target reduction, with 95% intervals."
    table = Table("sources", shown, caption, (*SHARES, "coverage"), grouped="method", headings=_HEADINGS)
    text = (
        "One setting serves all sources, so each omits its own share. A stated risk is for their patients "
        "together, and need not hold in each."
    )
    return Section("By source", [text, table])


def unlike_in_words(run: RunTables) -> list[str]:
    """Return a warning if models from elsewhere clearly misjudge some labs of these patients."""
    labs = _fit_by_lab(run)
    if labs is None or not _is_from_elsewhere(run) or not labs["unlike"].to_numpy().any():
        return []
    return [
        f"These patients are unlike the training data in {listed(labs.loc[labs['unlike'], 'lab'])}: the "
        "forecasts of those labs cannot be taken at face value. Check their units, and consider fine-tuning."
    ]


def forecast_fit(run: RunTables) -> Section | None:
    """Make the section that compares each lab's results with their forecasts."""
    labs = _fit_by_lab(run)
    if labs is None:
        return None
    off = labs.loc[labs["unlike"]]
    if off.empty:
        answer = "Nothing shows otherwise: no lab's forecasts are clearly off."
    else:
        examples = [_in_words(row) for row in off.to_dict("records")[:_EXAMPLES]]
        answer = " ".join([f"Not in {listed(off['lab'])}, whose forecasts are clearly off.", *examples])
    method = (
        "An important event is a sharp change or the passing of an action limit. A lab is clearly off if "
        f"its abnormal results or its coverage lie over {100 * POINTS_TOLERATED:g} points from what was "
        f"expected, or its important events differ over {FACTOR_TOLERATED:g}-fold, by more than chance. "
        "Each patient's results count together, and all labs' tests together raise a false alarm in at "
        f"most about {FALSE_ALARMS:.0%} of cohorts. The fewer the patients, the larger a difference must be "
        "to show."
    )
    rates = [*bounded("abnormal"), "abnormal_expected", *bounded("important_events")]
    rates += ["important_events_expected", *bounded("coverage")]
    caption = f"All ordered results, for {run.headline} at the target reduction, with 95% intervals."
    if "lab" in run.tables["withheld"].query("table == 'subgroups'")["part"].tolist():
        caption += " Labs that are withheld to protect a small group are not judged."
    shown = labs.loc[:, ["lab", "patients", "results", *rates, "unlike"]]
    blocks: list[Block] = [answer, Table("lab_fit", shown, caption, tuple(rates), headings=_HEADINGS), method]
    if _is_from_elsewhere(run):
        return Section("Are these patients like the training data?", blocks)
    return Section("Do the forecasts fit each lab?", blocks)


def _is_from_elsewhere(run: RunTables) -> bool:
    return bool(run.provenance.evaluates) or run.config.is_fixed


def _fit_by_lab(run: RunTables) -> pd.DataFrame | None:
    """Return the headline's mean over the seeds, where a lab differs if it does for most of them."""
    if "lab_fit" not in run.tables or run.rows("lab_fit", [run.headline]).empty:
        return None
    labs = run.averaged("lab_fit", [run.headline], "lab")
    # A lab that the model never learned is always checked, and has no forecast to judge.
    labs = labs.loc[~labs["lab"].isin(run.provenance.unlearned_labs)]
    differs = {f"{name}_differs": labs[f"{name}_differs"] > 0.5 for name in CHECKS}
    return labs.assign(**differs, unlike=pd.DataFrame(differs).any(axis=1)) if len(labs) else None


def _in_words(row: dict) -> str:
    findings = [
        f"{formatted(row[name])} {_CHECK_NAMES[name]} ({formatted(row[f'{name}_expected'])} expected)"
        for name in CHECKS
        if row[f"{name}_differs"]
    ]
    return f"{row['lab']} has {listed(findings)}."
