"""The leaderboards, and the paired differences between their rows."""

import pandas as pd

from ...agents.guards import Guards
from ...common.wording import listed
from .charts import DotSeries, dot_chart
from .page import Block, Chart, Section, Table
from .pairing import common_reduction, paired, paired_returns
from .plot_styles import PlotStyle
from .run_tables import ERRORS, SHARES, RunTables, bounded, contests_of
from .style import BLUE

_CHARTED = ("wrong_calls", "important_hidden", "new_criticals_hidden")
# The reward pays for draws avoided, so they stand beside the best return.
_PANEL_METRICS = {
    "reduction": ("cost_avoided", "needles_avoided"),
    "return": ("cost_avoided", "draws_avoided", "needles_avoided"),
}


def leaderboards(run: RunTables) -> Section:
    """Make the section that states the reward and ranks the policies, at the target and by return."""
    reward, guards = run.config.reward, run.config.guards
    rules = [
        "Policies that use the same predictor are ranked against each other by their return per stay. "
        f"An omitted test earns {reward.saved:g}. It costs {reward.wrong_call:g} if it is called wrongly, "
        f"{reward.sharp_change:g} if it was a sharp change, {reward.critical:g} if it was critical, and "
        f"{reward.value_error:g} for each unit of value error."
    ]
    if reward.action_limit:
        rules.append(f"A result that is newly beyond an action limit costs {reward.action_limit:g}.")
    if reward.missed_transition:
        rules.append(f"A missed transition costs {reward.missed_transition:g}.")
    if reward.draw_avoided:
        rules.append(f"A whole draw avoided earns {reward.draw_avoided:g} more.")
    if reward.labs:
        rules.append(f"The config gives {listed(reward.labs)} other weights.")
    guarded_labs = _guarded_labs(guards)
    if guarded_labs and any(run.standing(contest)["guarded"] for contest in run.contests):
        rules.append(f"A guarded policy always checks a lab that {listed(guarded_labs, 'or')}.")
    if any(map(run.sees_results, run.contests)):
        rules.append("A policy that sees the results before it decides is not ranked.")
    rules.append(
        "Each policy has its own count of sharp changes and important results, since a change is measured "
        "from the last value that it saw."
    )
    boards = [
        _board(run, "reduction", f"Tuned to omit {run.target} of {run.counted}"),
        _board(run, "return", "Tuned for the best return"),
    ]
    return Section("Leaderboards", [" ".join(rules), *boards])


def _guarded_labs(guards: Guards) -> list[str]:
    """Return what follows "a lab that" for each guard in force."""
    clauses = {
        "was never seen": guards.never_seen,
        "was last critical": guards.last_critical,
        "was last beyond an action limit": guards.beyond_action,
        "is moving (a sharp change within 48 hours, or three results running one way)": guards.moving,
        f"was last seen over {guards.stale_hours or 0:g} hours ago": guards.stale_hours,
    }
    named = [f"is {listed(guards.always_check, 'or')}"] if guards.always_check else []
    return [clause for clause, in_force in clauses.items() if in_force] + named


def _board(run: RunTables, tuned_for: str, caption: str) -> Table:
    board = pd.DataFrame([run.standing(contest, tuned_for) for contest in run.contests])
    returns = board["mean_return"].mask(board["ceiling"]).groupby(board["predictor"])
    ranks = returns.rank(method="min", ascending=False).map("{:.0f}".format)
    has_rivals = board["predictor"].duplicated(keep=False)
    board["rank"] = ranks.mask(board["ceiling"] | ~has_rivals, "")
    board["swept"] = list(map(run.is_swept, run.contests))
    board["best"] = returns.transform("max")
    order = {"swept": True, "best": False, "predictor": True, "ceiling": True, "mean_return": False}
    board = board.sort_values(list(order), ascending=list(order.values()))
    last = _PANEL_METRICS[tuned_for] if run.config.actions == "panels" else ("value_error",)
    marks = ["target_reached"] if tuned_for == "reduction" else []
    shown = run.marked(
        board, ["rank", *bounded("mean_return", run.config.target_metric), *marks, *bounded(*ERRORS, *last)]
    )
    caption += f", on {run.patients}."
    if any(board["swept"]):
        caption += " Variants under other reward weights come last."
    if tuned_for == "reduction":
        caption = run.with_shortfall(caption, run.omitting)
    return Table(f"tuned_for_{tuned_for}", shown, caption, SHARES, {"mean_return": 2}, "predictor")


def differences(run: RunTables) -> Section | None:
    """Make the section that compares each policy with the first, and each agent with its rivals."""
    blocks = [*_errors(run), *_returns(run)]
    introduction = "Both sides of a difference are measured on the same patients."
    return Section("Paired differences", [introduction, *blocks]) if blocks else None


def _errors(run: RunTables) -> list[Block]:
    reference = run.contests[0]
    others = [contest for contest in run.omitting if contest != reference]
    if not others or reference not in run.omitting:
        return []
    rows = []
    for contest in others:
        gaps = (figure for metric in ERRORS for figure in paired(run, contest, reference, metric).difference)
        both_omit = {"both_omit": common_reduction(run, [contest, reference])}
        rows.append(contest._asdict() | both_omit | dict(zip(bounded(*ERRORS), gaps, strict=True)))
    frame = pd.DataFrame(rows)
    figure, _ = dot_chart([run.label(each) for each in others], _CHARTED, [DotSeries(frame, PlotStyle(BLUE))])
    caption = (
        f"Each policy less {reference}, in percentage points, with 95% intervals. Both omit {run.target} of "
        f"{run.counted}, or the nearest share that both can."
    )
    shown = run.marked(frame, ["both_omit", *bounded(*ERRORS)])
    shares = ("both_omit", *ERRORS)
    places: dict[str, int] = dict.fromkeys(ERRORS, 2)
    table = Table("differences", shown, caption, shares, places, "predictor", "As a table, with every error")
    return [Chart("differences", figure, f"{caption} Left of zero means fewer errors."), table]


def _returns(run: RunTables) -> list[Block]:
    rows = []
    for agent in filter(run.is_agent, run.contests):
        for rival in run.inside(agent.predictor):
            if rival != agent and not run.sees_results(rival):
                pair = paired_returns(run, agent, rival)
                earns = run.standing(rival, "return")["mean_return_low"] > 0
                rows.append(
                    agent._asdict()
                    | dict(zip(bounded("difference"), pair.difference, strict=True))
                    | {"rival": run.policy_label(rival), "return": pair.ours, "rival_return": pair.theirs}
                    | {"gain": pair.ours / pair.theirs - 1 if earns else float("nan")}
                    | {"agent_is": "not clearly different" if pair.direction == "unclear" else pair.direction}
                )
    if not rows:
        return []
    frame = pd.DataFrame(rows).sort_values("rival_return", ascending=False, kind="stable")
    frame = frame.iloc[pd.Series(map(run.contests.index, contests_of(frame))).argsort(kind="stable")]
    shown = run.marked(frame, ["rival", "return", "rival_return", *bounded("difference"), "gain", "agent_is"])
    caption = "Each agent against each rival, all tuned for return. A gain needs a rival that clearly earns."
    decimals = {"return": 2, "rival_return": 2, "difference": 2}
    return [Table("agents", shown, caption, ("gain",), decimals, "predictor", named_by=("policy", "rival"))]
