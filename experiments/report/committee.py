"""The committee's page: which orders to stop, what that saves, and what it would miss."""

from math import isnan

import pandas as pd

from ...common.wording import listed
from ...envs.movement import WINDOW_HOURS
from ..evaluation.by_order import ALL_DRAWS, ALL_ORDERS, ANY_TEST
from ..evaluation.suppression import FEWEST_PATIENTS
from .blocks import Block, Chart, Points, Section, Table
from .charts import label_axis
from .formatting import formatted
from .notices import data_notices
from .proposals import MISSES, Proposal, first_seed, proposals
from .run_tables import RunTables
from .style import GREY, legend_below, subplots

_TITLE = "For the committee"
_HEADINGS = {
    "ordered": "repeat orders",
    "panels_avoided": "could stop",
    "needles": "needles spared",
    "millilitres": "blood spared, mL",
    "important": "important results",
    "omitted_important": "of them missed",
    "important_hidden": "share",
    "important_hidden_high": "at most",
    "new_criticals": "new criticals",
    "omitted_new_criticals": "of them missed",
    "new_criticals_hidden": "share",
    "new_criticals_hidden_high": "at most",
}
_LARGEST_SHARE_AVOIDED, _LARGEST_SHARE_HIDDEN = 0.5, 0.25
_NAMED_TESTS = 4
_TERMS = (
    "A result is important if it is newly critical, a sharp change from the last seen value, or newly beyond "
    f"an action limit. A lab is moving if it changed sharply within {WINDOW_HOURS} hours, or its last three "
    "results ran one way by two thirds of a sharp change. A range on one of a panel's labs applies when that "
    "lab is ordered. Replay only thins the orders that were placed, and cannot say how patients would have "
    "fared."
)


def committee(run: RunTables) -> Section:
    """Make the section that opens a stewardship report, and that is printed on its own."""
    proposed = proposals(run)
    if not proposed:
        return Section(_TITLE, [what_to_do(run)])
    steps = [step for proposal in proposed for step in _rules_in_words(proposal)]
    blocks: list[Block] = [
        what_to_do(run),
        Points([*steps, *_worst_order(_advised(proposed) or proposed[0]), _review(run)]),
        _orders(run, proposed),
    ]
    blocks += [_needles(run, proposed[-1]), _trade_off(run, proposed)]
    notes = [
        *_risk(run, proposed),
        _method(run, proposed),
        *data_notices(run.provenance, run.tables),
        _TERMS,
    ]
    return Section(_TITLE, [*blocks, Points(notes), *_guard_limits(run, proposed)])


def what_to_do(run: RunTables) -> str:
    """Say in a paragraph what the run advises, and what each proposal would have saved and missed."""
    proposed = proposals(run)
    if run.too_few:
        return f"Change no order yet: with fewer than {FEWEST_PATIENTS} patients, nothing can be judged."
    if not proposed:
        return "This run has neither rules nor a one-step policy by harm, so it proposes nothing."
    outcomes = " ".join(map(_outcome, proposed))
    return f"{_advice(proposed)} The records of {run.judged} were replayed. {outcomes}"


def _advised(proposed: list[Proposal]) -> Proposal | None:
    """Find the first proposal that holds the stated risk. Rules come first, being easier to adopt."""
    return next((proposal for proposal in proposed if proposal.is_advised), None)


def _advice(proposed: list[Proposal]) -> str:
    advised = _advised(proposed)
    if advised and advised.rules is not None:
        return (
            f"Trial {advised.label} for repeat {listed(advised.advised_orders)} orders, after a chart review."
        )
    if advised:
        return (
            "Trial the model's advice, after a chart review. No rule is shown to keep within the stated risk."
        )
    if any(proposal.is_in_sample and proposal.verdict == "unproven" for proposal in proposed):
        return "Change no order yet: this was found on these same patients. Run it on a later export."
    if any(proposal.verdict == "unproven" for proposal in proposed):
        return (
            "Change no order yet: these patients are too few to show that the stated risk holds. Export more."
        )
    return "Change no order: nothing here saves a panel within the stated risk."


def _outcome(proposal: Proposal) -> str:
    total, subject = proposal.total, proposal.label[0].upper() + proposal.label[1:]
    if not total["omitted"]:
        return f"{subject} would have stopped nothing."
    saved = f"{subject} would have stopped {formatted(total['panels_avoided'])} of the repeat orders"
    hidden = [
        f"{formatted(total[name])} of the {words} (at most {formatted(total[f'{name}_high'])})"
        for name, words in MISSES.items()
        if not isnan(total[name])
    ]
    if not hidden:
        return f"{saved}, but no important result occurred by which to judge that."
    over = ". That breaks the stated risk" if proposal.verdict == "over" else ""
    return f"{saved}, and missed {listed(hidden)}{over}."


def _rules_in_words(proposal: Proposal) -> list[str]:
    if proposal.rules is None:
        return []
    points = proposal.marked_words()
    ruled = {*proposal.rules["order"].astype(str), ALL_ORDERS}
    if left := [order for order in proposal.orders["order"] if order not in ruled]:
        reason = "no short rule was safe enough" if proposal.is_searched else "your rules do not cover that"
        points.append(f"Keep ordering {listed(left)} as today: {reason}.")
    return points


def _worst_order(proposal: Proposal) -> list[str]:
    """Name the order that bears most of the misses, if its own share is over the limit for all together."""
    limit, orders = proposal.risk.limits.get("important_hidden", 1), proposal.orders
    over = orders.loc[(orders["order"] != ALL_ORDERS) & (orders["important_hidden"] > limit)]
    if over.empty or proposal.verdict == "over":
        return []
    worst = over.sort_values("important_hidden").to_dict("records")[-1]
    return [
        f"The stated risk is for all orders together. Of the important {worst['order']} results alone, "
        f"{proposal.label} would have missed {formatted(worst['important_hidden'])}."
    ]


def _review(run: RunTables) -> str:
    if run.config.decisions:
        return (
            "Before any change, have clinicians read the charts of the cases in missed.csv and missed.html."
        )
    return "Before any change, run again with --decisions to list the missed cases for chart review."


def _orders(run: RunTables, proposed: list[Proposal]) -> Table:
    rows = pd.concat([each.orders.assign(by=f"By {each.label}") for each in proposed], ignore_index=True)
    columns = list(_HEADINGS)
    columns.insert(columns.index("millilitres") + 1, "money")
    caption = (
        f"Totals for {run.patients}. A repeat order is any after a stay's first draw. Orders that spare a "
        "needle or a tube together share it equally. 'At most' is the upper end of a 95% interval."
    )
    if any(len(each.orders) <= len(run.tables["panels"]) for each in proposed):
        caption += f" An order that could reveal fewer than {FEWEST_PATIENTS} patients has no row."
    if run.config.cross_validates:
        caption += "".join(map(_as_printed, proposed))
    return Table(
        "orders",
        rows.loc[:, ["by", "order", *columns]],
        caption,
        percent=("panels_avoided", *MISSES, *(f"{name}_high" for name in MISSES)),
        decimals=dict.fromkeys(("needles", "millilitres", "money"), 0),
        grouped="by",
        headings=_HEADINGS | {"money": f"saved, {run.config.savings.currency}"},
    )


def _needles(run: RunTables, proposal: Proposal) -> str:
    """Say which undecided tests most often keep the needle in."""
    if not run.tables["source"]["shows_other_tests"].to_numpy().all():
        return (
            "This data shows no blood tests beyond these panels. If others were taken in the same draws, the "
            "needles and blood spared are overstated."
        )
    rows = first_seed(run, "kept_needles", proposal.contest)
    draws = dict(zip(rows["test"], rows["draws"], strict=True))
    if ANY_TEST not in draws:
        return f"Fewer than {FEWEST_PATIENTS} patients had another blood test in a repeat draw."
    kept, repeats = draws.pop(ANY_TEST), draws.pop(ALL_DRAWS)
    text = (
        f"In {kept:,} of the {repeats:,} repeat draws, another test keeps the needle in whatever is stopped."
    )
    if draws:
        most = listed(f"{test} ({count:,})" for test, count in list(draws.items())[:_NAMED_TESTS])
        text += f" Most often that is {most}."
    return text


def _trade_off(run: RunTables, proposed: list[Proposal]) -> Chart:
    figure, plots = subplots(len(MISSES), height=2.3)
    by_contest = {proposal.contest: proposal for proposal in proposed}
    for axes, name in zip(plots, MISSES, strict=True):
        for contest in (each for each in run.contests if not run.sees_results(each)):
            curve, style = (
                first_seed(run, "frontier", contest).sort_values("panels_avoided"),
                run.plot_styles[contest],
            )
            label = str(contest) if contest.policy == "threshold" else contest.policy
            if proposal := by_contest.get(contest):
                label = proposal.label
                point = proposal.total["panels_avoided"], proposal.total[name]
                axes.plot(*point, "o", color=style.color, markersize=6, zorder=3)
            line = {"color": style.color, "linestyle": style.linestyle, "linewidth": 2 if proposal else 1.1}
            axes.plot(curve["panels_avoided"], curve[name], label=label, **line)
        if limit := run.config.risk.limits.get(name):
            axes.axhline(limit, color=GREY, linestyle=":", linewidth=1)
        totals = [proposal.total for proposal in proposed]
        axes.set_xlim(0, max(_LARGEST_SHARE_AVOIDED, *(1.1 * total["panels_avoided"] for total in totals)))
        axes.set_ylim(
            0, max(_LARGEST_SHARE_HIDDEN, 1.1 * (limit or 0), *(1.1 * total[name] for total in totals))
        )
        label_axis(axes.xaxis, "panels_avoided", "Repeat orders stopped")
        label_axis(axes.yaxis, name, f"{MISSES[name].capitalize()} missed")
    legend_below(figure)
    caption = (
        "What each way of stopping orders misses as it stops more. Lower is better. The dots are the table's "
        "totals, and the dotted line is the stated risk."
    )
    return Chart("orders_trade_off", figure, caption)


def _risk(run: RunTables, proposed: list[Proposal]) -> list[str]:
    """State the model's risk, and say where a proposal is shown at the target for want of a safe setting."""
    points = [f"For {each.label}: {each.statement.text}" for each in proposed if each.statement]
    tunable = [each for each in proposed if each.rules is None or each.is_searched]
    if at_target := [each.label for each in tunable if each.total["tuned_for"] != "risk"]:
        points.append(
            f"No setting of {listed(at_target, 'or')} was shown to hold the stated risk, so the figures are "
            f"those nearest to stopping {run.target}."
        )
    return points


def _method(run: RunTables, proposed: list[Proposal]) -> str:
    sentences = []
    for proposal in proposed:
        if proposal.is_in_sample:
            sentences.append(
                f"These same patients helped to choose {proposal.label}, which flatters the figures."
            )
        elif proposal.rules is not None and not proposal.is_searched:
            sentences.append(f"Nothing was tuned for {proposal.label}, which were applied as given.")
    if len(sentences) < len(proposed):
        whose = "other figures" if sentences else "figures"
        sentences.append(
            f"Each patient's {whose} come from a setting or rule that was chosen without that patient."
        )
    text = " ".join(sentences)
    if run.config.is_fixed:
        text += f" The model learned from other patients, of {run.fitted_on}."
    if run.config.seeds > 1:
        text += f" This page shows seed {run.config.seed} alone."
    return text


def _as_printed(proposal: Proposal) -> str:
    """Explain why a searched rule has two sets of figures. Any other proposal has one."""
    if not proposal.is_searched or proposal.rules is None or proposal.rules.empty:
        return ""
    omitted, missed = (proposal.rules[name].sum() for name in ("omitted", "omitted_important"))
    return (
        " The table judges each patient by rules found without them. The rules above were found on everyone, "
        f"and are uncertified: they stop {omitted:,.0f} orders here and miss {missed:,.0f} important results."
    )


def _guard_limits(run: RunTables, proposed: list[Proposal]) -> list[str]:
    """Give the numbers behind the rules' guards, for the labs of each panel that has a rule."""
    ruled = {str(order) for each in proposed if each.rules is not None for order in each.rules["order"]}
    limits = run.tables["limits"].fillna({"unit": ""})
    labs = [lab.name for lab in run.config.data.catalogue() if lab.panel in ruled]
    phrases = [
        f"{row['lab']} {row['action']} {row['unit']}".rstrip() + f" ({row['sharp_change']})"
        for row in limits.loc[limits["lab"].isin(labs)].to_dict("records")
    ]
    return [f"Action limits, with sharp changes in brackets: {'; '.join(phrases)}."] if phrases else []
