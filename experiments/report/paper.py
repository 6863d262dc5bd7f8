"""The paper's tables and figures, drawn from a run of the `paper` config."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from . import citations, published, recommendation
from .answer import opening
from .charts import DotSeries, dot_chart, draw_curve
from .claims import ADDED_BACK, FLIPPED, GREEDY, LABS_ONLY, RANDOM, Judgement, by_lab, count_verdicts
from .formatting import estimate, formatted, percent
from .page import Block, Caution, Chart, Section, Table
from .pairing import at_reduction, common_reduction
from .plot_styles import PlotStyle, plot_styles
from .run_tables import PAPER, Contest, RunTables, bounded
from .style import BLACK, GREY, legend_below, subplots

Labels = Mapping[Contest, str]
_PAPER_METRICS = ("accuracy", "transitions_checked")
_BEST = {PAPER: "labs, time and demographics (lstm)"}
_INPUTS = {
    Contest("lstm-labs-uncorrupted"): "labs, without corruption",
    LABS_ONLY: "labs",
    Contest("lstm-time"): "labs and time",
    Contest("lstm-vitals"): "labs and vitals",
    **_BEST,
    Contest("lstm-all"): "all inputs",
}
_TRAININGS = {
    Contest("lstm-uncorrupted"): "no corruption",
    PAPER: "5% corruption (lstm)",
    Contest("lstm-corruption-15"): "15% corruption",
    Contest("lstm-corruption-25"): "25% corruption",
    Contest("lstm-rate-1e-4"): "learning rate 1e-4",
    Contest("lstm-rate-5e-3"): "learning rate 5e-3",
}
_RATES = (
    "Accuracy and the columns after it describe the omitted results, with an abnormal one as the positive "
    "case. Prevalence is the share that were abnormal. Sensitivity and specificity are the shares of "
    "abnormal and of normal ones that were called rightly, and PPV and NPV the shares of abnormal and of "
    "normal calls that were right. AUC is the area under the ROC curve. Transition accuracy is how often it "
    "was rightly said whether the result moved between normal and abnormal."
)


def paper_answer(run: RunTables, claims: Mapping[str, Judgement]) -> Section:
    """Make the report's first section: the verdicts, and the paper's headline figures beside ours."""
    sentences = [
        *recommendation.evaluation(run),
        count_verdicts(claims),
        f"They were judged on {run.judged}.",
    ]
    points = []
    for verdict in ("held", "partly held", "failed", "unclear", "not tested"):
        if these := [claim for claim, judgement in claims.items() if judgement.verdict == verdict]:
            points.append(f"{verdict.capitalize()}: {'; '.join(these)}.")
    return opening(run, " ".join(sentences), [*points, *_best_model(run)])


def _best_model(run: RunTables) -> list[str]:
    """Give the best model's figures in the paper's terms, and the harm that the paper does not measure."""
    if PAPER not in run.omitting:
        return []
    reduction = common_reduction(run, [PAPER])

    def measured(contest: Contest, metric: str, places: int) -> str:
        row = dict(zip(bounded(metric), at_reduction(run, contest, metric, reduction), strict=True))
        return estimate(row, metric, places)

    theirs = published.TABLE_3.set_index("target").loc[0.2]
    accuracy, checked = (measured(PAPER, metric, 2) for metric in _PAPER_METRICS)
    hidden = (
        f"The paper does not count hidden emergencies. At that reduction its method hides "
        f"{measured(PAPER, 'important_hidden', 1)} of the important results"
    )
    if RANDOM in run.omitting:
        hidden += f", and omitting at random hides {measured(RANDOM, 'important_hidden', 1)}"
    return [
        f"With {percent(reduction)} of the tests omitted, the best model ({PAPER.predictor}) has an accuracy "
        f"of {accuracy} and checks {checked} of the transitions. The paper gives {theirs['accuracy']:.2%} "
        f"and {theirs['transitions_checked']:.2%} at {theirs['reduction']:.2%}, from other data: all of "
        "MIMIC-III.",
        f"{hidden}.",
        recommendation.advice(run),
        *recommendation.reasons(run),
    ]


def paper_sections(run: RunTables, claims: Mapping[str, Judgement]) -> list[Section]:
    """Make a section for the claims, and for each of the paper's tables and figures that the run can draw."""
    sections = {
        "The paper's claims": _claims(run, claims),
        "Table 3: the paper's best model": _table_3(run),
        "Figure 4: inputs and training": _inputs_and_training(run),
        "Figures 5 and 6: the baselines": _baselines(run),
        "Figure 7: random and perturbed policies": _perturbations(run),
        "Training against hold-out patients": _overfitting(run),
        "The labs omitted, and their bias": _labs(run),
    }
    return [Section(title, blocks) for title, blocks in sections.items() if blocks]


def _claims(run: RunTables, claims: Mapping[str, Judgement]) -> list[Block]:
    frame = pd.DataFrame({"claim": claim} | judgement._asdict() for claim, judgement in claims.items())
    caption = (
        f"On {run.patients}. Both sides of each comparison omit the same share of the tests. Brackets hold "
        "95% intervals. The last section describes each model."
    )
    return [
        *map(Caution, recommendation.small_cohort(run)),
        f"The paper is {citations.LAB_REDUCTION}.",
        Table("claims", frame, caption),
        "A claim holds when every comparison that it implies comes out its way, beyond a 95% interval, and "
        "partly holds when only some do. It fails when none does and one goes against it. Otherwise it is "
        f"unclear. Little and no harm mean under {100 * published.LITTLE:g} points of accuracy, the paper's "
        "own margin. Corruption is the paper's word for hiding some results from a model while it trains.",
    ]


def _table_3(run: RunTables) -> list[Block]:
    if PAPER not in run.omitting:
        return []
    frontier, theirs = run.rows("frontier", [PAPER]), published.TABLE_3
    rates = published.RATES
    columns = ["setting", "omitted_results", *rates[:3], "auc", *rates[3:], "important_hidden"]
    with_bounds = [*columns, *_bounds([*_PAPER_METRICS, "important_hidden"])]
    # Read off the curve, as in the claims, so that one model has one accuracy at a reduction.
    ours = pd.DataFrame({name: run.curve(PAPER, name, theirs["target"].to_numpy()) for name in with_bounds})
    ours = ours.dropna(subset="accuracy").round({"omitted_results": 0})
    both = pd.concat([ours.assign(source="ours"), theirs.assign(source=published.SOURCE)])

    def table(name: str, frame: pd.DataFrame, caption: str, grouped: str = "", folded: str = "") -> Table:
        renamed = frame.rename(columns={"setting": "threshold", "omitted_results": "omitted"})
        shares = (*rates, "important_hidden")
        places = dict.fromkeys(shares, 2) | {"auc": 4, "omitted": 0}
        names = ("threshold",) if folded else ("reduction",)
        return Table(name, renamed, caption, shares, places, grouped, folded, names, {"accuracy": "accuracy"})

    caption = (
        "Our rows are read off the model's curve where it omits exactly these shares. The published rows are "
        "from all of MIMIC-III. Compare at like reduction, since thresholds do not carry over."
    )
    blocks: list[Block] = [_RATES, table("table_3", both.loc[:, ["source", *with_bounds]], caption, "source")]
    if step := run.config.threshold_step:
        multiples = frontier["setting"].to_numpy().clip(0, 1 + step / 2) / step
        on_list = frontier["setting"].loc[(multiples > 0.5) & (np.abs(multiples - multiples.round()) < 1e-4)]
        every = run.averaged("frontier", [PAPER], "setting")
        every = every.loc[every["setting"].isin(on_list), [*columns, *_bounds([*rates, "important_hidden"])]]
        every = every.sort_values("setting")
        blocks.append(
            table("table_3_whole", every, f"Thresholds in steps of {step:g}.", folded="Every threshold")
        )
    return blocks


def _bounds(metrics: Sequence[str]) -> list[str]:
    return [column for column in bounded(*metrics) if column not in metrics]


def _paper_figure(
    run: RunTables, name: str, parts: Sequence[tuple[Labels, str]], caption: str, reach: float = 0.5
) -> list[Block]:
    """Draw one of the paper's figures, with a plot for each part: its labelled curves, and their metric.

    A part without two curves to compare is left out.
    """
    drawable = []
    for labels, metric in parts:
        present = {contest: label for contest, label in labels.items() if contest in run.omitting}
        if len(present) > 1:
            drawable.append((present, metric))
    if not drawable:
        return []
    chart, plots = subplots(len(drawable), height=3.2)
    # The run has too many variants for their own colours to be far apart within each figure.
    styles = plot_styles(contest for labels, _ in drawable for contest in labels)
    for axes, (labels, metric) in zip(plots, drawable, strict=True):
        for contest, label in labels.items():
            band = len(labels) <= 3 or contest == PAPER
            style = styles[contest]
            draw_curve(axes, run, contest, metric, reach, label=label, band=band, checked=True, style=style)
        if PAPER in labels:
            _mark_published(axes, metric)
    legend_below(chart)
    return [
        Chart(
            f"figure_{name}",
            chart,
            f"Figure {name[0]}. {caption} A band is the 95% interval of the line of its colour.",
        )
    ]


def _mark_published(axes: Axes, metric: str) -> None:
    if metric in (table := published.TABLE_3):
        style = {"color": BLACK, "mfc": "none", "markersize": 5, "label": published.SOURCE}
        axes.plot(1 - table["reduction"], table[metric], "o", **style)


def _inputs_and_training(run: RunTables) -> list[Block]:
    caption = "Corruption and learning rate, on labs, time and demographics."
    inputs = _paper_figure(
        run, "4_inputs", [(_INPUTS, metric) for metric in _PAPER_METRICS], "The five sets of inputs."
    )
    return inputs + _paper_figure(
        run, "4_training", [(_TRAININGS, metric) for metric in _PAPER_METRICS], caption
    )


def _baselines(run: RunTables) -> list[Block]:
    greedy = {LABS_ONLY: "labs"} | {contest: contest.policy for contest in GREEDY}
    caption = "The labs-only model and the greedy ones."
    figure_5 = _paper_figure(run, "5", [(greedy, "transitions_checked")], caption, reach=0.9)
    feeding = _BEST | {Contest("self-feeding"): "self-feeding"}
    caption = "The best model and the self-feeding one. Value error is in normal-range widths."
    return figure_5 + _paper_figure(run, "6", [(feeding, "accuracy"), (feeding, "value_error")], caption)


def _perturbations(run: RunTables) -> list[Block]:
    random = {PAPER: "the best model (lstm)", RANDOM: "random"}
    perturbed = {
        PAPER: "the best model (lstm)",
        FLIPPED: "decisions flipped",
        ADDED_BACK: "checks added back",
    }
    caption = "The best model against random omission, and against its two perturbations."
    return _paper_figure(run, "7", [(random, "accuracy"), (perturbed, "accuracy")], caption)


def _overfitting(run: RunTables) -> list[Block]:
    if "train_frontier" not in run.tables or run.rows("train_frontier", [PAPER]).empty:
        return []
    chart, plots = subplots(2)
    for axes, metric in zip(plots, _PAPER_METRICS, strict=True):
        for table, label in (("frontier", "hold-out patients"), ("train_frontier", "training patients")):
            draw_curve(axes, run, PAPER, metric, 0.5, label=label, band=True, checked=True, table=table)
    legend_below(chart)
    reduction = common_reduction(run, [PAPER])
    train, test = (
        run.curve(PAPER, "accuracy", np.array([reduction]), table)[0]
        for table in ("train_frontier", "frontier")
    )
    accuracies = (
        f"With {percent(reduction)} omitted, accuracy is {formatted(train, places=2)} on the training "
        f"patients and {formatted(test, places=2)} on the hold-out ones, which are the test patients."
    )
    return [
        accuracies,
        Chart("train_and_hold_out", chart, "The best model. Bands are 95% intervals."),
    ]


def _labs(run: RunTables) -> list[Block]:
    if PAPER not in run.omitting or run.rows("subgroups", [PAPER]).query("by == 'lab'").empty:
        return []
    labs = by_lab(run).merge(run.tables["labs"].loc[:, ["lab", "unit"]].drop_duplicates())
    is_named = labs["lab"].isin(published.MOST_OMITTED)
    series = [
        DotSeries(labs.loc[is_named], run.plot_styles[PAPER], "omitted most in the paper"),
        DotSeries(labs.loc[~is_named], PlotStyle(GREY), "other labs"),
    ]
    chart, _ = dot_chart(labs["lab"].tolist(), ("reduction", "wrong_calls", "important_hidden"), series)
    legend_below(chart)
    chart_caption = (
        "The best model at the target's setting, in order of the number omitted, with 95% intervals."
    )
    shares = ("reduction", "wrong_calls", "important_hidden")
    shown = labs.loc[:, ["lab", "results", "omitted_results", *bounded(*shares, "absolute_bias"), "unit"]]
    caption = (
        "Absolute bias is an omitted result's mean distance from its predicted value, in the lab's unit."
    )
    table = Table("bias_by_lab", shown, caption, shares)
    return [Chart("labs_omitted", chart, chart_caption), table, *run.shortfall([PAPER])]
