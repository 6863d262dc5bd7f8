"""What a stewardship run proposes: the model's decisions, and each set of rules."""

from dataclasses import dataclass
from math import isnan
from typing import Literal

import pandas as pd

from ..evaluation.by_order import ALL_ORDERS
from .run_tables import Contest, Row, RunTables

MISSES = {"important_hidden": "important results", "new_criticals_hidden": "new criticals"}
"""The misses that a proposal is judged on, by their column."""
Verdict = Literal["omits nothing", "within", "unproven", "over"]


@dataclass(frozen=True, eq=False)
class Proposal:
    """One policy of a run's first seed, at the setting that the committee is shown.

    Attributes:
        contest: The predictor and the policy.
        label: What the page calls it, such as "the model".
        orders: Its rows of the `orders` table.
        rules: Its rows of the `order_rules` table, or None for the model.
        is_searched: Whether its rules were searched for, and not written by the user.
        limits: The stated risk's limits on `MISSES`.
    """

    contest: Contest
    label: str
    orders: pd.DataFrame
    rules: pd.DataFrame | None
    is_searched: bool
    limits: dict[str, float]

    @property
    def total(self) -> Row:
        """Its figures for all orders together."""
        return self.orders.loc[self.orders["order"] == ALL_ORDERS].to_dict("records")[-1]  # pyright: ignore[reportReturnType]

    @property
    def advised_orders(self) -> list[str]:
        """The orders whose rule may be trialled.

        A searched rule is judged by the rules found without each patient. Where those mostly left its order
        alone, they say little about it.
        """
        if self.rules is None or self.verdict != "within":
            return []
        held_out = dict(zip(self.orders["order"], self.orders["omitted"], strict=True))
        as_printed = zip(self.rules["order"].astype(str), self.rules["omitted"], strict=True)
        return [order for order, omitted in as_printed if held_out.get(order, 0) >= omitted / 2]

    @property
    def verdict(self) -> Verdict:
        """Whether its misses are over a limit, shown to be within all, or within them but not shown to be."""
        total = self.total
        if not total["omitted"]:
            return "omits nothing"
        if any(total[name] > limit for name, limit in self.limits.items()):
            return "over"
        bounds = {name: total[f"{name}_high"] for name in self.limits}
        is_bounded = all(
            not isnan(bounds[name]) and bounds[name] <= limit for name, limit in self.limits.items()
        )
        return "within" if is_bounded or total["tuned_for"] == "risk" else "unproven"


def proposals(run: RunTables) -> list[Proposal]:
    """List what a run proposes, with its rules first. A run on too few patients proposes nothing."""
    if "orders" not in run.tables or run.too_few:
        return []
    limits = {name: limit for name, limit in run.config.risk.limits.items() if name in MISSES}
    reviewed = {contest: rows for contest in run.contests if len(rows := first_seed(run, "orders", contest))}
    labels = {contest: _label(run, contest) for contest in reviewed}
    found = []
    for contest, orders in reviewed.items():
        label = labels[contest]
        rules = None if label == "the model" else first_seed(run, "order_rules", contest)
        is_searched = label == "the searched rules"
        if list(labels.values()).count(label) > 1:
            label = f"{label} ({contest})"
        found.append(Proposal(contest, label, orders, rules, is_searched, limits))
    return sorted(found, key=lambda proposal: proposal.rules is None)


def first_seed(run: RunTables, table: str, contest: Contest) -> pd.DataFrame:
    """Select a contest's rows of a table in the run's first seed. Rules cannot be averaged over seeds."""
    rows = run.rows(table, [contest])
    return rows.loc[rows["seed"] == run.config.seed]


def _label(run: RunTables, contest: Contest) -> str:
    options = run.config.policies[contest.policy].model_dump()
    if "skip" not in options:
        return "the model"
    return "the searched rules" if options["skip"] is None else "your rules"
