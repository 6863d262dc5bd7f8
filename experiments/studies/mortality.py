"""The mortality study: the published and the refitted equation, boosted trees, and the daily models."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedGroupKFold

from ...cohorts import Cohort
from ...common.errors import DrawlessError
from ...common.paths import RunPaths
from ...predictors.outcomes.boosting import OutcomeTrees, all_variables
from ...predictors.outcomes.equation import PUBLISHED
from ...predictors.outcomes.refit import learn_level_bounds, refit, save_equation
from ...predictors.outcomes.summaries import cumulative_means, record_starts
from ...predictors.training import Fitting
from ..config import MortalitySettings
from ..evaluation.metrics import patient_of
from ..evaluation.suppression import FEWEST_PATIENTS, is_small
from ..report.page import Chart, Section, Table
from ..report.style import BLACK, legend_below, subplots
from . import findings, mortality_daily, mortality_equation, terms
from .bootstrap import Bootstrap, in_words
from .splits import TOO_FEW_TESTED, caution, plot_roc, require_enough, set_test_apart

# The categories wholly within Elixhauser's renal failure. The paper lists the liver codes by mistake.
RENAL_FAILURE = ("585", "586", "V56", "N18", "N19", "Z49")
_PARTS = 4
_PUBLISHED, _REFITTED, _BOOSTED = "published equation", "refitted equation", "boosted trees"


def require(cohort: Cohort, settings: MortalitySettings) -> None:
    """Raise a `DrawlessError` unless the cohort has the deaths and survivors that the study needs."""
    if np.isnan(cohort.stays["died"].to_numpy()).all():
        raise DrawlessError("this data does not say who died in hospital, which the mortality study needs")
    if settings.renal_failure_only and (cohort.codes is None or "diagnosis" not in set(cohort.codes["kind"])):
        raise DrawlessError("this data has no diagnoses, which renal_failure_only needs")
    studied = _lasting(_eligible(cohort, settings), settings)
    among = " with renal failure" if settings.renal_failure_only else ""
    among += f" after hour {settings.hours:g}" if settings.hours else ""
    for what, stays in (("deaths", _died(studied)), ("survivors", ~_died(studied))):
        require_enough(studied, stays, what + among, {"train": _PARTS, "test": 2})


def study(cohort: Cohort, settings: MortalitySettings, fitting: Fitting, folder: Path) -> list[Section]:
    """Fit the equation and the trees, save them in the run `folder`, and return the report's sections."""
    cohort = _eligible(cohort, settings)
    known, _, test = set_test_apart(_lasting(cohort, settings))
    (means, variables), (test_means, test_variables) = _inputs(known, settings), _inputs(test, settings)
    died, test_died = _died(known), _died(test)
    held_out = _validation_quarter(known, fitting.seed)

    local = refit(means, died, settings.variables)
    stopped = OutcomeTrees.fit(variables, died, held_out, fitting.seed)
    trees = stopped.regrown(variables, died, fitting.seed)
    save_equation(local.equation, RunPaths(folder).models / "mortality-equation")
    trees.save(RunPaths(folder).models / "mortality-trees")

    def risks_of(trees: OutcomeTrees, means: pd.DataFrame, variables: pd.DataFrame) -> dict[str, np.ndarray]:
        equations = {_PUBLISHED: PUBLISHED.risk(means), _REFITTED: local.equation.risk(means)}
        return equations | {_BOOSTED: trees.risk(variables)}

    risks = risks_of(trees, test_means, test_variables)
    # The regrown trees have seen the validation patients, and would flatter any cut-off.
    validated = risks_of(stopped, means.loc[held_out], variables.loc[held_out])
    cutoffs = {name: _youden(risk, died[held_out]) for name, risk in validated.items()}
    bootstrap = Bootstrap(test, settings.resamples, fitting.seed)
    areas = {name: bootstrap.auroc(risk, test_died) for name, risk in risks.items()}
    board = pd.DataFrame(
        {"model": name, "stays": len(test), "deaths": int(test_died.sum())}
        | bootstrap.score("auroc", areas[name], test_died)
        | bootstrap.score("auprc", bootstrap.auprc(risk, test_died), test_died)
        | bootstrap.share("sensitivity", risk >= cutoffs[name], test_died)
        | bootstrap.share("specificity", risk < cutoffs[name], ~test_died)
        | {"cutoff": cutoffs[name]}
        for name, risk in risks.items()
    )
    days = mortality_daily.run(cohort, settings, fitting.seed)
    equations = {name: risks[name] for name in (_PUBLISHED, _REFITTED)}
    bounds = learn_level_bounds(local.equation.risk(means), died)
    patient, test_patient = patient_of(known), patient_of(test)
    return [
        _answer(board, findings.best_model(areas), days, risks, test, test_means, settings),
        mortality_equation.variables_section(local, means, died, patient),
        mortality_equation.calibration_section(equations, test_died, test_patient),
        mortality_equation.levels_section(equations, {_REFITTED: bounds}, test_died, test_patient, bootstrap),
        mortality_equation.curves_section(local.equation, means, died, patient),
        *mortality_daily.sections(days, settings.daily),
        terms.methods_section(terms.MORTALITY),
    ]


def _answer(
    board: pd.DataFrame,
    verdict: str,
    days: list[mortality_daily.Day],
    risks: dict[str, np.ndarray],
    test: Cohort,
    means: pd.DataFrame,
    settings: MortalitySettings,
) -> Section:
    published, refitted, boosted = (in_words(row, "auroc") for _, row in board.iterrows())
    measured = means.reindex(columns=PUBLISHED.names).notna()
    absent = ", ".join(variable.label for variable in PUBLISHED.variables if not any(measured[variable.name]))
    span = (
        f"the first {settings.hours:g} hours of the stays that lasted so long"
        if settings.hours
        else "each whole record, as in the paper, so they describe a stay more than they foretell its end"
    )
    died = _died(test)
    few = any(is_small(test.select(stays).patients) for stays in (died, ~died))
    figure, plots = subplots(1 if few else 2)
    plot_roc(plots[0], risks, died)
    if few:
        caption = f"ROC curves. The risks are withheld, as under {FEWEST_PATIENTS} patients died or survived."
    else:
        groups = [risks[_REFITTED][~died], risks[_REFITTED][died]]
        plots[1].boxplot(
            groups,
            whis=(10, 90),
            showfliers=False,
            tick_labels=["Survived", "Died"],
            widths=0.5,
            medianprops={"color": BLACK},
        )
        plots[1].set(xlabel="Outcome in hospital", ylabel="Risk by the refitted equation")
        plots[1].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        caption = (
            "ROC curves, where the dotted line is a guess, and the risks' quartiles and 10th and 90th "
            "percentiles."
        )
    legend_below(figure)
    who = f"{len(died):,} test stays with {died.sum():,} deaths"
    cautions = caution(int(died.sum()), "deaths")
    if is_small(test.patients):
        who, cautions, board = "the test stays", [TOO_FEW_TESTED], board.assign(stays=np.nan, deaths=np.nan)
    return Section(
        "Which model best tells who dies in hospital?",
        [
            *cautions,
            f"{verdict} On {who}, the published equation has an AUROC of "
            f"{published}. Refitted here it has {refitted}, and boosted trees on all variables {boosted}.",
            f"The equations and the trees read {span}. {measured.all(axis=1).mean():.0%} of the test stays "
            "have all eleven published variables; a missing one is taken at the paper's mean."
            + (f" Never measured here: {absent}." if absent else "")
            + (" Only stays with a diagnosis of renal failure count." if settings.renal_failure_only else ""),
            Table(
                "leaderboard",
                pd.concat([board, pd.DataFrame([day.headline for day in days])], ignore_index=True),
                "Test patients, with 95% intervals. A cut-off gives the highest sum of sensitivity and "
                "specificity on validation patients. A day's model was chosen by cross-validation.",
                ("sensitivity", "specificity", "cutoff"),
            ),
            Chart("roc", figure, caption),
        ],
    )


def _eligible(cohort: Cohort, settings: MortalitySettings) -> Cohort:
    kept = cohort.stays["died"].notna().to_numpy()
    if settings.renal_failure_only and (codes := cohort.codes) is not None:
        renal = (codes["kind"] == "diagnosis") & codes["code"].isin(RENAL_FAILURE)
        kept = kept & np.isin(np.arange(len(cohort)), codes["stay"][renal])
    return cohort.select(kept)


def _lasting(cohort: Cohort, settings: MortalitySettings) -> Cohort:
    last_hour = record_starts(cohort) + (settings.hours or 0)
    ended_early = cohort.stays["end"].to_numpy() + 1e-6 < last_hour
    return cohort.select(~ended_early)


def _inputs(cohort: Cohort, settings: MortalitySettings) -> tuple[pd.DataFrame, pd.DataFrame]:
    until = record_starts(cohort) + (settings.hours or np.inf)
    return cumulative_means(cohort, until), all_variables(cohort, until)


def _validation_quarter(known: Cohort, seed: int) -> np.ndarray:
    """Mark a stratified quarter of the stays, since a small cohort's usual part may hold no death."""
    splitter = StratifiedGroupKFold(_PARTS, shuffle=True, random_state=seed)
    died = _died(known)
    _, judged = next(splitter.split(died, died, known.stays["patient_id"].to_numpy()))
    return np.isin(np.arange(len(known)), judged)


def _died(cohort: Cohort) -> np.ndarray:
    return cohort.stays["died"].to_numpy() == 1


def _youden(risk: np.ndarray, died: np.ndarray) -> float:
    false_positives, true_positives, cutoffs = roc_curve(died, risk)
    return float(cutoffs[1:][np.argmax((true_positives - false_positives)[1:])])
