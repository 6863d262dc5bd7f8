"""How far a policy can be trusted: the stated risk, calibration, and what becomes of hidden criticals."""

import numpy as np
import pandas as pd

from ...common.wording import listed
from ..evaluation.breakdowns import DELAYS
from ..evaluation.risk import RATES
from ..stored.statement import one_row
from . import citations
from .formatting import estimate, formatted
from .page import Block, Chart, Section, Table
from .recommendation import seeds_certified
from .run_tables import RunTables, bounded, contests_of
from .style import GREY, legend_below, subplots

_PROBABILITIES = {
    "p_abnormal": "Abnormal",
    "p_transition": "Transition",
    "p_critical": "Critical",
    "p_change": "Sharp change",
    "p_action": "Action limit",
}
_FEWEST_IN_BAND = 20


def risk_in_words(run: RunTables) -> list[str]:
    """Write the headline contest's statement of risk, if its policy can be certified."""
    statements, seed = run.risk_statements(run.headline), run.config.seed
    if not statements:
        return []
    first = statements[0]
    who = f"{run.headline}, in seed {seed}" if len(statements) > 1 else str(run.headline)
    sentences = [f"For {who}:", first.text]
    if not first.withheld:
        row = one_row(run.rows("leaderboard", [run.headline]), seed=seed, tuned_for="risk")
        sentences.append(f"It omitted {formatted(row['reduction'])} of the tests of {run.patients}.")
    if len(statements) > 1:
        sentences.append(f"Seeds with a stated risk: {seeds_certified(statements)}.")
    return [" ".join(sentences)]


def _patients_needed(seeds: pd.DataFrame) -> str | None:
    """Give the patients that the whole cohort would need, from the lowest seed's estimate to the highest."""
    needed = sorted(seeds["patients_needed"].dropna())
    return " to ".join(dict.fromkeys(f"{count:,.0f}" for count in needed[:1] + needed[-1:])) or None


def stated_risk(run: RunTables) -> Section | None:
    """Make the section on each policy's stated risk."""
    if (risks := run.tables["risk"]).empty:
        return None
    rows, limits = [], list(run.config.risk.limits)
    for _, seeds in risks.groupby(["predictor", "policy"], sort=False):
        contest = contests_of(seeds)[0]
        statements = run.risk_statements(contest)
        if contest in run.featured or any(each.check.withdrawn or not each.withheld for each in statements):
            rates = pd.DataFrame([each.test_rates for each in statements], columns=limits, dtype=float)
            rows.append(
                run.standing(contest, "risk")
                | dict(rates.mean(axis=0).items())
                | {
                    "seeds_certified": seeds_certified(statements),
                    "calibration_patients": statements[0].certificate.calibration_patients,
                    "patients_needed": _patients_needed(seeds),
                }
            )
    blocks: list[Block] = [
        *risk_in_words(run),
        f"Settings are tested in rising order, each with a betting test ({citations.BETTING}), on patients "
        "unseen by the model that replayed them. The most saving one that passes is kept, and is withdrawn "
        "if the patients that it is then judged on exceed a limit beyond chance. A policy that is not listed "
        "has no certified setting.",
    ]
    if rows:
        columns = [
            "seeds_certified",
            "calibration_patients",
            *bounded("reduction"),
            *limits,
            "patients_needed",
        ]
        frame = run.marked(pd.DataFrame(rows), columns).dropna(axis=1, how="all")
        caption = (
            f"At the settings that passed, on {run.patients}. Each error rate is the mean of the patients' "
            "own shares, so it differs from the pooled rate in the other tables."
        )
        blocks.append(Table("stated_risk", frame, caption, ("reduction", *RATES)))
    return Section("The stated risk", blocks)


def calibration(run: RunTables) -> Section | None:
    """Make the section on whether the predicted chances and intervals can be taken at face value."""
    blocks = [*_reliability(run), *_coverage(run)]
    return Section("Calibration", blocks) if blocks else None


def _reliability(run: RunTables) -> list[Block]:
    bands = run.rows("calibration", run.featured)
    weighted = bands.assign(**{name: bands[name] * bands["results"] for name in ("predicted", "observed")})
    keys = ["probability", "predictor", "policy", "band"]
    sums = pd.DataFrame(weighted.groupby(keys).sum(numeric_only=True)).reset_index()
    sums = sums.loc[sums["results"] >= _FEWEST_IN_BAND * run.config.seeds]
    if not (shown := [name for name in _PROBABILITIES if name in set(sums["probability"])]):
        return []
    chart, plots = subplots(len(shown), height=2.4)
    ticks = (0, 0.05, 0.25, 0.5, 1)
    for axes, name in zip(plots, shown, strict=True):
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
        for _, rows in sums.loc[sums["probability"] == name].groupby(["predictor", "policy"]):
            contest = contests_of(rows)[0]
            x, y = (rows[column] / rows["results"] for column in ("predicted", "observed"))
            style = run.plot_styles[contest]._asdict() | {"markersize": 4, "linewidth": 1.2, "clip_on": False}
            axes.plot(x, y, label=run.label(contest), **style)
        for set_scale, axis in ((axes.set_xscale, axes.xaxis), (axes.set_yscale, axes.yaxis)):
            set_scale("function", functions=(lambda p: np.sqrt(np.maximum(p, 0)), np.square))
            axis.set_ticks(ticks, [f"{100 * tick:g}" for tick in ticks])
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.set_title(_PROBABILITIES[name], fontsize=10)
        axes.set(xlabel="Predicted chance, %", ylabel="Observed, %")
    legend_below(chart)
    caption = (
        "Predicted against observed chances of all ordered results, at the target's setting. "
        "On the dotted line they agree. Square-root axes spread the rare events. "
        f"Bands of under {_FEWEST_IN_BAND} results are left out."
    )
    return [Chart("calibration", chart, caption)]


def _coverage(run: RunTables) -> list[Block]:
    details = run.averaged("details", {*run.omitting, run.headline})
    if "coverage" not in details or (details := details.dropna(subset="coverage")).empty:
        return []
    shares, first = ("coverage", "omitted_coverage"), details.to_dict("records")[0]
    caption = (
        "The share of results inside their 90% interval: of all that were ordered, and of those omitted."
    )
    text = (
        f"The 90% intervals of {contests_of(details)[0]} held {estimate(first, 'coverage')} of the results."
    )
    shown = run.marked(details, bounded(*shares))
    return [text, Table("coverage", shown, caption, shares, grouped="predictor", folded="For each policy")]


def hidden_criticals(run: RunTables) -> Section | None:
    """Make the section on how soon the lab of a hidden new critical result was next checked."""
    if not (run.omitting and run.new_criticals):
        return None
    details = run.averaged("details", run.omitting, whole=False)
    rows = dict(zip(contests_of(details), details.to_dict("records"), strict=True))
    sentences = [f"These patients had {run.new_criticals:,} new critical results."]
    for contest in run.featured:
        hidden, never = (round(rows[contest][name], 1) for name in ("hidden_new_criticals", "never_checked"))
        hours = rows[contest]["median_hours_to_check"]
        next_checks = []
        if hidden > never:
            next_checks.append(f"after a median of {hours:.0f} hours for {hidden - never:g}")
        if never > 0:
            next_checks.append(f"never for {never:g}")
        fate = f": the lab was next checked {listed(next_checks)}" if next_checks else ""
        sentences.append(f"Tuned to the target, {contest} hid {hidden:g}{fate}.")
    counts = ["hidden_new_criticals", *(f"checked_within_{hours}_h" for hours in DELAYS), "never_checked"]
    decimals = dict.fromkeys(counts, 1 if run.config.seeds > 1 else 0) | {"median_hours_to_check": 1}
    caption = (
        "At the target reduction: how soon the lab of a hidden new critical result was next checked. "
        "Never means not before the episode ended. A dash is a figure of too few patients to show."
    )
    table = Table("hidden_criticals", run.marked(details, decimals), caption, (), decimals, "predictor")
    return Section("What becomes of a hidden critical result", [" ".join(sentences), table])
