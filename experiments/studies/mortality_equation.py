"""The cumulative-mean paper's tables and figures."""

from collections.abc import Mapping
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from ...predictors.outcomes.equation import LEVEL_BOUNDS, LEVELS, PUBLISHED, Equation, level_of
from ...predictors.outcomes.refit import Refit, unit_of
from ..evaluation.suppression import (
    FEWEST_PATIENTS,
    blanked,
    is_small,
    membership,
    merged_bands,
    withheld_groups,
)
from ..report.charts import row_plots
from ..report.page import Chart, Section, Table
from ..report.style import BLACK, BLUE, GREY, RED, legend_below, subplots
from . import findings
from .bootstrap import Bootstrap

_WITHHELD = f"Groups of under {FEWEST_PATIENTS} patients are withheld, since they could identify someone."


def variables_section(local: Refit, means: pd.DataFrame, died: np.ndarray, patient: np.ndarray) -> Section:
    """Describe the equation's variables. `patient` numbers each stay's patient, here and below."""
    importance, kept = local.importance, local.equation.names
    figure, (axes,) = row_plots([str(name) for name in importance.index], 1)
    colours = [BLUE if name in kept else GREY for name in importance.index]
    axes.barh(range(len(importance)), importance, color=colours)
    axes.set_xlabel("Log odds of death for each SD")

    groups = {
        "survivors": means.loc[~died, importance.index],
        "non_survivors": means.loc[died, importance.index],
    }
    described = pd.DataFrame(
        {
            f"{name}_{heading}": group.agg(statistic)
            for name, group in groups.items()
            for heading, statistic in (("measured", "count"), ("mean", "mean"), ("sd", "std"))
        }
    )
    for name, stays in zip(groups, (~died, died), strict=True):
        few = is_small(groups[name].notna().groupby(patient[stays]).any().sum().to_numpy())
        described = blanked(described, few, [f"{name}_measured", f"{name}_mean", f"{name}_sd"])
    summaries = [
        described[f"{name}_{part}"].to_numpy() for name in groups for part in ("mean", "sd", "measured")
    ]
    described["p"] = stats.ttest_ind_from_stats(*summaries, equal_var=False)[1]
    described.insert(0, "unit", described.index.map(unit_of))
    published = {variable.name: np.exp(variable.coefficient) for variable in PUBLISHED.variables}
    return Section(
        "The variables",
        [
            Chart("importance", figure, f"All candidates in one model. The {len(kept)} in blue are kept."),
            Table(
                "odds_ratios",
                local.odds_ratios.assign(
                    published_odds_ratio=local.odds_ratios["variable"].map(published.get)
                ),
                f"The refitted equation, whose intercept is {local.equation.intercept:.3f}: odds ratios per "
                "unit and per standard deviation, with 95% Wald intervals that do not allow for the choice "
                "of variables.",
            ),
            Table(
                "survivors",
                described.reset_index(names="variable"),
                "Cumulative means of the stays that the equation was fitted on, with Welch's test. "
                + _WITHHELD,
            ),
        ],
    )


def _tenths(values: np.ndarray, patient: np.ndarray) -> np.ndarray:
    """Number each stay's tenth of `values`, or its wider band where a tenth would hold few patients."""
    count = int(np.clip(len(values) // FEWEST_PATIENTS, 1, 10))
    edges = np.quantile(values, np.arange(1, count) / count)
    return merged_bands(patient, np.searchsorted(edges, values))


def hosmer_lemeshow(
    risk: np.ndarray, died: np.ndarray, patient: np.ndarray
) -> tuple[pd.DataFrame, float, float]:
    """Tabulate the deaths predicted and observed by tenth of risk, and give the test's statistic and p."""
    bands = (
        pd.DataFrame({"risk": risk, "died": died})
        .groupby(_tenths(risk, patient))
        .agg(stays=("risk", "size"), predicted=("risk", "sum"), observed=("died", "sum"))
    )
    stays, predicted, observed = bands.to_numpy(float).T
    statistic = float(((observed - predicted) ** 2 / (predicted * (1 - predicted / stays))).sum())
    table = bands.assign(mean_predicted=predicted / stays, mean_observed=observed / stays)
    # Nothing was fitted on these stays, so no degree of freedom is spent.
    return table, statistic, float(stats.chi2.sf(statistic, len(bands)))


def calibration_section(risks: Mapping[str, np.ndarray], died: np.ndarray, patient: np.ndarray) -> Section:
    """Make the section that tests whether each equation's risks match the deaths that happened."""
    if is_small(len(set(patient))):
        return Section("Are the risks right?", [f"These patients are too few to tell. {_WITHHELD}"])
    tables, verdicts, p_values = [], [], {}
    for name, risk in risks.items():
        bands, statistic, p = hosmer_lemeshow(risk, died, patient)
        p_values[name] = p
        numbered = pd.DataFrame({"model": name, "band": np.arange(len(bands)) + 1})
        tables.append(numbered.join(bands.reset_index(drop=True)))
        verdicts.append(
            f"The {name} predicts {risk.sum():,.0f} deaths where {died.sum():,} happened: Hosmer-Lemeshow "
            f"\N{GREEK SMALL LETTER CHI}\N{SUPERSCRIPT TWO} = {statistic:.1f} on {len(bands)} degrees of "
            "freedom, " + ("p < 0.001." if p < 0.001 else f"p = {p:.3f}.")
        )
    table = Table(
        "hosmer_lemeshow",
        pd.concat(tables),
        "Test stays in bands of risk. A small p means that the risks cannot be taken at face value.",
        ("mean_predicted", "mean_observed"),
        {"predicted": 1},
        grouped="model",
        headings={"predicted": "deaths predicted", "observed": "deaths observed"},
    )
    return Section("Are the risks right?", [" ".join([findings.risks_are_right(p_values), *verdicts]), table])


def levels_section(
    risks: Mapping[str, np.ndarray],
    learned: Mapping[str, tuple[float, ...]],
    died: np.ndarray,
    patient: np.ndarray,
    bootstrap: Bootstrap,
) -> Section:
    """Make the section on the deaths at each level of risk, under the published and the `learned` bounds."""
    schemes = [(name, "published", LEVEL_BOUNDS) for name in risks]
    schemes += [(name, "learned", bounds) for name, bounds in learned.items()]
    rows, withheld = [], []
    for model, origin, bounds in schemes:
        level = level_of(risks[model], bounds)
        withheld += list(withheld_groups(membership(patient, level, len(bounds) + 1)))
        for number, start in enumerate((0, *bounds)):
            name = LEVELS[number] if origin == "published" else f"level {number + 1}"
            rows.append(
                {"model": model, "levels": origin, "level": name, "from_risk": float(start)}
                | {"stays": int((level == number).sum())}
                | bootstrap.share("died", died, level == number)
            )
    caption = "Deaths among the test stays at the paper's five levels, and at those that a tree learned here."
    if any(withheld):
        caption += f" {_WITHHELD} So are those that would give them back by subtraction."
    levels = blanked(pd.DataFrame(rows), np.array(withheld), ["stays", "died", "died_low", "died_high"])
    levels = levels.astype({"stays": "Int64"})
    shares, names = ("from_risk", "died"), ("levels", "level")
    table = Table("risk_levels", levels, caption, shares, grouped="model", named_by=names)
    return Section("Risk levels", [table])


def curves_section(equation: Equation, means: pd.DataFrame, died: np.ndarray, patient: np.ndarray) -> Section:
    """Make the section that charts the risk of death against each of the equation's variables."""
    figure, plots = subplots(len(equation.variables), columns=4, height=1.9, sharey=True)
    for axes, variable in zip(plots, equation.variables, strict=True):
        measured = means[variable.name].notna().to_numpy()
        values, outcomes = means[variable.name].to_numpy()[measured].clip(*variable.range), died[measured]
        span = np.linspace(*variable.range, 60)
        alone = equation.risk(pd.DataFrame({variable.name: span}))
        axes.plot(span, alone, color=RED, label="Equation, the other variables typical")
        if (
            len(set(patient[measured])) >= 2 * FEWEST_PATIENTS
            and 0 < outcomes.mean() < 1
            and np.ptp(values) > 0
        ):
            smooth = make_pipeline(SplineTransformer(n_knots=4), LogisticRegression()).fit(
                values[:, None], outcomes
            )
            axes.plot(span, smooth.predict_proba(span[:, None])[:, 1], color=BLUE, label="Deaths, smoothed")
            band = _tenths(values, patient[measured])
            groups = [band == each for each in np.unique(band)]
            points = np.array([(values[group].mean(), outcomes[group].mean()) for group in groups])
            axes.plot(*points.T, "o", color=BLACK, markersize=3, label="Deaths, in groups")
        label = f"{variable.label}, {variable.unit}" if variable.unit else variable.label
        axes.set(xlabel=fill(label, 18), ylabel="Risk of death")
        axes.xaxis.set_major_locator(MaxNLocator(3))
    plots[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    plots[0].set_ylim(bottom=0)
    legend_below(figure)
    caption = "Risk of death against each cumulative mean, over the stays that the equation was fitted on."
    return Section("Each variable's risk curve", [Chart("risk_curves", figure, caption)])
