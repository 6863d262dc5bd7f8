"""The cumulative-mean equation, fitted to a cohort's own patients."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from ...cohorts.labs import MEASURES
from ...common.store import read_description, reading, save_model
from .equation import LEVELS, PUBLISHED, Equation, Variable

_MEASURED_SHARE = 0.1


class Refit(NamedTuple):
    """An equation that was fitted to a cohort, with the tables that describe the fit."""

    equation: Equation
    importance: pd.Series
    """Every candidate's standardised coefficient in the model of them all, largest in size first."""
    odds_ratios: pd.DataFrame
    """For each kept variable, per unit and per standard deviation, with Wald intervals."""


def refit(means: pd.DataFrame, died: np.ndarray, variables: int = len(PUBLISHED.variables)) -> Refit:
    """Fit all candidates, keep those with the largest standardised coefficients, and fit those again."""
    usable = means.loc[:, (means.notna().mean() >= _MEASURED_SHARE) & (means.std() > 0)]
    if "Hgb" in usable:
        # Hct is three times Hgb. Together they would take two places with large opposite coefficients.
        usable = usable.drop(columns="Hct", errors="ignore")
    filled = usable.fillna(usable.median())
    centre, spread = pd.Series(filled.mean()), pd.Series(filled.std())
    standard = (filled - centre) / spread

    # The default ridge is negligible for thousands of stays, and keeps the fit finite for dozens.
    importance = pd.Series(_logistic(standard, died).coef_[0], standard.columns)
    importance = importance.sort_values(key=abs, ascending=False)
    kept = importance.index[:variables]
    model = _logistic(standard[kept], died)
    slopes, errors = model.coef_[0], _standard_errors(model, standard[kept])

    coefficients = slopes / spread.loc[kept]
    equation = Equation(
        intercept=np.ravel(model.intercept_)[0] - coefficients @ centre[kept],
        variables=tuple(_variable(usable[name], coefficients.loc[name]) for name in kept),
    )
    odds_ratios = {"variable": kept, "unit": [variable.unit for variable in equation.variables]}
    for name, step in (("odds_ratio", spread.loc[kept].to_numpy()), ("odds_ratio_per_sd", 1)):
        for end, sign in (("", 0), ("_low", -1), ("_high", 1)):
            odds_ratios[name + end] = np.exp((slopes + sign * norm.ppf(0.975) * errors) / step)
    return Refit(equation, importance, pd.DataFrame(odds_ratios).assign(p=2 * norm.sf(abs(slopes / errors))))


def learn_level_bounds(risk: np.ndarray, died: np.ndarray) -> tuple[float, ...]:
    """Find where a tree cuts the risk into at most five levels, each with at least 5% of the stays."""
    learner = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=len(LEVELS), min_weight_fraction_leaf=0.05
    )
    tree = learner.fit(risk[:, None], died).tree_
    return tuple(sorted(tree.threshold[tree.children_left >= 0].tolist()))


def unit_of(name: str) -> str:
    """Give the unit of a candidate variable, or "" for a lab that Drawless does not know."""
    units = {measure.name: measure.unit for measure in MEASURES} | {"age": "years"}
    return units.get(name, "")


def save_equation(equation: Equation, folder: Path) -> None:
    """Write an equation into `folder`."""
    save_model(folder, {"kind": "mortality-equation", "equation": equation.model_dump()})


def load_equation(folder: Path) -> Equation:
    """Read the equation that `save_equation` wrote into `folder`."""
    with reading(folder):
        return Equation.model_validate(read_description(folder)["equation"])


def _logistic(standard: pd.DataFrame, died: np.ndarray) -> LogisticRegression:
    return LogisticRegression(solver="newton-cholesky").fit(standard, died)


def _standard_errors(model: LogisticRegression, standard: pd.DataFrame) -> np.ndarray:
    design = np.column_stack([np.ones(len(standard)), standard])
    variance = model.predict_proba(standard).prod(axis=1)
    ridge = np.diag([0] + [1 / model.C] * standard.shape[1])
    return np.sqrt(np.diag(np.linalg.inv(design.T * variance @ design + ridge)))[1:]


def _variable(means: pd.Series, coefficient: float) -> Variable:
    name = str(means.name)
    labels = {variable.name: variable.label for variable in PUBLISHED.variables}
    low, typical, high = means.quantile([0.01, 0.5, 0.99])
    return Variable(
        name=name,
        label=labels.get(name, name),
        unit=unit_of(name),
        coefficient=coefficient,
        typical=typical,
        range=(low, high),
    )
