"""The headline contest against its rivals, in sentences that give a gain together with its price."""

from collections.abc import Mapping
from math import isnan

from ...common.wording import listed
from .formatting import NAMES, difference, formatted, percent
from .pairing import Direction, PairedComparison, common_reduction, paired, paired_returns
from .run_tables import ERRORS, PAPER, Contest, RunTables

Comparisons = Mapping[str, PairedComparison]


def standing_in_words(run: RunTables) -> list[str]:
    """Say who won, and give a sentence to the paper's method, each stronger rival and each agent."""
    return [*who_won(run), *_against_paper(run), *_stronger_rivals(run), *_agents(run)]


def who_won(run: RunTables) -> list[str]:
    """Say in a sentence who hid the fewest important results at equal reduction, if there are rivals."""
    pairs = {rival: paired(run, run.headline, rival, "important_hidden") for rival in _rivals(run)}
    pairs = {rival: pair for rival, pair in pairs.items() if not isnan(pair.difference.value)}
    if not pairs or run.too_few:
        return []
    if ahead := [rival for rival, pair in pairs.items() if pair.direction == "worse"]:
        winner = max(ahead, key=lambda rival: pairs[rival].difference.value)
        return [
            f"On important results hidden, {winner} wins. {_trade(run, winner, run.headline)} These patients "
            "may choose nothing, so confirm that on new ones before you switch."
        ]
    level = [rival for rival, pair in pairs.items() if pair.direction == "unclear"]
    beaten = len(pairs) - len(level)
    opening = f"On important results hidden at equal reduction, {run.headline}"
    if not level:
        rivals = "every rival" if beaten > 1 else str(next(iter(pairs)))
        return [f"{opening} clearly beats {rivals}."]
    if not beaten:
        return [f"{opening} is not clearly better or worse than any rival."]
    others = listed(level) if len(level) <= 3 else f"the other {len(level)}"
    return [
        f"{opening} clearly beats {beaten} of {len(pairs)} rivals, and is not clearly different from "
        f"{others}."
    ]


def _against_paper(run: RunTables) -> list[str]:
    """Compare the headline contest with the paper's method, if the run has both."""
    if len(run.featured) < 2 or not run.is_paired(run.headline, PAPER):
        return []
    guarded = ", guarded" if run.standing(PAPER)["guarded"] else ""
    return [_trade(run, run.headline, PAPER, f"the paper's method ({PAPER}{guarded})")]


def _stronger_rivals(run: RunTables) -> list[str]:
    """Give a sentence to each rival that is the furthest clearly ahead of the headline on some error."""
    rivals = [rival for rival in _rivals(run) if rival not in run.featured]
    leaders = {}
    for metric in ERRORS:
        pairs = {rival: paired(run, rival, run.headline, metric) for rival in rivals}
        gaps = {rival: pair.difference.value for rival, pair in pairs.items() if pair.direction == "better"}
        if gaps:
            leaders[metric] = min(gaps, key=gaps.__getitem__)
    # That one has its sentence in `who_won`.
    described = leaders.get("important_hidden")
    return [_trade(run, each, run.headline) for each in dict.fromkeys(leaders.values()) if each != described]


def _agents(run: RunTables) -> list[str]:
    """Compare each agent with its best rival on the test patients, which can only count against it."""
    points = []
    for agent in filter(run.is_agent, run.contests):
        usable = [contest for contest in run.inside(agent.predictor) if not run.sees_results(contest)]
        rivals = [contest for contest in usable if not run.is_agent(contest)]
        if run.is_swept(agent) or not rivals:
            continue
        best = max(rivals, key=lambda rival: run.standing(rival, "return")["mean_return"])
        pair = paired_returns(run, agent, best)
        verb = {"better": "beats", "worse": "loses to", "unclear": "does not clearly beat"}[pair.direction]
        omitted, hidden = (
            " against ".join(formatted(run.standing(each, "return")[metric]) for each in (agent, best))
            for metric in ("reduction", "important_hidden")
        )
        points.append(
            f"Using {agent.predictor}, the {agent.policy} agent {verb} its best rival, {best.policy}: its "
            f"return is {pair.ours:z.2f} a stay against {pair.theirs:z.2f}, a difference of "
            f"{difference(pair.difference, 'mean_return')}, with {omitted} of the tests omitted and {hidden} "
            "of the important results hidden."
        )
    return points


def _rivals(run: RunTables) -> list[Contest]:
    """List the contests that omit something, and that the run paired with the headline."""
    if run.headline not in run.omitting:
        return []
    return [each for each in run.omitting if run.is_paired(run.headline, each) and not run.is_swept(each)]


def _trade(run: RunTables, ours: Contest, rival: Contest, rival_name: str = "") -> str:
    """Say in one sentence on which errors `ours` is clearly better than `rival`, and on which it is worse."""
    rival_name = rival_name or str(rival)
    reduction = common_reduction(run, [ours, rival])
    if isnan(reduction):
        return f"No settings of {ours} and {rival_name} omit the same share, so they are not compared."
    pairs = {metric: paired(run, ours, rival, metric) for metric in ERRORS}
    gains, losses = _errors(pairs, "better"), _errors(pairs, "worse")
    opening = f"With {percent(reduction)} of {run.counted} omitted by both, {ours}"
    if gains and losses:
        return f"{opening} beats {rival_name} on {gains}, at the price of more {losses}."
    if gains:
        return f"{opening} beats {rival_name} on {gains}, and is clearly worse on no error."
    if losses:
        return f"{opening} loses to {rival_name} on {losses}, and is clearly better on no error."
    return f"{opening} is not clearly better or worse than {rival_name} on any error."


def _errors(pairs: Comparisons, direction: Direction) -> str:
    """List the errors that came out in one direction with both sides' figures, or give "" if none did."""
    named = [
        f"{NAMES[metric]} ({formatted(pair.ours)} against {formatted(pair.theirs)})"
        for metric, pair in pairs.items()
        if pair.direction == direction
    ]
    return listed(named) if named else ""
