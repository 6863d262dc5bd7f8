from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from drawless.experiments.config import Risk
from drawless.experiments.report.proposals import Proposal
from drawless.experiments.report.run_tables import Contest

RISK = Risk(wrong_calls=0.03, new_criticals_hidden=None, important_hidden=0.05)
RATES = {
    "important_hidden": 0.02,
    "important_hidden_high": 0.04,
    "wrong_calls": 0.01,
    "wrong_calls_high": 0.02,
}
WIDE = RATES | {"important_hidden_high": 0.06}
ORDERS = pd.DataFrame({"order": ["magnesium", "basic", "all orders"], "omitted": [90, 10, 100]})
RULES = pd.DataFrame(
    {"order": ["magnesium", "basic"], "omitted": [95, 21], "words": ["Skip Mg.", "Skip BMP."]}
)
BOUNDED = Proposal(Contest("forecaster", "rules"), "the rules", ORDERS, RULES, True, False, RISK, RATES, None)


def statement(withheld="", withdrawn=False, evaluation=False):
    check = SimpleNamespace(withdrawn=withdrawn)
    return SimpleNamespace(stands=not withheld, withheld=withheld, check=check, evaluation=evaluation)


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "within"),
        ({"orders": ORDERS.assign(omitted=0)}, "omits nothing"),
        ({"rates": WIDE}, "unproven"),
        ({"rates": RATES | {"wrong_calls_high": 0.04}}, "unproven"),
        ({"rates": RATES | {"wrong_calls": 0.04}}, "over"),
        ({"rates": dict.fromkeys(RATES, np.nan)}, "unproven"),
        ({"risk": RISK.model_copy(update={"confidence": 0.99})}, "unproven"),
        ({"is_in_sample": True}, "unproven"),
        ({"rates": WIDE, "statement": statement()}, "within"),
        ({"rates": WIDE, "statement": statement(evaluation=True)}, "unproven"),
        ({"statement": statement("no setting held the risk")}, "unproven"),
        ({"statement": statement("withdrawn", withdrawn=True)}, "over"),
    ],
)
def test_a_trial_is_advised_only_where_every_stated_limit_is_shown_to_hold(changes, verdict):
    proposal = replace(BOUNDED, **changes)
    assert proposal.verdict == verdict
    assert proposal.is_advised == (verdict == "within")


def test_a_rule_that_other_patients_do_not_bear_out_is_marked():
    assert BOUNDED.marked_words() == ["Skip Mg.", "Not shown to be safe: Skip BMP."]
