"""With a fixed predictor, all patients choose the settings, and each is judged at the others' choice."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...agents import Policy
from ...agents.thresholds import candidates
from ...cohorts import folds, in_split
from ...envs import Replay
from ..config import Config, Savings
from .certificate import make_certificate
from .counts import SettingCounts, play_settings, trace_decisions
from .metrics import by_patient, pooled_metrics
from .risk import certify
from .tuning import Judged, TunedSettings, frontier_targets, settings_around

# More folds cost nothing where only a setting is chosen, and each then chooses more as all patients do.
_LEAST_FOLDS_FOR_SETTINGS = 10


class _Fold(NamedTuple):
    """Some patients, and what the others chose for them."""

    stays: np.ndarray
    """(stays,) whether each stay of the replay is in the fold."""
    policy: Policy
    counts: np.ndarray
    """(the fold's stays, settings, counts) under that policy."""
    positions: dict[str, int]
    """Of the chosen settings in the grid, by what they are for."""


class _Chooser:
    """Chooses settings from the counts of any group of a replay's patients.

    It plays the policy on everybody. Its `grid` has the policy's candidates, and finer steps near the target.
    """

    def __init__(self, replay: Replay, policy: Policy, config: Config, savings: Savings) -> None:
        self._config, episodes = config, replay.episodes
        self._episodes, self._has_risk = episodes, policy.monotone and not policy.sees_truth
        coarse = self.grid = candidates(replay, policy)
        self.counts = play_settings(replay, policy, coarse, savings).counts
        self._targets: list[float] = []
        if len(coarse) > 1:
            reached = np.maximum.accumulate(pooled_metrics(self.counts)[config.target_metric])
            self._targets = frontier_targets(reached).tolist()
            fine = np.setdiff1d(
                settings_around(config.target_reduction, coarse, reached).astype(np.float32), coarse
            )
            if len(fine):
                self.grid, order = np.unique(np.concatenate([coarse, fine]), return_index=True)
                fine_counts = play_settings(replay, policy, fine, savings).counts
                self.counts = np.concatenate([self.counts, fine_counts], axis=1)[:, order]
        # The risk is tested on the candidates alone, so that the target has no say in it.
        self.tested = self.grid.searchsorted(coarse)
        chooses_start = in_split(episodes, "stopping") & bool(config.risk.wrong_calls)
        self._chooses_start = self._patients(chooses_start)

    def _patients(self, stays: np.ndarray) -> np.ndarray:
        """Turn a (stays,) mask into one of (patients,)."""
        return by_patient(stays.astype(np.float32), self._episodes) > 0

    def calibrating(self, counts: np.ndarray, stays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the `stopping` and `calibration` arguments of `certify`, from some of the stays' counts."""
        patients, chosen = by_patient(counts[:, self.tested], self._episodes), self._patients(stays)
        return patients[chosen & self._chooses_start], patients[chosen & ~self._chooses_start]

    def choose(self, counts: np.ndarray, stays: np.ndarray) -> dict[str, int]:
        """Find each setting's position in `grid`, from the (stays, grid, counts) of the masked `stays`."""
        config, curve = self._config, pooled_metrics(counts[stays])

        def nearest(target: float) -> int:
            return int(np.abs(curve[config.target_metric] - target).argmin())

        positions = {
            "reduction": nearest(config.target_reduction),
            "return": int(curve["mean_return"].argmax()),
        }
        if self._has_risk:
            held = certify(*self.calibrating(counts, stays), config.risk)
            positions["risk"] = 0 if held is None else int(self.tested[held])
        positions |= {"0": 0} | {f"{target:g}": nearest(target) for target in self._targets}
        return positions | {"1": len(self.grid) - 1} if len(self.grid) > 1 else positions


def cross_validate(
    replay: Replay, fit: Callable[[Replay], Policy], config: Config, savings: Savings
) -> tuple[TunedSettings, Judged]:
    """Tune a policy on all patients, and judge each fold of them at the settings that the other folds choose.

    A policy that learns from results is also fitted on the other folds. It gets no certificate, since no
    patient is left that its final fit has not seen.

    Args:
        replay: All patients, none of whom the predictor was fitted on.
        fit: Makes the guarded policy, fitted on a replay's patients.
        config: Gives the target, the risk and the number of folds.
        savings: The prices of the replay's panels.

    Returns:
        The settings that all patients choose, and the held-out results under the names of those settings.
    """
    episodes, policy = replay.episodes, fit(replay)
    chooser, everybody = _Chooser(replay, policy, config, savings), np.ones(len(episodes), bool)
    positions = chooser.choose(chooser.counts, everybody)
    learns, certificate = policy.learns_from_results, None
    if "risk" in positions and not learns:
        calibrating = chooser.calibrating(chooser.counts, everybody)
        _, certificate = make_certificate(*calibrating, config.risk, 0, episodes.patients)

    fold_of = folds(episodes, config.folds if learns else max(config.folds, _LEAST_FOLDS_FOR_SETTINGS), "all")
    held_out = []
    for number in np.unique(fold_of):
        stays, its_policy, counts = fold_of == number, policy, chooser.counts
        if learns:
            its_policy = fit(Replay(episodes.select(~stays), replay.predictor, replay.rules))
            counts = play_settings(replay, its_policy, chooser.grid, savings).counts
        held_out.append(_Fold(stays, its_policy, counts[stays], chooser.choose(counts, ~stays)))

    settings = {name: float(chooser.grid[position]) for name, position in positions.items()}
    played, rows = _joined_counts(held_out, positions, chooser.grid)
    trace = cache(lambda name: _joined_trace(held_out, name, chooser.grid, replay))
    return TunedSettings(settings, certificate), Judged(replay, policy, settings, played, rows, trace)


def _joined_counts(
    held_out: list[_Fold], positions: dict[str, int], grid: np.ndarray
) -> tuple[SettingCounts, dict[str, int]]:
    """Put each fold's counts at its own settings under the setting that all chose for the same purpose."""
    choices = {name: (positions[name], *(fold.positions[name] for fold in held_out)) for name in positions}
    distinct = sorted(set(choices.values()))
    table = np.array(distinct)  # (rows, 1 + folds)
    counts = np.zeros((len(held_out[0].stays), len(table), held_out[0].counts.shape[-1]), np.float32)
    for fold, its_positions in zip(held_out, table.T[1:], strict=True):
        counts[fold.stays] = fold.counts[:, its_positions]
    # The AUC is no sum over stays, so it cannot be joined.
    played = SettingCounts(grid[table[:, 0]], counts, auc=np.full(len(table), np.nan))
    return played, {name: distinct.index(choice) for name, choice in choices.items()}


def _joined_trace(held_out: list[_Fold], name: str, grid: np.ndarray, replay: Replay) -> pd.DataFrame:
    """Trace each fold's decisions under its own policy and setting. Folds that agree share one rollout."""
    stays_of: dict[tuple[Policy, int], np.ndarray] = {}
    for fold in held_out:
        choice = (fold.policy, fold.positions[name])
        stays_of[choice] = fold.stays | stays_of.get(choice, False)
    parts = []
    for (policy, position), stays in stays_of.items():
        # Everybody is played, so that a random policy meets the same numbers as when it was counted.
        trace = trace_decisions(replay, policy, grid[position])
        parts.append(trace.loc[stays[trace["stay"].to_numpy()]])
    return pd.concat(parts).sort_values("row", kind="stable", ignore_index=True)
