"""Counting what happened when a policy played, stay by stay."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...agents import Policy
from ...agents.rollout import RolloutStep, SettingValues, reward, roll_out, sum_by_stay
from ...envs import Replay
from ...predictors.reward import value_errors
from ..config import Savings

RESULT_FACTS = (
    "results",
    "wrong",
    "abnormal",
    "wrongly_normal",
    "transitions",
    "adjacent",
    "wrong_transitions",
    "error",
    "criticals",
    "new_criticals",
    "changes",
    "actions",
    "important",
)
"""What is true of a result, whatever is decided. `error` is in normal-range widths; the rest are 0 or 1."""
COUNTS = (
    *RESULT_FACTS,
    *(f"omitted_{fact}" for fact in RESULT_FACTS),
    *("panels", "omitted_panels", "draws", "omitted_draws", "stays", "return"),
    *("cost", "omitted_cost", "spared_needles"),
)
"""What is summed for each stay: the facts of its ordered and its omitted results, and its draws.

`cost` is the price of the ordered panels, in units of the dearest panel's.
"""
# The AUC comes from a histogram of logits, so that no setting's results need to be kept or sorted.
_BINS, _LOGIT_LIMIT = 1 << 13, 16.0


class SettingCounts(NamedTuple):
    """What happened when a policy played every stay at each of several settings.

    Attributes:
        settings: (settings,) the settings that were played.
        counts: (stays, settings, counts), in the order of `COUNTS`.
        auc: (settings,) how well the predicted chance of an abnormal result ranks the omitted results.
    """

    settings: np.ndarray
    counts: np.ndarray
    auc: np.ndarray


def result_facts(replay: Replay, rollout_step: RolloutStep) -> np.ndarray:
    """Find what is true of each result of a draw, as (facts, branches, labs) in `RESULT_FACTS` order."""
    draw, outcomes = replay.reveal(rollout_step.pending), rollout_step.omission_outcomes
    abnormal = replay.record.abnormal.take(draw.row, axis=0)
    adjacent = replay.record.adjacent.take(draw.row, axis=0)
    transition = outcomes["missed_transition"]
    facts = {
        "results": outcomes["saved"],
        "wrong": outcomes["wrong_call"],
        "abnormal": abnormal,
        "wrongly_normal": outcomes["wrong_call"] * abnormal,
        "transitions": transition,
        "adjacent": adjacent,
        "wrong_transitions": adjacent & ((rollout_step.observation.p_transition > 0.5) != transition),
        "error": value_errors(draw),
        "criticals": outcomes["critical"],
        "new_criticals": replay.record.new_critical.take(draw.row, axis=0),
        "changes": outcomes["sharp_change"],
        "actions": outcomes["action_limit"],
        "important": replay.important(rollout_step.pending, outcomes),
    }
    return np.stack([facts[name] for name in RESULT_FACTS])


def play_settings(
    replay: Replay, policy: Policy, settings: SettingValues, savings: Savings | None = None
) -> SettingCounts:
    """Play every stay of a replay at each of a policy's settings, and count what happens.

    Args:
        replay: The stays, their predictor and the rules.
        policy: The policy to play.
        settings: The settings to play it at.
        savings: The prices of exactly the replay's panels. Without them, the default prices count.
    """
    by_panel = (savings or Savings().for_labs(replay.catalogue)).prices
    prices = np.array([by_panel[panel] for panel in replay.catalogue.panels], np.float32)
    # An interval is widened where counts are small, which must not depend on the currency.
    prices /= prices.max() or 1
    needle_needed = replay.episodes.needle_needed()
    in_panel = replay.catalogue.in_panel.astype(np.float32)
    histogram = np.zeros((len(settings) + 1, 2, _BINS), np.int32)

    def count(rollout_step: RolloutStep) -> np.ndarray:
        by_branch = result_facts(replay, rollout_step)
        _add_to_histogram(histogram, rollout_step, by_branch[RESULT_FACTS.index("abnormal")])
        masks = np.stack([rollout_step.ordered, rollout_step.omitted], dtype=np.float32)
        of_ordered, of_omitted = np.einsum("kfl,mfl->mkf", by_branch.take(rollout_step.parent, axis=1), masks)
        ordered_by_panel, omitted_by_panel = masks @ in_panel
        is_ordered = ordered_by_panel > 0
        is_omitted = is_ordered & (ordered_by_panel == omitted_by_panel)
        panels, omitted_panels = is_ordered.sum(axis=1), is_omitted.sum(axis=1)
        draws = np.ones(len(panels))
        omitted_draws, stays = panels == omitted_panels, np.full(len(panels), rollout_step.step == 0)
        rest = [panels, omitted_panels, draws, omitted_draws, stays, reward(replay, rollout_step)]
        # The record's rows follow a blank one.
        draw = rollout_step.pending.state.row.take(rollout_step.parent) - 1
        rest += [is_ordered @ prices, is_omitted @ prices, omitted_draws & ~needle_needed.take(draw)]
        return np.stack([*of_ordered, *of_omitted, *rest], axis=1, dtype=np.float32)

    counts = sum_by_stay(replay, policy, settings, count)
    normal, abnormal = np.moveaxis(histogram.cumsum(axis=0)[:-1].astype(float), 1, 0)
    with np.errstate(invalid="ignore"):
        auc = (abnormal * (normal.cumsum(axis=1) - normal / 2)).sum(1) / (normal.sum(1) * abnormal.sum(1))
    return SettingCounts(np.asarray(settings, np.float32), counts, auc)


def _add_to_histogram(histogram: np.ndarray, rollout_step: RolloutStep, abnormal: np.ndarray) -> None:
    """Add each fork's results at its first setting and take them off after its last, for a running sum."""
    chance = rollout_step.pending.prediction.p_abnormal.astype(np.float32).clip(1e-7, 1 - 1e-7)
    logit = np.log(chance / (1 - chance))
    logit_bin = ((logit / _LOGIT_LIMIT + 1) * (_BINS / 2)).clip(0, _BINS - 1).astype(np.intp)
    forks, labs = np.nonzero(rollout_step.omitted)
    cell = (logit_bin + _BINS * abnormal.astype(np.intp))[rollout_step.parent[forks], labs]
    spans = np.bincount(rollout_step.fork.ravel())
    first = (spans.cumsum() - spans) % rollout_step.fork.shape[1]
    np.add.at(histogram.ravel(), first[forks] * (2 * _BINS) + cell, np.int32(1))
    np.add.at(histogram.ravel(), (first + spans)[forks] * (2 * _BINS) + cell, np.int32(-1))


def trace_decisions(replay: Replay, policy: Policy, setting: float) -> pd.DataFrame:
    """Play at one setting, and give one row for each ordered result after a stay's first draw.

    Returns:
        A table with the record's `row`, the `stay`, the `lab`'s position, `omitted`, `since`, `seen`, the
        true `value`, the prediction's fields and the `RESULT_FACTS`.
    """
    columns: dict[str, list[np.ndarray]] = {}
    for rollout_step in roll_out(replay, policy, [setting], interval=True):
        known, row = rollout_step.pending.known, rollout_step.pending.state.row
        predicted = rollout_step.pending.prediction._asdict()
        fields = {
            "row": row.astype(np.int32)[:, None],
            "stay": rollout_step.stays.astype(np.int32)[:, None],
            "lab": np.arange(replay.layout.labs, dtype=np.int8),
            "omitted": rollout_step.omitted,
            "since": known.since,
            "seen": known.seen,
            "value": replay.record.values[row],
            "predicted_value": predicted.pop("value"),
            **{name: field for name, field in predicted.items() if field is not None},
        }
        for name, fact in zip(RESULT_FACTS, result_facts(replay, rollout_step), strict=True):
            fields[name] = fact if name == "error" else fact > 0
        for name, field in fields.items():
            columns.setdefault(name, []).append(np.broadcast_to(field, known.ordered.shape)[known.ordered])
    order = np.argsort(np.concatenate(columns["row"]), kind="stable")
    # Each column's parts are dropped as it is joined, to keep the peak of memory low.
    joined = {name: np.concatenate(columns.pop(name))[order] for name in list(columns)}
    return pd.DataFrame(joined, copy=False)


def by_draw(replay: Replay, trace: pd.DataFrame, column: str) -> np.ndarray:
    """Spread a true or false column of a trace into (draws, labs), with false for what was not decided."""
    by_row = np.zeros(replay.record.ordered.shape, bool)
    by_row[trace["row"].to_numpy(), trace["lab"].to_numpy()] = trace[column].to_numpy()
    # The record's rows follow a blank one.
    return by_row[1:]
