"""Choosing a policy's settings on the validation patients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...agents import Policy
from ...agents.thresholds import CHECK_EVERYTHING, candidates
from ...envs import Replay
from ..config import Risk, Savings
from .certificate import Certificate, make_certificate
from .counts import SettingCounts, play_settings
from .metrics import by_patient, pooled_metrics

TUNED_FOR = ("reduction", "return", "risk")
_FRONTIER = np.concatenate([np.arange(1, 21) / 40, np.arange(6, 10) / 10])


class TuningData(NamedTuple):
    """The patients that settings are chosen on. No test patient is among them."""

    stopping: Replay
    calibration: Replay | None
    """The other half of validation. A tiny cohort may have no such patient."""
    cross_fitted: Replay | None
    """The training patients, replayed by fold models. They only help to certify the stated risk."""
    cohort_patients: int


class TunedSettings(NamedTuple):
    """A policy's settings, and its certificate if it is a policy that can hold a stated risk."""

    settings: dict[str, float]
    """By what for: one of `TUNED_FOR`, or a reduction on the frontier, such as "0.05"."""
    certificate: Certificate | None


class Judged(NamedTuple):
    """What a tuned policy did to the patients that it is judged on.

    Attributes:
        replay: Those patients.
        policy: The policy, as the run stores it.
        settings: The `TunedSettings.settings`.
        played: The counts of each stay, at each setting.
        rows: The position in `played` of each of those settings.
        trace: Gives the table of `trace_decisions` at one of those settings, by its name.
    """

    replay: Replay
    policy: Policy
    settings: dict[str, float]
    played: SettingCounts
    rows: dict[str, int]
    trace: Callable[[str], pd.DataFrame]


def settings_around(target: float, grid: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Divide the step of `grid` in which the ascending shares `reached` pass the target."""
    above = min(np.searchsorted(reached, target), len(grid) - 1)
    return np.unique(np.linspace(grid[max(above - 1, 1)], grid[max(above, 1)], 9))


def frontier_targets(reached: np.ndarray) -> np.ndarray:
    """List the reductions of the frontier that lie within the ascending shares that a policy `reached`."""
    return _FRONTIER[(reached[0] < _FRONTIER) & (reached[-2] >= _FRONTIER)]


def tune(
    data: TuningData,
    policy: Policy,
    target: float,
    risk: Risk,
    metric: str = "reduction",
    savings: Savings | None = None,
) -> TunedSettings:
    """Choose the settings for the target reduction, the best return, the stated risk and the frontier.

    The target and the frontier's reductions are shares of `metric`, at the prices of `savings`.
    """
    halves = [half for half in (data.stopping, data.calibration) if half]
    grid = candidates(data.stopping, policy)
    counts = [play_settings(half, policy, grid, savings).counts for half in halves]
    curve = pooled_metrics(np.concatenate(counts))
    reached = np.maximum.accumulate(curve[metric])
    settings = {"reduction": grid[0], "return": grid[curve["mean_return"].argmax()]}
    frontier = {"0": grid[0]}
    if len(grid) > 1:
        # Look again, more finely, between the two settings on either side of the target.
        fine_grid = np.concatenate([grid[:1], settings_around(target, grid, reached)])
        fine_counts = [play_settings(half, policy, fine_grid, savings).counts for half in halves]
        fine_curve = pooled_metrics(np.concatenate(fine_counts))
        settings["reduction"] = fine_grid[np.abs(fine_curve[metric] - target).argmin()]
        for reduction in frontier_targets(reached):
            frontier[f"{reduction:g}"] = np.interp(reduction, reached[1:], grid[1:])
        frontier["1"] = grid[-1]

    certificate = None
    if policy.monotone and not policy.sees_truth:
        patients = [by_patient(each, half.episodes) for each, half in zip(counts, halves, strict=True)]
        stopping, calibration, cross_fitted = patients[0], patients[1:], 0
        if data.cross_fitted:
            training = play_settings(data.cross_fitted, policy, grid).counts
            calibration.append(by_patient(training, data.cross_fitted.episodes))
            cross_fitted = data.cross_fitted.episodes.patients
        calibration = np.concatenate(calibration) if calibration else stopping[:0]
        held, certificate = make_certificate(stopping, calibration, risk, cross_fitted, data.cohort_patients)
        settings["risk"] = CHECK_EVERYTHING if held is None else grid[held]
    rounded = {name: float(np.float32(setting)) for name, setting in (settings | frontier).items()}
    return TunedSettings(rounded, certificate)
