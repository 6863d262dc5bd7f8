from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from drawless.experiments.config import Provenance, load_config
from drawless.experiments.report.comparison import sections
from drawless.experiments.report.results import Results, load_results
from drawless.experiments.report.run_tables import ERRORS, RunTables

GRID = np.arange(1, 13) / 20
CERTIFIED = {"certified": True, "certified_reduction": 0.2, "calibration_patients": 900, "method": "betting"}
CERTIFIED |= {"cross_fitted_patients": 0, "withdrawn": False, "test_wrong_calls": 0.02}
CERTIFIED |= {"test_new_criticals_hidden": 0.04}
REFUSED = {"certified": False, "certified_reduction": np.nan, "calibration_patients": 900}
REFUSED |= {"method": "betting", "cross_fitted_patients": 0, "withdrawn": False}


def point(reduction, slopes, margin):
    """A frontier's row, in which each error is its slope times the reduction, give or take `margin`."""
    errors = {name: slopes.get(name, 0.1) * reduction for name in ERRORS}
    values = errors | {"accuracy": 1 - errors["wrong_calls"], "mean_return": slopes.get("return", 1)}
    values |= {"transitions_checked": 1 - errors["transitions_missed"], "reduction": reduction}
    ends = {"": 0, "_low": -margin, "_high": margin}
    return {name + end: value + step for name, value in values.items() for end, step in ends.items()}


@pytest.fixture(scope="session")
def made_run():
    """Makes a run's tables by hand, with one seed and straight curves.

    `contests` gives by (predictor, policy) each error's slope, and may give the reduction that it was `tuned`
    to, the `most` that it can omit, and its `risk`: False, True, or changes to a certified row. Pairing
    makes a difference's margin the same as that of one side.
    """

    def made_run(contests, config=None, patients=500, margin=0.002, **provenance):
        predictors = {}
        for predictor, policy in contests:
            predictors.setdefault(predictor, {"policies": []})["policies"].append(policy)
        config = load_config(config or {"predictors": predictors}, {"data.path": "/data/north.csv"})
        facts = {"format": 2, "versions": {}, "source": "table", "fingerprint": "", "results": 1}
        facts |= {"labs": (), "trained_on": "table"}
        config = config.model_copy(update={"provenance": Provenance(**facts | provenance)})
        frontier, standings, risks, differences = [], [], [], []
        for predictor, policy in config.pairs:
            given, key = contests.get((predictor, policy), {}), {"predictor": predictor, "policy": policy}
            key |= {"seed": 0, "setting": 0.5, "new_criticals": 100, "target_reached": True}
            key |= {
                "guarded": policy in config.predictors[predictor].guarded,
                "ceiling": policy == "hindsight",
            }
            frontier += [key | point(each, given, margin) for each in GRID if each <= given.get("most", 1)]
            tuned = {"reduction": given.get("tuned", 0.2), "return": 0.4, "risk": 0.15}
            standings += [key | point(at, given, margin) | {"tuned_for": name} for name, at in tuned.items()]
            if (risk := given.get("risk")) is not None:
                risks.append(key | (CERTIFIED | ({} if risk is True else risk) if risk else REFUSED))
        for ours, theirs in permutations(standings, 2):
            for metric in (*ERRORS, "mean_return") if ours["tuned_for"] == theirs["tuned_for"] else ():
                row = {name: ours[name] for name in ("predictor", "policy", "tuned_for")} | {"metric": metric}
                row |= {"rival_predictor": theirs["predictor"], "rival_policy": theirs["policy"]}
                for end, step in (("", 0), ("_low", -margin), ("_high", margin)):
                    row[f"difference{end}"] = ours[metric] - theirs[metric] + step
                    row[f"ratio{end}"] = (ours[metric] + step) / theirs[metric]
                differences.append(row)
        tables = {"frontier": frontier, "standings": standings, "leaderboard": standings, "risk": risks}
        tables |= {"differences": differences, "cohort": [{"split": "test", "patients": patients}]}
        tables = {name: pd.DataFrame(rows) for name, rows in tables.items()}
        tables["cohort"]["has_vitals"] = True
        tables["withheld"] = pd.DataFrame(columns=["table", "part"])
        labs = {"by": "lab", "group": ["Hgb", "Mg", "Plt", "Na", "K", "Cl"], "results": 1000}
        labs |= point(np.array([0.6, 0.5, 0.4, 0.3, 0.2, 0.1]), {}, 0.02)
        tables["subgroups"] = pd.DataFrame(labs).assign(predictor="lstm", policy="threshold", seed=0)
        tables["subgroups"]["omitted_results"] = 1000 * tables["subgroups"]["reduction"]
        return RunTables(Results(config, tables))

    return made_run


@pytest.fixture
def results(small_run):
    """The shared run's tables, for a test to change."""
    return load_results(small_run)


@pytest.fixture(scope="session")
def put():
    """Sets `values` in the rows of a table that a query picks."""

    def put(results, table, where, **values):
        frame = results.tables[table]
        rows = frame.eval(where)
        assert rows.any()
        for column, value in values.items():
            frame.loc[rows, column] = value

    return put


@pytest.fixture(scope="session")
def blocks():
    """A report's sections by title, and its tables and charts by kind and name."""

    def blocks(results: Results):
        made = sections(RunTables(results))
        named = (block for section in made for block in section.blocks if hasattr(block, "name"))
        return {s.title: s for s in made} | {(type(b).__name__, b.name): b for b in named}

    return blocks
