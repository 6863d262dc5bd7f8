"""When the synthetic patients' labs are drawn, which are ordered and what they show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..catalogue import CATALOGUE, Lab
from ..labs import MEASURES
from ..measures import CHEMISTRY, OTHER_BLOOD_TEST, size_exponent
from ..other_tests import OtherTest, OtherTests
from ..series import TimeSeries
from .stays import SyntheticStays, hour_grid

CAUSES = ("kidney", "water", "acid", "marrow", "inflammation")
"""Hidden causes that move several labs at once, and that diagnoses and drugs follow."""


class _LabModel(NamedTuple):
    """A lab on the log scale. Its variance is split between a level per stay, a slow drift and noise."""

    median: float
    decimals: int
    level: float
    drift: float
    noise: float
    illness: float
    causes: tuple[float, float, float, float, float]


_MODELS = {
    "Na": _LabModel(139, 0, 0.010, 0.010, 0.008, 0, (0, 0.026, 0, 0, 0)),
    "K": _LabModel(4.08, 1, 0.050, 0.070, 0.075, 0.005, (0.040, -0.010, 0.015, 0, 0)),
    "Cl": _LabModel(105, 0, 0.014, 0.014, 0.010, 0, (-0.010, 0.036, 0.030, 0, 0)),
    "HCO3": _LabModel(24, 0, 0.060, 0.055, 0.048, -0.045, (-0.035, 0, -0.135, 0, 0)),
    "BUN": _LabModel(20, 0, 0.290, 0.150, 0.040, 0.130, (0.600, 0.060, 0, 0, 0)),
    "Cr": _LabModel(0.98, 1, 0.170, 0.080, 0.045, 0.070, (0.550, 0, 0.030, 0, 0)),
    "Ca": _LabModel(8.3, 1, 0.055, 0.045, 0.029, -0.012, (0, 0, -0.022, -0.018, 0)),
    "Mg": _LabModel(2.0, 1, 0.070, 0.095, 0.095, 0, (0.045, 0.015, 0, 0, 0)),
    "PO4": _LabModel(3.3, 1, 0.140, 0.210, 0.100, 0.020, (0.200, 0, 0.040, 0, 0)),
    "Hgb": _LabModel(10.6, 1, 0.080, 0.065, 0.048, -0.005, (-0.020, 0, 0, -0.078, 0)),
    "Plt": _LabModel(188, 0, 0.410, 0.150, 0.075, -0.060, (0, 0, -0.040, -0.200, 0.130)),
    "WBC": _LabModel(10.8, 1, 0.220, 0.150, 0.110, 0.080, (0, 0, 0.030, -0.080, 0.340)),
}
LABS = CATALOGUE.select(_MODELS)
"""The labs that synthetic patients have."""
_OTHER_MODELS = {
    "Glucose": _LabModel(130, 0, 0.170, 0.140, 0.180, 0.040, (0, 0, 0, 0, 0.030)),
    "Lactate": _LabModel(1.8, 1, 0.300, 0.250, 0.150, 0.300, (0, 0, 0.140, 0, 0.050)),
    "Albumin": _LabModel(3.1, 1, 0.140, 0.050, 0.030, -0.080, (0, 0, 0, -0.050, -0.040)),
    "Bilirubin": _LabModel(0.8, 1, 0.750, 0.200, 0.080, 0.300, (0.100, 0, 0, 0.250, 0)),
    "pCO2": _LabModel(40, 0, 0.080, 0.080, 0.060, 0, (0, 0, -0.100, 0, 0)),
}
_OTHER_ORDERED = np.array([0.85, 0.25, 0.15, 0.18, 0.35])
_ADDED_ORDERED, _WITH_OTHER_TEST = 0.4, 0.5

# What may strike between two draws: its chance at a draw, and its typical effect on the log scale.
_ACUTE_EVENTS = (
    (0.022, {"Hgb": -0.29, "Plt": -0.25, "BUN": 0.1}),
    (0.012, {"Cr": 0.40, "BUN": 0.30, "K": 0.12, "PO4": 0.25}),
    (0.008, {"K": 0.40}),
    (0.003, {"K": -0.30, "Mg": -0.35}),
    (0.005, {"Plt": -1.20, "WBC": -0.90}),
    (0.005, {"HCO3": -0.60, "Ca": -0.18, "WBC": 0.40}),
    (0.002, {"PO4": -0.90}),
    (0.001, {"Na": -0.075, "Cl": -0.08}),
    (0.001, {"Na": 0.075, "Cl": 0.09}),
)
_GRID_HOURS = 4
_ROUND_ENDS = 6.0
"""The hour of day by which the morning round is over."""
_DRIFT_HOURS = 36
_CAUSE_DRIFT = np.array([0.25, 0.55, 0.55, 0.40, 0.50], np.float32)
"""Of each cause's spread, the part that drifts within a stay."""


def sample_causes(stays: SyntheticStays, rng: np.random.Generator) -> np.ndarray:
    """Sample (stays, CAUSES) of about unit spread. Kidney failure has a long tail and grows with age."""
    causes = rng.standard_normal((len(stays.end), len(CAUSES)), np.float32)
    causes[:, 0] = 1.5 * np.expm1(0.5 * causes[:, 0]) + 0.012 * (stays.age - 64) - 0.25 * stays.sex + 0.05
    return causes


def sample_draws(
    stays: SyntheticStays, causes: np.ndarray, rng: np.random.Generator
) -> tuple[TimeSeries, np.ndarray, np.ndarray]:
    """Sample the draws. With them come (draws, CAUSES) the causes at each, and (stays,) each stay's clock."""
    first_round = _GRID_HOURS * rng.integers(6, size=len(stays.end))
    stay, hours, routine = _draw_times(stays, first_round, rng)
    step = _steps(stay, hours)
    moving = _drift(step, len(CAUSES), rng) * _CAUSE_DRIFT + causes[stay] * np.sqrt(1 - _CAUSE_DRIFT**2)

    effects = [[effect.get(name, 0) for name in LABS.names] for _, effect in _ACUTE_EVENTS]
    struck = rng.random((len(stay), len(_ACUTE_EVENTS)), np.float32) < [chance for chance, _ in _ACUTE_EVENTS]
    sizes = (struck * rng.uniform(0.6, 1.4, (len(stay), 1))).astype(np.float32)
    jumps = sizes @ np.array(effects, np.float32)
    logs = _log_values(_MODELS, stays, stay, hours, moving, rng) + _fading(step, jumps)
    # Fluids dilute the blood over the first day, and women start lower.
    logs[:, LABS.names.index("Hgb")] += 0.08 * np.exp(-hours / 16) - 0.05 * stays.sex[stay]
    low, high = np.array([lab.plausible for lab in LABS]).T
    values = _reported(_MODELS, np.clip(np.exp(logs), low, high))
    values[~_orders(routine, rng)] = np.nan
    draws = TimeSeries.from_rows(LABS.names, len(stays.end), stay, hours, values)
    return draws, moving, (_ROUND_ENDS - first_round) % 24


def sample_other_labs(
    stays: SyntheticStays, draws: TimeSeries, causes: np.ndarray, rng: np.random.Generator
) -> TimeSeries:
    """Sample the other labs that are taken with the draws. `causes` is (draws, CAUSES)."""
    stay = draws.stay
    logs = _log_values(_OTHER_MODELS, stays, stay, draws.hours, causes, rng)
    values = _reported(_OTHER_MODELS, np.exp(logs))
    values[rng.random(values.shape) > _OTHER_ORDERED * np.where(draws.hours == 0, 2.5, 1)[:, None]] = np.nan
    hct = np.round(draws.values[:, LABS.names.index("Hgb")] * rng.normal(2.97, 0.07, len(stay)), 1)
    values = np.column_stack([values, hct])
    held = ~np.isnan(values).all(axis=1)
    names, hours = (*_OTHER_MODELS, "Hct"), np.ceil(draws.hours)
    return TimeSeries.from_rows(names, len(stays.end), stay[held], hours[held], values[held])


def sample_added_labs(
    stays: SyntheticStays, draws: TimeSeries, labs: Sequence[Lab], rng: np.random.Generator
) -> TimeSeries:
    """Return the draws with more labs, each of which wanders about its normal range and rises with illness.

    A built-in panel's added labs are in the draws that order it. Any other panel is in some of the draws.
    """
    stay = draws.stay
    steps, illness = _steps(stay, draws.hours), stays.illness(stay, draws.hours)
    held = ~np.isnan(draws.values)
    ordered = dict(zip(LABS.panels, (held @ LABS.in_panel).T, strict=True))
    columns = []
    for lab in labs:
        if lab.panel not in ordered:
            ordered[lab.panel] = rng.random(len(stay)) < np.where(draws.hours == 0, 0.7, _ADDED_ORDERED)
        low, high = lab.normal
        level = rng.standard_normal(len(stays.end))[stay]
        spread = 0.7 * level + 0.4 * _drift(steps, 1, rng)[:, 0] + rng.normal(0, 0.15, len(stay))
        values = low + (high - low) * (np.exp(0.6 * spread + 0.2 * illness) - 0.3)
        if lab.name == "Hct":
            values = draws.values[:, LABS.names.index("Hgb")] * rng.normal(2.97, 0.07, len(stay))
        values = np.round(values, 2 - size_exponent(high - low)).clip(*lab.plausible)
        columns.append(np.where(ordered[lab.panel], values, np.nan))
    names = (*draws.names, *(lab.name for lab in labs))
    return replace(draws, names=names, values=np.column_stack([draws.values, *columns]).astype(np.float32))


def sample_other_tests(draws: TimeSeries, rng: np.random.Generator) -> OtherTests:
    """Mark a random share of the draws as holding a blood test that is not decided."""
    test = OtherTest(MEASURES.names[OTHER_BLOOD_TEST], CHEMISTRY)
    return OtherTests.of_draws(draws, [test], rng.random((len(draws.hours), 1)) < _WITH_OTHER_TEST)


def _draw_times(
    stays: SyntheticStays, first_round: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each draw's stay and hour, and whether it is routine: on arrival or on the morning round."""
    stay, hours = hour_grid(stays, _GRID_HOURS)
    morning = hours % 24 == first_round[stay]
    in_icu = stays.in_icu(stay, hours)
    extra = np.where(in_icu, 0.50, 0.08) * np.exp(0.3 * stays.illness(stay, hours))
    drawn = (hours == 0) | (rng.random(len(stay)) < np.where(morning, np.where(in_icu, 0.98, 0.88), extra))
    stay, hours, morning = stay[drawn], hours[drawn], morning[drawn]
    minutes = np.where(hours == 0, 0, rng.integers(-170, 1, len(stay)))
    return stay, hours + minutes / 60, morning | (hours == 0)


def _orders(routine: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(draws, labs). A routine draw holds most panels; the others hold fewer, or one lab to recheck."""
    draws = len(routine)
    chances = {
        "basic": (0.98, 0.62),
        "calcium": (0.80, 0.42),
        "magnesium": (0.92, 0.60),
        "phosphate": (0.82, 0.43),
        "blood count": (0.96, 0.50),
    }
    chance = np.array(list(chances.values())).T[np.where(routine, 0, 1)]
    luck = rng.random(chance.shape)
    # The minerals are mostly added to a basic panel, and together.
    chemistry = np.array(list(chances)) != "blood count"
    luck = np.where(chemistry & (rng.random(chance.shape) < 0.85), luck[:, :1], luck)
    orders = ["calcium" if lab.name == "Ca" else lab.panel for lab in LABS]
    ordered = (luck < chance)[:, [list(chances).index(order) for order in orders]]
    recheck = np.where(rng.random(draws) < 0.6, LABS.names.index("K"), LABS.names.index("Hgb"))
    ordered[np.arange(draws), recheck] |= ~ordered.any(axis=1) | (rng.random(draws) < 0.15)
    return ordered


class _Steps(NamedTuple):
    kept: np.ndarray
    """(draws, 1) the share of a deviation that is left from the previous draw."""
    rows: list[np.ndarray]
    """The rows of all second draws, of all third draws, and so on."""


def _steps(stay: np.ndarray, hours: np.ndarray) -> _Steps:
    rank = np.arange(len(stay)) - np.searchsorted(stay, stay)
    kept = np.exp(-np.where(rank > 0, np.diff(hours, prepend=0), np.inf) / _DRIFT_HOURS)
    rows = np.split(np.argsort(rank, kind="stable"), np.cumsum(np.bincount(rank))[:-1])
    return _Steps(kept.astype(np.float32)[:, None], rows[1:])


def _fading(steps: _Steps, shocks: np.ndarray) -> np.ndarray:
    """(draws, columns) the sum of each stay's shocks so far, each faded by its age."""
    total = shocks.copy()
    for rows in steps.rows:
        total[rows] += steps.kept[rows] * total[rows - 1]
    return total


def _drift(steps: _Steps, columns: int, rng: np.random.Generator) -> np.ndarray:
    """Sample (draws, columns) of an Ornstein-Uhlenbeck process of unit spread."""
    noise = rng.standard_normal((len(steps.kept), columns), np.float32)
    return _fading(steps, np.sqrt(1 - steps.kept**2) * noise)


def _log_values(
    models: dict[str, _LabModel],
    stays: SyntheticStays,
    stay: np.ndarray,
    hours: np.ndarray,
    causes: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    median, _, level, drift, noise, illness, loads = (
        np.array(part, np.float32) for part in zip(*models.values(), strict=True)
    )
    # Student's t gives the few stays with extreme levels that real cohorts have.
    levels = np.log(median) + level * 0.85 * rng.standard_t(7, (len(stays.end), len(models))).clip(-6, 6)
    return (
        levels.astype(np.float32)[stay]
        + drift * _drift(_steps(stay, hours), len(models), rng)
        + noise * rng.standard_normal((len(stay), len(models)), np.float32)
        + illness * stays.illness(stay, hours)[:, None]
        + causes @ loads.T
    )


def _reported(models: dict[str, _LabModel], values: np.ndarray) -> np.ndarray:
    scale = 10.0 ** np.array([model.decimals for model in models.values()])
    return np.maximum(np.round(values * scale), 1) / scale
