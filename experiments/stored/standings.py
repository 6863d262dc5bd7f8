"""The leaderboard's means over seeds, the paired differences between them, and who reached the target."""

from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...common.paths import RESAMPLES_FILE
from ...common.store import reading
from ..config import Config
from ..evaluation.intervals import Estimate, with_intervals
from ..evaluation.metrics import METRICS, metric_estimates
from .folder import RunFolder

HEADLINE = (
    "reduction",
    "wrong_calls",
    "transitions_missed",
    "new_criticals_hidden",
    "changes_hidden",
    "important_hidden",
    "value_error",
    "mean_return",
)
"""The metrics of the `differences` table."""
COMPLEMENTS = {"wrong_calls": "accuracy", "transitions_missed": "transitions_checked"}
"""The errors that are one less a metric, and easier to compare."""
_NEAR_ENOUGH = 0.95
"""The share of the target that counts as the target."""


class _RowKey(NamedTuple):
    predictor: str
    policy: str
    tuned_for: str


_Estimates = dict[_RowKey, dict[str, Estimate]]


def over_seeds(run: RunFolder, board: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `standings` and `differences` tables, from the leaderboard and the scores' resamples."""
    estimates: _Estimates = {}
    rows = []
    for group, seeds in board.groupby(list(_RowKey._fields), sort=False):
        key = _RowKey(*group)  # pyright: ignore[reportGeneralTypeIssues]
        by_seed = []
        for row in seeds.to_dict("records"):
            path = run.paths.scores(row["seed"], key.predictor, key.policy) / RESAMPLES_FILE
            with reading(path), np.load(path) as resamples:
                by_seed.append(metric_estimates(row, resamples[key.tuned_for]))
        means = {name: Estimate.average([seed[name] for seed in by_seed]) for name in by_seed[0]}
        estimates[key] = means | {error: means[name].complement() for error, name in COMPLEMENTS.items()}
        values = {name: seeds[name].mean() for name in METRICS}
        rows.append(key._asdict() | values | with_intervals(estimates[key]))
    return pd.DataFrame(rows), _differences(estimates, run.config)


def with_target_reached(
    board: pd.DataFrame, frontier: pd.DataFrame, target: float, metric: str = "reduction"
) -> pd.DataFrame:
    """Add `target_reached` to a leaderboard or its standings. It is empty unless tuned for reduction.

    A policy fell short if it omitted nothing, if none of its settings comes near the target, or if the gap
    is wider than the chance of both the tuning and the test patients explains. The target is a share of
    `metric`.
    """
    pair = ["predictor", "policy"]
    by_seed = pd.Series(frontier.groupby([*pair, "seed"])[metric].max())
    mean_highest = pd.Series(by_seed.groupby(pair).mean())
    highest = mean_highest.reindex(pd.MultiIndex.from_frame(board.loc[:, pair])).to_numpy()
    reduction = board[metric]
    by_chance = np.sqrt(2) * (board[f"{metric}_high"] - reduction)
    near = np.minimum(highest, reduction + by_chance) >= _NEAR_ENOUGH * target
    reached = pd.Series(near & ((reduction > 0) | (target == 0)), dtype=object)
    return board.assign(target_reached=reached.where(board["tuned_for"] == "reduction"))


def _differences(estimates: _Estimates, config: Config) -> pd.DataFrame:
    """Compare the policies of one predictor, the threshold policies, and everything with the first pair."""
    stacked = {key: _side_by_side([each[name] for name in HEADLINE]) for key, each in estimates.items()}
    rewards = {name: spec.reward for name, spec in config.predictors.items()}
    rows = []
    for ours, rival in permutations(estimates, 2):
        is_related = ours.predictor == rival.predictor or ours.policy == rival.policy == "threshold"
        is_first = (rival.predictor, rival.policy) == config.pairs[0]
        if (is_related or is_first) and ours.tuned_for == rival.tuned_for != "risk":
            difference, ratio = stacked[ours].less(stacked[rival]), stacked[ours].over(stacked[rival])
            figures = np.array([difference.value, *difference.bounds(), ratio.value, *ratio.bounds()])
            for metric, column in zip(HEADLINE, figures.T, strict=True):
                # Returns under two rewards are in different units.
                if metric != "mean_return" or rewards[ours.predictor] == rewards[rival.predictor]:
                    rows.append((*ours, rival.predictor, rival.policy, metric, *column))
    keys = [*_RowKey._fields, "rival_predictor", "rival_policy", "metric"]
    columns = [name + end for name in ("difference", "ratio") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=[*keys, *columns])


def _side_by_side(estimates: list[Estimate]) -> Estimate:
    return Estimate(*(np.stack(field, axis=-1) for field in zip(*estimates, strict=True)))
