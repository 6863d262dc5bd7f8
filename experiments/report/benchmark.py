"""A benchmark's report, and its summary for the terminal."""

from collections.abc import Mapping
from itertools import cycle
from math import isnan
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.ticker import EngFormatter

from ...cohorts.cohort import SYNTHETIC
from ...common.wording import listed
from ..config.benchmark import FLOOR
from ..stored.results import StoredResults
from .methods import MEASURES
from .page import Block, Caution, Chart, Section, Table, Terms, write_report
from .style import INDIGO, OLIVE, PALETTE, TEAL, WINE, legend_below, subplots

Row = Mapping[Any, Any]
_FEW_PATIENTS = 100
_COLOURS = (*PALETTE[:6], INDIGO, OLIVE, WINE, TEAL)
_TERMS = ("important result", "new critical", "sharp change", "action limit", "tests omitted")
_UNLISTED = {"steps", "checkpoints", "algorithm"}
_RETURNS = {
    "harm": "minus the harm hidden",
    "saving": "the number of tests omitted",
    "both": "the number of tests omitted, less the harm hidden",
}
_METHOD = (
    "Agents train for a fixed number of steps on the training patients, against predictors that were not "
    "fitted on them. Heuristics are tuned on the validation patients, and so is every policy's setting under "
    "a cost limit. Each test patient's stay is then played once, and chooses nothing.",
    "The agents learn by proximal policy optimisation (PPO), advantage actor-critic (A2C) or a deep "
    "Q-network (DQN). A stock agent is Stable-Baselines3's own. The full observation has the predictor's "
    "outputs, and the raw one only the results seen, their ages, the orders and the patient's sex and age.",
    f"A score is a return scaled so that {FLOOR} has 0 and the task's reference has 1. It is the "
    "interquartile mean of the runs, which with under four runs is their mean. The 95% intervals resample "
    "the patients, in the same way for every policy, and the seeds. A few seeds understate how much agents "
    "vary.",
)


def write_benchmark_report(results: StoredResults, folder: Path) -> None:
    """Write `report.html`, with its tables and figures, into `folder`."""
    provenance, tables = results.config.provenance, results.tables
    assert provenance, "a saved config has one"
    tasks = tables["tasks"].to_dict("records")
    answer: list[Block] = [*map(Caution, _cautions(results))]
    answer += [*(_answer(results, task) for task in tasks), _judged_on(results)]
    if len(tables["overall"]):
        caption = "The policies that play several tasks: the interquartile mean of all their runs' scores."
        answer.append(Table("overall", tables["overall"], caption, decimals={"score": 2}))
    sections = [Section("Results", answer), *(_task_section(results, task) for task in tasks)]
    terms = Terms({name: MEASURES[name] for name in _TERMS})
    sections.append(Section("Method", [*_METHOD, _policies_table(results), terms]))
    title = f"Drawless: {', '.join(task['task'] for task in tasks)} on {listed(results.config.data.names)}"
    write_report(folder, title, sections, provenance.source == SYNTHETIC)


def benchmark_summary(results: StoredResults) -> list[str]:
    """Write the standings and each task's answer, as lines for the terminal."""
    standings = results.tables["standings"]
    shown = standings.loc[:, ["task", "policy", "observation"]]
    for name in ("score", "mean_return", "mean_cost"):
        shown[name.replace("_", " ")] = [_estimate(row, name, "z.2f") for row in standings.to_dict("records")]
    answers = [_answer(results, task) for task in results.tables["tasks"].to_dict("records")]
    return [_judged_on(results), *_cautions(results), "", shown.to_string(index=False), "", *answers, ""]


def _estimate(row: Row, name: str, form: str) -> str:
    if isnan(row[name]):
        return "none"
    low, high = float(row[f"{name}_low"]), float(row[f"{name}_high"])
    if not low < high:
        return f"{row[name]:{form}}"
    return f"{row[name]:{form}} ({low:{form}} to {high:{form}})"


def _judged_on(results: StoredResults) -> str:
    patients = results.tables["tasks"]["test_patients"].iloc[0]
    seeds = "one seed" if results.config.seeds == 1 else f"{results.config.seeds} seeds"
    return f"From {patients:,} test patients and {seeds}, with 95% intervals."


def _cautions(results: StoredResults) -> list[str]:
    if results.tables["tasks"]["test_patients"].to_numpy().min() >= _FEW_PATIENTS:
        return []
    return ["There are few test patients: draw no conclusion from the order of the policies."]


def _rows(frame: pd.DataFrame, **values: str) -> pd.DataFrame:
    """Select the rows that have these values, without their columns."""
    return frame.loc[(frame[list(values)] == pd.Series(values)).all(axis=1)].drop(columns=list(values))


def _answer(results: StoredResults, task: Row) -> str:
    """Say how the task's first policy did against its reference, its other rivals and any cost limit."""
    name, tables = task["task"], results.tables
    settings = results.config.benchmark.tasks[name]
    first = settings.policies[0]
    rival = FLOOR if first == settings.reference else settings.reference
    own = {"task": name, "policy": first, "observation": "full"}
    pairs = _rows(tables["differences"], **own, rival_observation="full").set_index("rival_policy")
    pair, standing = pairs.loc[rival].to_dict(), _rows(tables["standings"], **own).iloc[0].to_dict()
    verdict = "better than" if pair["difference_low"] > 0 else "not clearly different from"
    if pair["difference_high"] < 0:
        verdict = "worse than"
    mean_return, gain = standing["mean_return"], _estimate(pair, "gain", "z.1%")
    figures = f"earns {mean_return:z.2f} a stay, which is {_estimate(pair, 'difference', 'z.2f')} more"
    if task["pays"] == "harm":
        figures = f"hides a harm of {-mean_return:z.2f} a stay, which is {gain} less"
    elif task["pays"] == "saving":
        figures = f"saves {mean_return:z.2f} tests a stay, which is {gain} more"
    text = f"On {name}, {first} is {verdict} {rival}. It {figures}."
    others = pairs.drop(rival)
    if beaten := list(others.query("difference_low > 0").index):
        text += f" It clearly beats {listed(beaten)}."
    if ahead := list(others.query("difference_high < 0").index):
        text += f" It is clearly behind {listed(ahead)}."
    if pd.notna(task["cost_limit"]):
        text += " " + _against_the_limit(standing, _rows(tables["leaderboard"], **own), task["cost_limit"])
    return text


def _against_the_limit(standing: Row, by_seed: pd.DataFrame, limit: float) -> str:
    verdict = "within"
    if standing["mean_cost_low"] > limit:
        verdict = "clearly over"
    elif standing["mean_cost"] > limit:
        verdict = "within chance of"
    text = (
        f"At a setting tuned on validation patients, it hides {_estimate(standing, 'mean_cost', '.3f')} "
        f"important results a stay, which is {verdict} the limit of {limit:g}."
    )
    untuned = by_seed.filter(like="untuned_").dropna().mean().dropna().to_dict()
    if untuned:
        text += (
            f" Untuned, it hides {untuned['untuned_cost']:.3f} and earns {untuned['untuned_return']:z.2f}."
        )
    return text


def _rules(task: Row, reference: str) -> str:
    text = f"This is {task['env']}, with a predictor of the run {task['run']}."
    text += f" The return is {_RETURNS[task['pays']]}."
    if task["pays"] != "saving":
        text += f" The harm of an omitted result is the sum of its penalties: {task['penalties']}."
    if pd.notna(task["allowance"]):
        text += f" After its first draw, a stay's allowance of {task['unit']} is {task['allowance']:g}"
        text += f", and {task['refill']:g} more each day." if task["refill"] else "."
        text += " Nothing is checked that it cannot pay for."
    if pd.notna(task["cost_limit"]):
        text += f" The important results hidden a stay are limited to a mean of {task['cost_limit']:g}."
    return f"{text} The reference is {reference}."


def _task_section(results: StoredResults, task: Row) -> Section:
    name, tables = task["task"], results.tables
    settings = results.config.benchmark.tasks[name]
    first = settings.policies[0]
    standings = _rows(tables["standings"], task=name).rename(columns={"reduction": "tests_omitted"})
    differences = _rows(tables["differences"], task=name, policy=first, observation="full")
    differences = differences.rename(columns={"rival_policy": "rival", "rival_observation": "observation"})
    caption = f"The return of {first} less each rival's, on the same patients."
    if task["pays"] == "both":
        differences = differences.drop(columns=differences.filter(like="gain").columns)
    else:
        caption += f" The gain is that as a share of the rival's {task['pays']}."
    if not settings.raw_policies:
        standings, differences = (each.drop(columns="observation") for each in (standings, differences))
    places = {"score": 2, "mean_return": 2, "difference": 2}
    blocks: list[Block] = [
        _rules(task, settings.reference),
        Table(
            f"{name}_standings",
            standings,
            "Each policy on the test patients.",
            ("tests_omitted",),
            places,
            headings={"mean_cost": "important results hidden a stay"},
        ),
        Table(f"{name}_differences", differences, caption, ("gain",), places),
    ]
    curves = _rows(tables["history"], task=name, tag="held_out/return")
    if len(curves):
        blocks.append(_learning_curves(name, curves, results))
    return Section(name.capitalize(), blocks)


def _learning_curves(task: str, curves: pd.DataFrame, results: StoredResults) -> Chart:
    colours = dict(zip(curves["policy"].unique(), cycle(_COLOURS)))
    observations = curves["observation"].unique()
    figure, plots = subplots(len(observations), sharey=True)
    for axes, observation in zip(plots, observations, strict=True):
        for policy, points in _rows(curves, observation=observation).groupby("policy", sort=False):
            by_step = points.groupby("step")["value"].agg(["mean", "min", "max"])
            axes.plot(by_step["mean"], "o-", color=colours[policy], label=policy, markersize=3, linewidth=1.4)
            axes.fill_between(
                by_step.index, by_step["min"], by_step["max"], color=colours[policy], alpha=0.13
            )
        axes.set(xlabel="Draws trained on", ylabel="Return per stay")
        axes.set_title(f"{observation.capitalize()} observation", fontsize=10)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    legend_below(figure)
    caption = "Learning curves on held-out validation patients: the seeds' mean, shaded from worst to best."
    return Chart(f"{task}_learning", figure, caption)


def _policies_table(results: StoredResults) -> Table:
    rows = []
    for name, spec in results.config.policies.items():
        kind = results.config.policy_kind(name)
        about = (kind.__doc__ or "").strip().partition("\n")[0]
        own = spec.options(kind.Options).model_dump(mode="json", exclude_defaults=True, exclude=_UNLISTED)
        about += "".join(f" Its {key}: {value}." for key, value in own.items())
        rows.append({"policy": name, "what_it_is": about, "steps": getattr(spec, "steps", None)})
    caption = "The policies, and the draws that each agent trains on. config.yaml has all their settings."
    return Table("policies", pd.DataFrame(rows), caption, decimals={"steps": 0})
