"""Trade-offs, the frontier of a reward sweep, and learning curves."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from ...common.wording import listed
from .charts import draw_curve, label_axis
from .page import Chart, Section, Table
from .run_tables import SHARES, Contest, RunTables, bounded
from .style import BLUE, GREY, MARKERS, ORANGE, legend_below, subplots

_MAIN_METRICS = ("wrong_calls", "important_hidden")
_METRICS = {
    "labs": (*_MAIN_METRICS, "new_criticals_hidden", "changes_hidden", "transitions_missed", "mean_return"),
    "panels": (*_MAIN_METRICS, "new_criticals_hidden", "changes_hidden", "draws_avoided", "mean_return"),
}


def trade_offs(run: RunTables) -> Section | None:
    """Make the section that charts errors against tests omitted, if any policy has a setting to vary."""
    tunable = [contest for contest in run.contests if has_curve(run, contest) and not run.is_swept(contest)]
    by_predictor = {
        name: contests
        for name in run.config.predictors
        if (contests := [contest for contest in tunable if contest.predictor == name])
    }
    # A predictor stands for itself by its threshold policy, or else by its first.
    methods = [Contest(name) if Contest(name) in each else each[0] for name, each in by_predictor.items()]
    figures = [
        (f"trade_offs_in_{name}", contests, f"The policies that use {name} as their predictor.")
        for name, contests in by_predictor.items()
        if len(contests) > 1
    ]
    if len(methods) > 1 or (methods and not figures):
        figures.insert(0, ("trade_offs", methods, "The predictors."))
    charts = [
        _trade_off(run, *figure, _METRICS[run.config.actions] if figure is figures[0] else _MAIN_METRICS)
        for figure in figures
    ]
    introduction = (
        "A higher setting omits more tests, at the price of more errors. Few wrong calls are "
        "easy to get by omitting results that are sure to be abnormal, so read the hidden important "
        "results beside them."
    )
    return Section("Trade-offs", [introduction, *charts]) if charts else None


def has_curve(run: RunTables, contest: Contest) -> bool:
    """Tell whether a contest's setting changes what it omits, so that it has a curve to draw."""
    return bool(np.isfinite(run.curve(contest, "wrong_calls", np.linspace(0, 1, 101))).any())


def _trade_off(
    run: RunTables, name: str, contests: list[Contest], caption: str, metrics: Sequence[str]
) -> Chart:
    target = run.config.target_reduction
    banded = [contest for contest in contests if contest in run.featured or run.is_plug_in(contest)]
    figure, plots = subplots(len(metrics), height=2.6)
    for axes, metric in zip(plots, metrics, strict=True):
        for contest in contests:
            band = contest in banded
            draw_curve(axes, run, contest, metric, min(1, max(0.5, 1.5 * target)), band=band, ticks=4)
        axes.axvline(target, color=GREY, linewidth=0.8, zorder=1)
    legend_below(figure, columns=3)
    caption += " The upright line is the target."
    if banded:
        caption += f" The bands are the 95% intervals of {listed(banded)}."
    return Chart(name, figure, run.with_shortfall(caption, contests))


def reward_sweep(run: RunTables) -> Section | None:
    """Make the section on predictors that differ only in their reward weights, if the run has any."""
    families: dict[Contest, dict[Contest, str]] = {}
    for contest in filter(run.is_swept, run.contests):
        spec = run.config.predictors[contest.predictor]
        base = Contest(spec.base or "", contest.policy)
        usual = run.config.predictors[base.predictor].reward
        family = families.setdefault(base, {base: "as configured"} if base in run.contests else {})
        family[contest] = ", ".join(
            f"{part} {weight:g}" if isinstance(weight, float) else "by lab"
            for part, weight in spec.reward
            if weight != getattr(usual, part)
        )
    if not families:
        return None
    metrics = ("wrong_calls", "important_hidden", "new_criticals_hidden", "changes_hidden")
    frames = []
    figure, plots = subplots(len(metrics), columns=2, height=2.9)
    for family in families.values():
        rows = [run.standing(contest, "return") | {"weights": text} for contest, text in family.items()]
        frame = pd.DataFrame(rows).sort_values("reduction")
        frames.append(frame)
        for axes, metric in zip(plots, metrics, strict=True):
            axes.plot(frame["reduction"], frame[metric], color=GREY, linewidth=0.8)
            for contest, row, marker in zip(family, rows, cycle(MARKERS)):
                x, colour = row["reduction"], run.plot_styles[contest].color
                axes.plot(x, row[metric], marker, color=colour, label=run.label(contest))
                axes.vlines(x, row[f"{metric}_low"], row[f"{metric}_high"], colour, linewidth=1)
            label_axis(axes.xaxis, "reduction")
            label_axis(axes.yaxis, metric)
    legend_below(figure, columns=2)
    shown = run.marked(pd.concat(frames), ["weights", *bounded("reduction", *metrics, "mean_return")])
    caption = "Where each set of reward weights leads a policy that is tuned for return."
    caveat = "Each return is under its own weights, so they do not compare."
    table = Table("reward_sweep", shown, caveat, SHARES, {"mean_return": 2})
    return Section("The reward sweep", [Chart("reward_sweep", figure, caption), table])


def learning(run: RunTables) -> Section | None:
    """Make the section of learning curves. An evaluation trains nothing, and so has none."""
    history = run.tables["history"].fillna({"policy": ""})
    logs = dict(iter(history.groupby(["predictor", "policy", "tag"])))
    unswept = [contest for contest in run.contests if not run.is_swept(contest)]
    agents = [contest for contest in unswept if (*contest, "held_out/return") in logs]
    fitted = [contest for contest in run.featured if (contest.predictor, "", "held_out/loss") in logs]
    if run.provenance.evaluates or not (agents or fitted):
        return None
    figure, plots = subplots(len(fitted) + len(agents), columns=2, height=2.7)
    for axes, contest in zip(plots, [*fitted, *agents], strict=True):
        if axes in plots[: len(fitted)]:
            for tag, patients in (("train/loss", "training"), ("held_out/loss", "validation")):
                # The untrained network's loss would flatten all the rest.
                if (log := logs.get((contest.predictor, "", tag))) is not None:
                    _by_seed(axes, log.loc[log["step"] > 0], patients)
            title, x, y = contest.predictor, "Epoch", "Loss"
        else:
            _by_seed(axes, logs[*contest, "held_out/return"], "validation")
            title, x, y = run.label(contest), "Draws trained on", "Return per stay"
        axes.set_title(title, fontsize=10)
        axes.set_xlabel(x, fontsize=9)
        axes.set_ylabel(y, fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    legend_below(figure)
    caption = "One line a seed. The best point on the validation patients is the one that is kept."
    return Section("Learning curves", [Chart("learning", figure, caption)])


def _by_seed(axes: Axes, log: pd.DataFrame, patients: str) -> None:
    colour, dashes = (BLUE, "-") if patients == "validation" else (ORANGE, "--")
    for _, line in log.groupby("seed"):
        marker, label = "." if len(line) < 15 else "", f"{patients} patients"
        axes.plot(
            line["step"],
            line["value"],
            label=label,
            linewidth=1.2,
            color=colour,
            linestyle=dashes,
            marker=marker,
        )
