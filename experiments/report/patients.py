"""The patients: who they are, how each group fares, what they are spared, and the shift to another cohort."""

from collections.abc import Sequence

import pandas as pd

from ...common.wording import listed
from ..evaluation.suppression import FEWEST_PATIENTS
from .charts import DotSeries, dot_chart
from .formatting import NAMES, formatted
from .page import Block, Chart, Section, Table
from .plot_styles import PlotStyle
from .run_tables import ERRORS, SHARES, RunTables, bounded, contests_of
from .style import BLUE, GREY, legend_below

_GROUPINGS = ("lab", "since last result", "place", "sex", "age", "race")
_RATES = ("reduction", "wrong_calls", "important_hidden", "new_criticals_hidden", "changes_hidden")
_CHARTED = _RATES[:3]


def withheld_in_words(run: RunTables) -> list[str]:
    """Return a sentence on what the run's files leave out to protect small groups, if anything."""
    gaps = [
        f"{table} ({'; '.join(rows['part'])})"
        for table, rows in run.tables["withheld"].groupby("table", sort=False)
    ]
    if not gaps:
        return []
    return [
        f"Figures on groups of under {FEWEST_PATIENTS} patients are withheld, since they could identify "
        "someone, and so are those that would give them back by subtraction. That leaves gaps in these "
        f"tables: {listed(gaps)}."
    ]


def subgroups(run: RunTables) -> Section | None:
    """Make the section on how the featured contests do by lab and by group of patients."""
    if not run.omitting or run.rows("subgroups", run.featured).empty:
        return None
    means = run.averaged("subgroups", run.featured, "by", "group")
    # The sources have a section of their own.
    means = means.loc[means["by"] != "source"]
    means = means.iloc[means["by"].map(_GROUPINGS.index).argsort(kind="stable")]
    means.index, names = pd.factorize(means["by"] + ": " + means["group"])
    spread = 0.36 * (len(run.featured) - 1)
    series = [
        DotSeries(
            means.loc[[each == contest for each in contests_of(means)]],
            run.plot_styles[contest],
            run.label(contest),
            spread * (number - 0.5),
        )
        for number, contest in enumerate(run.featured)
    ]
    chart, plots = dot_chart(list(names), _CHARTED, series)
    starts = means.index[~means["by"].duplicated()][1:]
    for axes in plots:
        axes.hlines(starts - 0.5, 0, 1, GREY, transform=axes.get_yaxis_transform(), linewidth=0.6)
    legend_below(chart)
    caption = "At the target reduction, with 95% intervals. Small groups can mislead: see the counts."
    blocks: list[Block] = [Chart("subgroups", chart, caption)]
    withheld = list(run.tables["withheld"].query("table == 'subgroups'")["part"])
    if withheld:
        blocks.append(
            f"Groups of under {FEWEST_PATIENTS} patients are withheld, with any that would give them back by "
            f"subtraction. That applies to {listed(withheld)}."
        )
    if unknown := [by for by in _GROUPINGS if by not in {*means["by"], *withheld}]:
        blocks.append(
            f"The data does not record {listed(unknown, 'or').replace('place', 'the kind of ward')}."
        )
    columns = [
        *("by", "group", "patients", "results", *bounded("reduction"), "omitted_results"),
        *(*bounded("wrong_calls"), "important", *bounded("important_hidden")),
        *("new_criticals", *bounded("new_criticals_hidden"), "changes", *bounded("changes_hidden")),
    ]
    for number, dots in enumerate(series, 1):
        caption = f"{dots.label}. The run's results/subgroups.csv has every policy and seed."
        shown, folded = dots.frame.loc[:, columns], f"Counts for {dots.label}"
        blocks.append(Table(f"subgroups_{number}", shown, caption, SHARES, grouped="by", folded=folded))
    return Section("By lab and by group of patients", blocks)


def shift_in_words(run: RunTables) -> list[str]:
    """Write the answer's point on how an evaluation's figures differ from its source run's, if it has one."""
    if "source_standings" not in run.tables:
        return []
    source_rows = run.rows("source_standings", [run.headline]).query("tuned_for == 'reduction'").iloc[0]
    here, rates = run.standing(run.headline), [rate for rate in _RATES if rate in source_rows]
    moves = listed(
        f"{NAMES[rate]} from {formatted(source_rows[rate])} to {formatted(here[rate])}" for rate in rates
    )
    return [
        f"From the source run's patients to these, at the setting tuned for {run.target}, the figures of "
        f"{run.headline} move: {moves}."
    ]


def shift(run: RunTables) -> Section | None:
    """Make the section that sets an evaluation's figures beside those of its source run, if it has one."""
    if "source_standings" not in run.tables:
        return None
    contests, metrics = run.omitting or run.contests, ("reduction", *ERRORS)
    there, here = (
        run.rows(table, contests).query("tuned_for == 'reduction'").reset_index(drop=True)
        for table in ("source_standings", "standings")
    )
    caption = "At the settings that were tuned to the target in the source run, with 95% intervals."
    if "important_hidden" not in there:
        caption += " That run did not count important results."
        there = there.assign(**dict.fromkeys(bounded("important_hidden"), float("nan")))
    source = f"source run ({run.fitted_on})"
    series = [
        DotSeries(there, PlotStyle(GREY), source, offset=-0.18, hollow=True),
        DotSeries(here, PlotStyle(BLUE), f"here ({run.cohort_name})", offset=0.18),
    ]
    chart, _ = dot_chart([run.label(contest) for contest in contests], _CHARTED, series)
    legend_below(chart)
    both = pd.concat([there.assign(patients=source), here.assign(patients="here")]).sort_index(kind="stable")
    shown = run.marked(both, ["patients", *bounded(*metrics, "value_error"), "target_reached"])
    table = Table("shift", shown, caption, SHARES, grouped="predictor", folded="As a table")
    return Section("The shift from the source run", [Chart("shift", chart, caption), table])


def cohort(run: RunTables, beside: Sequence[pd.DataFrame]) -> Section:
    """Make the section on the cohort: its flow through the rules, its split and its labs.

    Args:
        run: The run to report on.
        beside: More rows for the flow table, such as the paper's.
    """
    flow, splits, labs = (run.tables[name] for name in ("flow", "cohort", "labs"))
    counts = ["patients", "stays", "draws", "results"]
    removed = {f"{name}_removed": flow[name].ffill().shift() - flow[name] for name in ("patients", "results")}
    flow = pd.concat([flow.loc[:, ["rule", *counts]].assign(**removed), *beside], ignore_index=True)
    flow = flow.astype(dict.fromkeys([*counts, *removed], "Int64"))
    lacking = [name for name in ("race", "vitals") if not splits[f"has_{name}"].to_numpy().any()]
    # A withheld count is empty, and no sign that the lab is absent.
    lacking += [lab for lab in run.provenance.labs if lab not in set(labs.query("results != 0")["lab"])]
    splits, labs = splits.astype(dict.fromkeys(counts, "Int64")), labs.astype({"results": "Int64"})
    shown = splits.loc[:, ["split", *counts, "mean_age", "female", "died"]].dropna(axis=1, how="all")
    labs = labs.loc[labs["split"].isin(["train", run.provenance.split])]
    labs = labs.iloc[pd.factorize(labs["lab"])[0].argsort(kind="stable")]
    labs = labs.loc[:, ["lab", "unit", "split", "results", "mean", "sd", "missing", "abnormal"]]
    source = (
        f"The source is {run.cohort_name}, in the format {run.provenance.source}, with the labs "
        f"{listed(run.provenance.labs)}."
    )
    if lacking:
        source += f" The data has no {listed(lacking)}, so the models go without."
    split_caption = (
        "The split is by patient. Stopping and calibration are the two halves of validation: one stops "
        "training, and the other certifies the risk."
    )
    flow_caption = (
        "What is left after each rule, and what was removed since the row before. A stay is replayed from "
        "its first dense draw, which has at least half of the labs, and needs a draw after that."
    )
    labs_caption = "The mean and SD are in the lab's unit. Missing is the share of draws without the lab."
    tables = [
        Table("flow", flow, flow_caption),
        Table("cohort", shown, split_caption, ("female", "died")),
        Table(
            "labs",
            labs,
            labs_caption,
            ("missing", "abnormal"),
            folded="Each lab's results",
            named_by=("lab", "split"),
        ),
    ]
    return Section("The cohort", [source, *withheld_in_words(run), *tables])
