"""With a fixed predictor, all patients choose the settings, and each is judged at the others' choice."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...agents import Policy
from ...agents.thresholds import candidates
from ...cohorts import Cohort, in_split
from ...envs import Replay
from ..config import Config, Savings
from .certificate import make_certificate
from .counts import SettingCounts, play_settings, trace_decisions
from .metrics import by_patient, patient_of, pooled_metrics
from .risk import certify
from .tuning import Judged, TunedSettings, frontier_targets, settings_around

# More folds cost nothing where only a setting is chosen, and each then chooses more as all patients do.
_LEAST_FOLDS_FOR_SETTINGS = 10


class _Part(NamedTuple):
    """Some of the stays, with a policy that has learned nothing from them."""

    stays: np.ndarray
    """Their ascending positions among all stays."""
    replay: Replay
    policy: Policy


class _Chooser:
    """Chooses settings from the counts of any group of patients.

    Args:
        episodes: All stays.
        parts: Each stay is in one of them, and is played once at every setting.
        coarse: The policy's ascending candidate settings.
        config: Gives the target and the risk.
        savings: The prices of the panels.

    Attributes:
        grid: The candidates, and finer steps near the target.
        counts: (stays, grid, counts) what happened.
    """

    def __init__(
        self, episodes: Cohort, parts: list[_Part], coarse: np.ndarray, config: Config, savings: Savings
    ) -> None:
        def play(settings: np.ndarray) -> np.ndarray:
            counts = [play_settings(part.replay, part.policy, settings, savings).counts for part in parts]
            return np.concatenate(counts)[np.argsort(np.concatenate([part.stays for part in parts]))]

        self._config, self._episodes = config, episodes
        self.grid, self.counts = coarse, play(coarse)
        self._frontier: list[float] = []
        if len(coarse) > 1:
            reached = np.maximum.accumulate(pooled_metrics(self.counts)[config.target_metric])
            self._frontier = frontier_targets(reached).tolist()
            around_target = settings_around(config.target_reduction, coarse, reached).astype(np.float32)
            if len(fine := np.setdiff1d(around_target, coarse)):
                self.grid, order = np.unique(np.concatenate([coarse, fine]), return_index=True)
                self.counts = np.concatenate([self.counts, play(fine)], axis=1)[:, order]

        self._can_hold_risk = parts[0].policy.monotone and not parts[0].policy.sees_truth
        # The risk is tested on the candidates alone, so that the target has no say in it.
        self._tested = self.grid.searchsorted(coarse)
        self._by_patient = by_patient(self.counts[:, self._tested], episodes)
        self._chooses_start = self._patients(in_split(episodes, "stopping") & bool(config.risk.wrong_calls))

    def _patients(self, stays: np.ndarray) -> np.ndarray:
        """Turn a (stays,) mask into one of (patients,)."""
        return by_patient(stays.astype(np.float32), self._episodes) > 0

    def calibrating(self, stays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the `stopping` and `calibration` arguments of `certify`, from a (stays,) mask's patients."""
        chosen = self._patients(stays)
        return self._by_patient[chosen & self._chooses_start], self._by_patient[chosen & ~self._chooses_start]

    def choose(self, stays: np.ndarray, stored_risk: int | None = None) -> dict[str, int]:
        """Find the position in `grid` of each setting that some patients choose.

        Args:
            stays: (stays,) whether each stay is of those patients.
            stored_risk: Where they choose for a fold, the position of the risk's setting that all chose.
        """
        config, curve = self._config, pooled_metrics(self.counts[stays])

        def nearest(target: float) -> int:
            return int(np.abs(curve[config.target_metric] - target).argmin())

        positions = {
            "reduction": nearest(config.target_reduction),
            "return": int(curve["mean_return"].argmax()),
        }
        if self._can_hold_risk:
            held = certify(*self.calibrating(stays), config.risk)
            if stored_risk == 0 or (held is None and stored_risk is None):
                positions["risk"] = 0
            elif held is None:
                # They are only too few. Checking everything would hide what the stored setting misses.
                positions["risk"] = nearest(
                    pooled_metrics(self.counts[:, stored_risk])[config.target_metric].item()
                )
            else:
                positions["risk"] = int(self._tested[held])
        positions |= {"0": 0} | {f"{target:g}": nearest(target) for target in self._frontier}
        if len(self.grid) > 1:
            positions["1"] = len(self.grid) - 1
        return positions


def cross_validate(
    replay: Replay, fit: Callable[[Replay], Policy], config: Config, savings: Savings
) -> tuple[TunedSettings, Judged]:
    """Tune a policy on all patients, and judge each fold of them at the settings that the other folds choose.

    A policy that learns from results is fitted anew for each fold, on the others, so that every count is from
    a fit that has not seen the patient. It gets no certificate, since its final fit has seen everybody.

    Args:
        replay: All patients, none of whom the predictor was fitted on.
        fit: Makes the guarded policy, fitted on a replay's patients.
        config: Gives the target, the risk and the number of folds.
        savings: The prices of the replay's panels.

    Returns:
        The settings that all patients choose, and the held-out results under the names of those settings.
    """
    episodes, policy = replay.episodes, fit(replay)
    fold_count = config.folds if policy.learns_from_results else max(config.folds, _LEAST_FOLDS_FOR_SETTINGS)
    # Patients are dealt out in turn. The split's hash would not do, since whole bands of it may be left out.
    fold = patient_of(episodes) % fold_count
    in_fold = fold == np.arange(fold.max() + 1)[:, None]

    def replay_of(stays: np.ndarray) -> Replay:
        return Replay(episodes.select(stays), replay.predictor, replay.rules)

    parts = [_Part(np.arange(len(episodes)), replay, policy)]
    if policy.learns_from_results:
        parts = [_Part(np.flatnonzero(stays), replay_of(stays), fit(replay_of(~stays))) for stays in in_fold]
    chooser = _Chooser(episodes, parts, candidates(replay, policy), config, savings)

    everybody = np.ones(len(episodes), bool)
    chosen = chooser.choose(everybody)
    by_others = [chooser.choose(~stays, chosen.get("risk")) for stays in in_fold]
    certificate = None
    if "risk" in chosen and not policy.learns_from_results:
        _, certificate = make_certificate(*chooser.calibrating(everybody), config.risk, 0, episodes.patients)

    # A choice is the stored setting's position, and then each fold's. Names that agree in all share a row.
    choices = {name: (chosen[name], *(each[name] for each in by_others)) for name in chosen}
    distinct = sorted(set(choices.values()))
    rows = {name: distinct.index(choice) for name, choice in choices.items()}
    stored, by_stay = np.array(distinct)[:, 0], np.array(distinct).T[1 + fold]  # (rows,) and (stays, rows)
    counts = np.take_along_axis(chooser.counts, by_stay[..., None], axis=1)
    # The AUC is no sum over stays, so it cannot be joined from several settings.
    played = SettingCounts(chooser.grid[stored], counts, auc=np.full(len(stored), np.nan))

    @cache
    def trace(name: str) -> pd.DataFrame:
        return _joined_trace(episodes, parts, chooser.grid[by_stay[:, rows[name]]])

    settings = {name: float(chooser.grid[position]) for name, position in chosen.items()}
    return TunedSettings(settings, certificate), Judged(replay, policy, settings, played, rows, trace)


def _joined_trace(episodes: Cohort, parts: list[_Part], settings: np.ndarray) -> pd.DataFrame:
    """Trace each stay's decisions at its own one of (stays,) `settings`, numbered as among all episodes."""
    traces = []
    for part in parts:
        # A record's rows follow a blank one.
        rows = 1 + np.flatnonzero(np.isin(episodes.draws.stay, part.stays)).astype(np.int32)
        for setting in np.unique(settings[part.stays]):
            # The whole part is played, so that a random policy meets the numbers that it met when counted.
            trace = trace_decisions(part.replay, part.policy, setting)
            stay = part.stays.astype(np.int32)[trace["stay"].to_numpy()]
            trace = trace.assign(stay=stay, row=rows[trace["row"].to_numpy() - 1])
            traces.append(trace.loc[settings[stay] == setting])
    return pd.concat(traces).sort_values("row", kind="stable", ignore_index=True)
