import numpy as np
import pandas as pd
import pytest

from drawless.experiments.report.proposals import Proposal
from drawless.experiments.report.run_tables import Contest


def proposal(**total):
    usual = {
        "omitted": 100,
        "important_hidden": 0.02,
        "important_hidden_high": 0.04,
        "tuned_for": "reduction",
    }
    orders = [{"order": "magnesium", "omitted": 90}, {"order": "basic", "omitted": 10}]
    orders.append({"order": "all orders"} | usual | total)
    rules = pd.DataFrame({"order": ["magnesium", "basic"], "omitted": [95, 21]})
    contest = Contest("forecaster", "rules")
    return Proposal(contest, "the rules", pd.DataFrame(orders), rules, True, {"important_hidden": 0.05})


@pytest.mark.parametrize(
    ("total", "verdict"),
    [
        ({}, "within"),
        ({"omitted": 0}, "omits nothing"),
        ({"important_hidden_high": 0.06}, "unproven"),
        ({"important_hidden_high": 0.06, "tuned_for": "risk"}, "within"),
        ({"important_hidden": 0.051, "important_hidden_high": 0.06, "tuned_for": "risk"}, "over"),
        ({"important_hidden": np.nan, "important_hidden_high": np.nan}, "unproven"),
    ],
)
def test_only_a_rule_within_the_risk_that_other_patients_bear_out_is_advised(total, verdict):
    assert proposal(**total).verdict == verdict
    assert proposal(**total).advised_orders == (["magnesium"] if verdict == "within" else [])
