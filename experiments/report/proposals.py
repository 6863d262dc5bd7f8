"""What a stewardship run proposes: the model's decisions, and each set of rules."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from ..config import Risk
from ..evaluation.by_order import ALL_ORDERS
from ..stored.results import StoredResults
from ..stored.statement import RiskStatement, risk_statement
from .run_tables import Contest, Row, RunTables, with_error_bounds

MISSES = {"important_hidden": "important results", "new_criticals_hidden": "new criticals"}
"""The misses that the committee's page shows, by their column."""
Verdict = Literal["omits nothing", "within", "unproven", "over"]
_MODEL, _SEARCHED, _WRITTEN = "the model", "the searched rules", "your rules"
# The upper end of a 95% interval holds with this confidence.
_CONFIDENCE_OF_BOUNDS = 0.975


@dataclass(frozen=True, eq=False)
class Proposal:
    """One policy of a run's first seed, at the setting that the committee is shown.

    Attributes:
        contest: The predictor and the policy.
        label: What the page calls it, such as "the model".
        orders: Its rows of the `orders` table.
        rules: Its rows of the `order_rules` table, or None for the model.
        is_searched: Whether its rules were searched for, and not written by the user.
        is_in_sample: Whether it is judged on the very patients that it was found on.
        risk: The stated risk.
        rates: Its row of the leaderboard, which has every rate that the risk may limit.
        statement: What was certified of it, or None if it can have no certificate.
    """

    contest: Contest
    label: str
    orders: pd.DataFrame
    rules: pd.DataFrame | None
    is_searched: bool
    is_in_sample: bool
    risk: Risk
    rates: Row
    statement: RiskStatement | None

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
    def is_advised(self) -> bool:
        """Whether the model, or any of the rules, may be trialled."""
        return self.verdict == "within" and (self.rules is None or bool(self.advised_orders))

    @property
    def verdict(self) -> Verdict:
        """Whether its misses are over a limit, shown to be within all, or within them but not shown to be."""
        statement, limits = self.statement, self.risk.limits.items()
        if not self.total["omitted"]:
            return "omits nothing"
        if (statement and statement.check.withdrawn) or any(
            self.rates[name] > limit for name, limit in limits
        ):
            return "over"
        if self.is_in_sample or (statement and statement.withheld):
            return "unproven"
        # A certificate from another run's patients says nothing of these.
        is_certified = statement and statement.stands and not statement.evaluation
        is_bounded = self.risk.confidence <= _CONFIDENCE_OF_BOUNDS and all(
            self.rates[f"{name}_high"] <= limit for name, limit in limits
        )
        return "within" if is_certified or is_bounded else "unproven"

    def marked_words(self) -> list[str]:
        """Give each rule in words, with a warning before any that is not advised."""
        rules = [] if self.rules is None else self.rules.to_dict("records")
        return [
            rule["words"]
            if str(rule["order"]) in self.advised_orders
            else f"Not shown to be safe: {rule['words']}"
            for rule in rules
        ]


def proposals(run: RunTables) -> list[Proposal]:
    """List what a run proposes, with its rules first. A run on too few patients proposes nothing."""
    if "orders" not in run.tables or run.too_few:
        return []
    labels = {each: _label(run, each) for each in run.contests if len(first_seed(run, "orders", each))}
    found = []
    for contest, label in labels.items():
        orders, board = (first_seed(run, table, contest) for table in ("orders", "leaderboard"))
        shown = board.loc[board["tuned_for"] == orders["tuned_for"].iloc[0]]
        searched_on = getattr(run.config.policies[contest.policy], "searched_on", None)
        is_shared = list(labels.values()).count(label) > 1
        proposal = Proposal(
            contest=contest,
            label=f"{label} ({contest})" if is_shared else label,
            orders=orders,
            rules=None if label == _MODEL else first_seed(run, "order_rules", contest),
            is_searched=label == _SEARCHED,
            is_in_sample=searched_on == run.provenance.fingerprint
            or run.provenance.fitted_patients_judged > 0,
            risk=run.config.risk,
            rates={str(name): cell for name, cell in with_error_bounds(shown).iloc[0].items()},
            statement=_statement(run, contest),
        )
        found.append(proposal)
    return sorted(found, key=lambda proposal: proposal.rules is None)


def _statement(run: RunTables, contest: Contest) -> RiskStatement | None:
    if run.tables["risk"].empty or first_seed(run, "risk", contest).empty:
        return None
    return risk_statement(StoredResults(run.config, run.tables), *contest, run.config.seed)


def first_seed(run: RunTables, table: str, contest: Contest) -> pd.DataFrame:
    """Select a contest's rows of a table in the run's first seed. Rules cannot be averaged over seeds."""
    rows = run.rows(table, [contest])
    return rows.loc[rows["seed"] == run.config.seed]


def _label(run: RunTables, contest: Contest) -> str:
    options = run.config.policies[contest.policy].model_dump()
    if "skip" not in options:
        return _MODEL
    return _SEARCHED if options["skip"] is None else _WRITTEN
