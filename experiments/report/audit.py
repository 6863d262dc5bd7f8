"""The report's section on the audit: what omitting labs costs the models of mortality and deterioration."""

import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..evaluation.suppression import FEWEST_PATIENTS
from . import citations
from .charts import row_plots
from .formatting import estimate
from .page import Block, Chart, Section, Table
from .style import BLACK, GREY, MARKERS, ORANGE, legend_below

PUBLISHED_EQUATION, REFITTED_EQUATION = "published equation", "refitted equation"
WARNING_NETWORK = "deterioration network"
_MARGIN = 0.01
"""A loss of AUROC under this counts as small."""
_SHARES = ("level_changed", "level_lowered", "warnings_lost", "warnings_delayed", "warnings_gained")
_CAPTIONS = {
    "mortality": "Mortality: the change in AUROC, and the stays whose risk level, of five, changes or falls.",
    "warnings": "Deterioration: of the events warned of on the full record, those no longer warned of or "
    "warned of later; and of the events missed on it, those now warned of. The delay of under "
    f"{FEWEST_PATIENTS} patients is withheld.",
}
_MODELS = {
    PUBLISHED_EQUATION: "gives the risk of death in hospital from the mean of each lab, as in "
    + citations.CUMULATIVE_MEAN,
    REFITTED_EQUATION: "is of the same kind, fitted on this run's other patients",
    WARNING_NETWORK: "warns of sepsis or a transfer to the ICU from vitals and labs, as in "
    + citations.DETERIORATION,
}
# The model, the column and the label of each plot.
_PLOTS = (
    (REFITTED_EQUATION, "auroc_change", "Mortality:\nchange in AUROC"),
    (REFITTED_EQUATION, "level_changed", "Mortality: risk\nlevel changed"),
    (WARNING_NETWORK, "auroc_change", "Deterioration:\nchange in AUROC"),
    (WARNING_NETWORK, "warnings_lost", "Deterioration:\nwarnings lost"),
)


def audit_section(audits: pd.DataFrame, about: tuple[str, str] | None = None) -> Section:
    """Make the section on the audit.

    Args:
        audits: A run's `audit` table, with a row for each policy, seed, model and fill.
        about: The `predictor` and `policy` that the finding is about. By default, the table's first.
    """
    keys = ["predictor", "policy", "model", "fill"]
    means = pd.DataFrame(audits.groupby(keys, sort=False).mean(numeric_only=True)).reset_index()
    method = (
        "Models fitted without the test patients read each test record twice: in full, and with every "
        "omitted result replaced by the last one checked (carried forward) or by the predictor's value. "
        "Vitals and the labs that no policy controls stay as they were. AUROC is the chance that a model "
        "ranks a case above a patient who is none: 0.5 is a guess, and 1 is perfect."
    )
    if len(set(audits["seed"])) > 1:
        method += " Figures and their bounds are means over the seeds."
    blocks: list[Block] = [_finding(means, about), method, _on_full_records(means), _chart(means)]
    is_network = means["model"] == WARNING_NETWORK
    for name, rows in (("mortality", means.loc[~is_network]), ("warnings", means.loc[is_network])):
        if not rows.empty:
            in_the_text = rows.filter(regex="^(seed|stays|events|warnings|full_auroc.*)$").columns
            shown = rows.drop(columns=in_the_text).dropna(axis=1, how="all")
            decimals, folded = {"auroc_change": 3}, f"The table of {name}"
            blocks.append(
                Table(f"audit_{name}", shown, _CAPTIONS[name], _SHARES, decimals, "predictor", folded)
            )
    return Section("Does omitting labs blind the warnings?", blocks)


def _finding(means: pd.DataFrame, about: tuple[str, str] | None) -> str:
    """Answer the section's question for one policy, with results carried forward as a ward's scores do."""
    audited = list(zip(means["predictor"], means["policy"], strict=True))
    contest = about if about in audited else audited[0]
    rows = means.loc[[each == contest for each in audited]].query("fill == 'carried forward'")
    if (rows["auroc_change_high"] < -_MARGIN).any():
        verdict = f"Yes, in part: a model clearly loses over {_MARGIN:g} of its AUROC."
    elif (rows["auroc_change_low"] > -_MARGIN).all():
        verdict = (
            f"No: every model loses under {_MARGIN:g} of its AUROC, though single patients' results move."
        )
    else:
        verdict = f"These patients cannot settle it: a loss of {_MARGIN:g} in AUROC is not ruled out."
    sentences = [
        verdict,
        f"That is for {' with '.join(contest)} at the target, with omitted results carried forward.",
    ]
    for row in rows.to_dict("records"):
        change, low, high = (f"{row[f'auroc_change{end}']:+z.3f}" for end in ("", "_low", "_high"))
        sentence = f"The {row['model']}'s AUROC changes by {change} ({low} to {high})"
        if pd.isna(row["auroc_change"]):
            sentence = f"The {row['model']} has no AUROC on these patients"
        if row["model"] != WARNING_NETWORK:
            sentence += f", and {estimate(row, 'level_lowered')} of the stays fall to a lower risk level"
        elif row["warnings"]:
            lost = row["warnings_lost"] * row["warnings"]
            missed = row["events"] - row["warnings"]
            gained = row["warnings_gained"] * missed if missed else 0
            sentence += (
                f", and it loses {lost:.0f} of its {row['warnings']:.0f} warnings and gains {gained:.0f}"
            )
        sentences.append(f"{sentence}.")
    return " ".join(sentences)


def _on_full_records(means: pd.DataFrame) -> str:
    """Say what each model is, and how well it does when nothing is omitted."""
    sentences = []
    for model, rows in means.groupby("model", sort=False):
        sentences.append(f"The {model} {_MODELS[str(model)]}.")
        if rows["full_auroc"].notna().to_numpy().any():
            sentence = f"On full records its AUROC is {rows['full_auroc'].mean():.3f}"
            if model == WARNING_NETWORK:
                warnings, events = rows["warnings"].mean(), rows["events"].mean()
                sentence += f", and it warns of {warnings:.0f} of {events:.0f} events"
            sentences.append(f"{sentence}.")
    return " ".join(sentences)


def _chart(means: pd.DataFrame) -> Chart:
    shown = [plot for plot in _PLOTS if plot[0] in set(means["model"])]
    place, names = pd.factorize(means["predictor"] + " / " + means["policy"])
    figure, plots = row_plots(list(names), len(shown))
    for axes, (model, column, label) in zip(plots, shown, strict=True):
        for number, (fill, rows) in enumerate(means[means["model"] == model].groupby("fill")):
            y, colour = place[rows.index] + 0.3 * number - 0.15, (BLACK, ORANGE)[number]
            axes.plot(rows[column], y, MARKERS[number], color=colour, markersize=4, label=fill)
            axes.hlines(y, rows[f"{column}_low"], rows[f"{column}_high"], color=colour, linewidth=1)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_xlabel(label)
        axes.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
        if column in _SHARES:
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend_below(figure)
    caption = "What each policy costs the locally fitted models at the target. Lines are 95% intervals."
    return Chart("audit", figure, caption)
