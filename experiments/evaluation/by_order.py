"""What a policy saves and misses on each order, and the rules that it follows, for a hospital's committee."""

import numpy as np
import pandas as pd

from ...agents import Guarded, Policy
from ...agents.baselines.one_step import OneStep
from ...agents.order_rules.policies import OrderRules
from ...cohorts import Catalogue, Cohort
from ...cohorts.labs import KNOWN_LABS, MEASURES
from ...cohorts.measures import BLOOD_GAS, CITRATE, OTHER_BLOOD_TEST
from ...cohorts.other_tests import OtherTest
from ...cohorts.panels import panel_key
from ...cohorts.savings import Savings
from ...envs import Replay
from .counts import by_draw, trace_decisions
from .intervals import Estimate, resample_sums, share, with_intervals
from .metrics import by_patient
from .savings import saved_by_panel
from .suppression import is_small, withheld_groups

ALL_ORDERS = "all orders"
"""The `order` of the row that sums the others."""
ALL_DRAWS, ANY_TEST = "all draws", "any test"
"""The `test` of the row that counts all repeat draws, and of the row for those with any undecided test."""
_SHARES = {
    "panels_avoided": ("omitted", "ordered"),
    "important_hidden": ("omitted_important", "important"),
    "new_criticals_hidden": ("omitted_new_criticals", "new_criticals"),
}
_ORDER_OF_TUBE = {CITRATE: "coagulation", BLOOD_GAS: "blood gas"}


def is_reviewed(policy: Policy) -> bool:
    """Tell whether a policy is one that a committee decides on, and not one of its rivals."""
    inner = _unguarded(policy)
    return isinstance(inner, OrderRules) or (isinstance(inner, OneStep) and inner.weighs_harm)


def order_tables(
    replay: Replay, policy: Policy, setting: float, trace: pd.DataFrame, savings: Savings
) -> dict[str, pd.DataFrame]:
    """Make the tables of the committee's page. None of them describes a small group of patients.

    Args:
        replay: The patients that the policy is judged on.
        policy: The policy, as the run stores it.
        setting: Its setting that the page shows.
        trace: Their decisions, each under a policy and setting that was chosen without the patient.
        savings: The prices and tubes of exactly the replay's panels.

    Returns:
        `orders`, `kept_needles` and, for a policy of rules, `order_rules`.
    """
    is_repeat = by_draw(replay, trace, "results").sum(axis=1) > 0
    tables = {
        "orders": _orders(replay, trace, savings),
        "kept_needles": _kept_needles(replay.episodes, is_repeat),
    }
    if isinstance(_unguarded(policy), OrderRules):
        tables["order_rules"] = _rules(replay, policy, setting, savings)
    return tables


def _unguarded(policy: Policy) -> Policy:
    return policy.inner if isinstance(policy, Guarded) else policy


def _summed_by_patient(by_draws: np.ndarray, episodes: Cohort) -> np.ndarray:
    """Sum (draws, ...) to (patients, ...)."""
    return by_patient(np.add.reduceat(by_draws, episodes.draws.offsets[:-1], dtype=float), episodes)


def _orders(replay: Replay, trace: pd.DataFrame, savings: Savings) -> pd.DataFrame:
    """Tabulate each panel's orders after a stay's first draw, what was saved, and what was hidden."""
    episodes, in_panel = replay.episodes, replay.catalogue.in_panel.astype(np.float32)
    omitted = by_draw(replay, trace, "omitted")
    saved = saved_by_panel(episodes, omitted, savings)
    counted = {"ordered": by_draw(replay, trace, "results") @ in_panel > 0, "omitted": saved.pop("panels")}
    for name in ("important", "new_criticals"):
        happened = by_draw(replay, trace, name)
        counted |= {name: happened @ in_panel, f"omitted_{name}": (happened & omitted) @ in_panel}
    by_name = counted | saved
    patients = np.stack([_summed_by_patient(each, episodes) for each in by_name.values()], axis=-1)
    members = patients[..., 0] > 0
    is_shown = np.append(members.any(axis=0) & ~withheld_groups(members), not is_small(episodes.patients))
    patients = np.concatenate([patients, patients.sum(axis=1, keepdims=True)], axis=1)

    sums = dict(zip(by_name, patients.sum(axis=0).T, strict=True))
    resamples = dict(zip(by_name, np.moveaxis(resample_sums(patients), -1, 0), strict=True))
    # An order that is never omitted hides nothing for certain.
    never_omitted = sums["omitted"] == 0
    estimates = {
        name: Estimate.of_share(
            share(sums[part], sums[whole]), resamples[part], resamples[whole], never_omitted
        )
        for name, (part, whole) in _SHARES.items()
    }
    columns = sums | {name: sums[name].round().astype(int) for name in counted} | with_intervals(estimates)
    return pd.DataFrame({"order": [*replay.catalogue.panels, ALL_ORDERS], **columns}).loc[is_shown]


def _kept_needles(episodes: Cohort, is_repeat: np.ndarray) -> pd.DataFrame:
    """Count, among the (draws,) after a stay's first, those that each undecided order is part of."""
    undecided = episodes.undecided
    order_of = np.array([_order_of(test, episodes.catalogue) for test in undecided.tests], object)
    orders = list(dict.fromkeys(order_of))
    in_order = order_of[:, None] == np.array(orders, object)
    left = (undecided.ordered_apart(episodes.draws) & is_repeat[:, None]) @ in_order
    draws = np.column_stack([is_repeat, left.any(axis=1), left])
    patients = np.count_nonzero(_summed_by_patient(draws, episodes), axis=0)
    frame = pd.DataFrame({"test": [ALL_DRAWS, ANY_TEST, *orders], "draws": draws.sum(axis=0)})
    return frame.loc[(patients > 0) & ~is_small(patients)].sort_values(
        "draws", ascending=False, kind="stable"
    )


def _order_of(test: OtherTest, catalogue: Catalogue) -> str:
    """Name the order that an undecided test is usually part of, unless that is one of the decided panels."""
    panel = KNOWN_LABS[test.name].panel if test.name in KNOWN_LABS.names else None
    if test.name == MEASURES[OTHER_BLOOD_TEST].name:
        return "an unrecognised test"
    order = _ORDER_OF_TUBE.get(test.tube) or panel
    is_decided = order and panel_key(order) in map(panel_key, catalogue.panels)
    return order if order and not is_decided else test.name


def _rules(replay: Replay, policy: Policy, setting: float, savings: Savings) -> pd.DataFrame:
    """Tabulate each panel's `rule` as JSON and in `words`, with what it does to all of these patients."""
    inner = _unguarded(policy)
    assert isinstance(inner, OrderRules), "the caller has checked it"
    rows = [
        (panel, policy.describe(panel, setting), rule.model_dump_json(exclude_defaults=True))
        for panel, rule in inner.rules_at(setting).items()
    ]
    orders = _orders(replay, trace_decisions(replay, policy, setting), savings)
    counts = orders.loc[:, ["order", "omitted", "omitted_important"]]
    return pd.DataFrame(rows, columns=["order", "words", "rule"]).merge(counts, how="left", on="order")
