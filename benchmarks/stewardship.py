"""Measures the figures of docs/stewardship.md.

python benchmarks/stewardship.py DATA OUT

DATA is the folder of the open data. The runs are kept in OUT, and one that is there already is not repeated.
Of a source that `pretrained` learned from, only the test patients are used.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from drawless.cohorts import load_cohort, split
from drawless.experiments import run
from drawless.experiments.evaluation.by_order import ALL_ORDERS
from drawless.experiments.report.formatting import estimate, formatted
from drawless.experiments.stored.results import read_results

LEARNED_FROM = ("physionet2012", "physionet2019-b")
SOURCES = (*LEARNED_FROM, "eicu-hourly", "mimic4-demo")
COAGULATION_AND_LIVER = ["INR", "PTT", "Albumin", "Bilirubin", "ALT", "AST", "ALP"]
RIVALS = ("rules", "retest-interval", "two-normals", "threshold", "random")
OMITTED, HIDDEN = 0.25, 0.05

Tables = dict[str, pd.DataFrame]


def tables_of(source: Path, out: Path, add_labs: list[str]) -> Tables:
    if not out.exists():
        data = split(load_cohort(source), "test") if source.name in LEARNED_FROM else source
        run({"extends": "stewardship", "data": data}, out, {"data.add_labs": add_labs, "workers": 1})
    return read_results(out).tables


def row(tables: Tables, table: str, policy: str, **keys: str) -> dict:
    frame, wanted = tables[table], pd.Series({"policy": policy, **keys})
    return frame.loc[(frame[wanted.index] == wanted).all(axis=1)].to_dict("records")[0]


def on_frontier(tables: Tables, policy: str, given: str, value: float, wanted: str) -> float:
    """Interpolate between the two settings at which `given` first passes `value`, or give NaN."""
    points = tables["frontier"].loc[tables["frontier"]["policy"] == policy].sort_values("panels_avoided")
    passed = np.flatnonzero(points[given] >= value)
    if not len(passed):
        return np.nan
    around = points.iloc[max(passed[0] - 1, 0) : passed[0] + 1]
    return float(np.interp(value, around[given], around[wanted]))


def at_a_quarter(tables: Tables) -> dict[str, str]:
    model = row(tables, "leaderboard", "one-step", tuned_for="reduction")
    hidden = {
        policy: on_frontier(tables, policy, "panels_avoided", OMITTED, "important_hidden")
        for policy in ("one-step", *RIVALS)
    }
    return {
        "Patients": f"{tables['cohort']['patients'].sum():,}",
        "Important results": f"{model['important']:,}",
        "New criticals": f"{model['new_criticals']:,}",
        "Panels omitted, as tuned": formatted(model["panels_avoided"]),
        "Important results hidden, as tuned": estimate(model, "important_hidden"),
        "New criticals hidden, as tuned": estimate(model, "new_criticals_hidden"),
        "Cost avoided, as tuned": formatted(model["cost_avoided"]),
        "Needles spared, as tuned": estimate(model, "needles_avoided"),
        **{
            f"Important hidden at 25%, `{policy}`": formatted(share, places=2)
            for policy, share in hidden.items()
        },
        "`one-step` over `retest-interval`": f"{hidden['one-step'] / hidden['retest-interval']:.2f}",
    }


def rules_against_model(tables: Tables) -> dict[str, str]:
    model, rules = (
        on_frontier(tables, policy, "important_hidden", HIDDEN, "panels_avoided")
        for policy in ("one-step", "rules")
    )
    return {
        "Panels omitted at 5% hidden, `one-step`": formatted(model),
        "Panels omitted at 5% hidden, `rules`": formatted(rules),
        "`rules` over `one-step`": formatted(rules / model, places=0),
    }


def on_the_page(tables: Tables) -> dict[str, str]:
    risk = row(tables, "risk", "one-step")
    figures = {"Panels certified": formatted(risk["certified_panels_avoided"])}
    for name in ("important_hidden", "new_criticals_hidden", "panels_avoided"):
        figures[f"Tightest `{name}`"] = formatted(risk[f"tightest_{name}"])
    for policy in ("one-step", "rules"):
        total = row(tables, "orders", policy, order=ALL_ORDERS)
        figures[f"`{policy}` on the page: tuned for"] = total["tuned_for"]
        figures[f"`{policy}` on the page: needles"] = f"{total['needles']:,.0f}"
        for order in tables["orders"].loc[tables["orders"]["policy"] == policy].to_dict("records"):
            figures[f"`{policy}` on the page: {order['order']}"] = formatted(order["panels_avoided"])
            figures[f"`{policy}` on the page: {order['order']} hidden"] = formatted(order["important_hidden"])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    runs = {name: (name, []) for name in SOURCES} | {
        "mimic4-demo-more": ("mimic4-demo", COAGULATION_AND_LIVER)
    }
    figures = {}
    for name, (source, add_labs) in runs.items():
        tables = tables_of(arguments.data / source, arguments.out / name, add_labs)
        figures[name] = at_a_quarter(tables) | rules_against_model(tables) | on_the_page(tables)
    print(pd.DataFrame(figures).to_string(na_rep=""))


if __name__ == "__main__":
    main()
