"""The paper's claims, each with what the run measured and a verdict that follows from it."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Literal, NamedTuple, get_args

import pandas as pd

from ...common.wording import listed
from .formatting import NAMES, difference, formatted, percent
from .pairing import Direction, PairedComparison, paired
from .published import LITTLE, MOST_OMITTED
from .run_tables import PAPER, Contest, RunTables

Verdict = Literal["held", "partly held", "failed", "unclear", "not tested"]
Pairs = Sequence[tuple[Contest, Contest]]
LABS_ONLY = Contest("lstm-labs")
GREEDY = (Contest("lstm-labs", "greedy-predicted"), Contest("lstm-labs", "greedy-last"))
RANDOM, FLIPPED, ADDED_BACK = (Contest("lstm", policy) for policy in ("random", "flipped", "added-back"))
_FAR = 2
_GREEDY_REDUCTIONS = (0.1, 0.2, 0.3, 0.4, 0.5)
_MARGIN = f"{100 * LITTLE:g} points"


class Judgement(NamedTuple):
    """The verdict on one claim, the figures and intervals that decide it, and what they had to show."""

    verdict: Verdict
    measured: str
    holds_if: str = ""


_ABSENT = Judgement("not tested", "The run lacks a model or policy that this needs, or it omitted nothing.")


def judge_claims(run: RunTables) -> dict[str, Judgement]:
    """Judge each of the paper's claims on a run of the `paper` config."""
    corruption = _variants(("lstm-labs", "lstm-labs-uncorrupted"), ("lstm", "lstm-uncorrupted"))
    vitals = _variants(("lstm-vitals", "lstm-labs"), ("lstm-all", "lstm"))
    self_feeding = _variants(("lstm", "self-feeding"))
    more_corruption = _variants(("lstm-corruption-15", "lstm"), ("lstm-corruption-25", "lstm"))
    learning_rates = _variants(("lstm-rate-1e-4", "lstm-rate-5e-3"))
    return {
        "corruption helps": _fewer_errors(corruption, run),
        "vitals add little": _vitals(vitals, run),
        "the labs-only model beats the greedy baselines on transitions when over 40% are checked": _greedy(
            run
        ),
        "the best model beats self-feeding on abnormality": _fewer_errors(self_feeding, run),
        "random omission is far worse": _random(run),
        "adding checks back does no harm": _no_harm([(ADDED_BACK, PAPER)], run),
        "flipping decisions does harm": _fewer_errors([(PAPER, FLIPPED)], run),
        "haemoglobin, platelets and magnesium are omitted most": _most_omitted(run),
        "time gaps and demographics help": _fewer_errors(_variants(("lstm", "lstm-labs")), run),
        "corruption of 15% or 25% does about as well as 5%": _within(more_corruption, run, -LITTLE, LITTLE),
        "a learning rate of 1e-4 beats 5e-3": _fewer_errors(learning_rates, run),
    }


def count_verdicts(claims: Mapping[str, Judgement]) -> str:
    """Sum the verdicts up in a sentence, such as "Of the paper's 11 claims, 9 held and 2 failed."."""
    verdicts = [judgement.verdict for judgement in claims.values()]
    counts = []
    for verdict in get_args(Verdict):
        count = verdicts.count(verdict)
        if count and verdict in ("unclear", "not tested"):
            counts.append(f"{count} {'is' if count == 1 else 'are'} {verdict}")
        elif count:
            counts.append(f"{count} {verdict}")
    return f"Of the paper's {len(claims)} claims, {listed(counts)}."


def _variants(*pairs: tuple[str, str]) -> Pairs:
    """Pair the threshold policies of predictors that are given by name."""
    return [(Contest(ours), Contest(theirs)) for ours, theirs in pairs]


def _verdict(directions: Sequence[Direction]) -> Verdict:
    """Give the verdict from whether each comparison came out for the claim, against it, or neither."""
    if "better" in directions:
        return "held" if set(directions) == {"better"} else "partly held"
    return "failed" if "worse" in directions else "unclear"


def _has_all(run: RunTables, pairs: Pairs) -> bool:
    return all(contest in run.omitting for pair in pairs for contest in pair)


def _in_words(pair: tuple[Contest, Contest], compared: PairedComparison) -> str:
    """Write one comparison of an error rate, with the reduction that it was made at."""
    ours, theirs = (each.predictor if each.policy == PAPER.policy else each.policy for each in pair)
    if isnan(compared.ours - compared.theirs):
        return f"{ours} and {theirs} cannot be compared at equal reduction"
    return (
        f"at {percent(compared.reduction)} omitted, {ours} {formatted(compared.ours, places=2)} against "
        f"{theirs} {formatted(compared.theirs, places=2)}, a difference of "
        f"{difference(compared.difference, 'wrong_calls')}"
    )


def _wrong_calls(run: RunTables, pairs: Pairs) -> tuple[list[PairedComparison], str]:
    """Compare each pair's wrong calls at equal reduction, and say what was measured."""
    compared = [paired(run, *pair, "wrong_calls") for pair in pairs]
    return compared, f"Wrong calls: {'; '.join(map(_in_words, pairs, compared))}."


def _fewer_errors(pairs: Pairs, run: RunTables) -> Judgement:
    if not _has_all(run, pairs):
        return _ABSENT
    compared, text = _wrong_calls(run, pairs)
    return Judgement(_verdict([each.direction for each in compared]), text, "each interval is below 0")


def _within(pairs: Pairs, run: RunTables, least: float, most: float) -> Judgement:
    """Judge that each pair's difference in wrong calls lies between `least` and `most`, which are margins."""
    if not _has_all(run, pairs):
        return _ABSENT
    compared, text = _wrong_calls(run, pairs)
    directions: list[Direction] = []
    for _, low, high in (each.difference for each in compared):
        if run.too_few:
            directions.append("unclear")
        elif least < low and high < most:
            directions.append("better")
        else:
            directions.append("worse" if high < least or low > most else "unclear")
    sides = {f"above -{_MARGIN}": least > -1, f"below +{_MARGIN}": most < 1}
    needed = listed(side for side, applies in sides.items() if applies)
    return Judgement(_verdict(directions), text, f"each interval is {needed}")


def _no_harm(pairs: Pairs, run: RunTables) -> Judgement:
    return _within(pairs, run, -1, LITTLE)


def _vitals(pairs: Pairs, run: RunTables) -> Judgement:
    recorded = run.tables["cohort"]["has_vitals"].to_numpy().any()
    return _within(pairs, run, -LITTLE, 1) if recorded else Judgement("not tested", "The data has no vitals.")


def _greedy(run: RunTables) -> Judgement:
    """Judge along the curves, at each reduction against the baseline that is the harder to beat there."""
    pairs = [(LABS_ONLY, rival) for rival in GREEDY]
    if not _has_all(run, pairs):
        return _ABSENT
    directions: list[Direction] = []
    parts = []
    for reduction in _GREEDY_REDUCTIONS:
        both = [(pair, paired(run, *pair, "transitions_missed", reduction)) for pair in pairs]
        pair, compared = max(both, key=lambda each: _hardness(each[1]))
        directions.append(compared.direction)
        parts.append(_in_words(pair, compared))
    text = f"{NAMES['transitions_missed'].capitalize()}, against the stronger baseline: {'; '.join(parts)}."
    return Judgement(_verdict(directions), text, "each interval is below 0")


def _hardness(compared: PairedComparison) -> tuple[int, float]:
    return ("better", "unclear", "worse").index(compared.direction), compared.difference.high


def _random(run: RunTables) -> Judgement:
    pairs = [(RANDOM, PAPER)]
    if not _has_all(run, pairs):
        return _ABSENT
    (compared,), text = _wrong_calls(run, pairs)
    times, low, high = compared.ratio
    if not isnan(low):
        bounds = f"at least {low:.1f}" if isnan(high) else f"{low:.1f} to {high:.1f}"
        text += f" That is {times:.1f} times as many ({bounds})."
    verdict: Verdict = "failed" if compared.direction == "better" else "unclear"
    if compared.direction == "worse":
        verdict = "held" if low >= _FAR else "partly held"
    return Judgement(verdict, text, f"random makes clearly at least {_FAR} times as many")


def by_lab(run: RunTables) -> pd.DataFrame:
    """Tabulate the paper's method by lab at the target reduction, with the most omitted lab first."""
    groups = run.averaged("subgroups", [PAPER], "by", "group").query("by == 'lab'")
    return groups.rename(columns={"group": "lab"}).sort_values(
        "omitted_results", ascending=False, kind="stable"
    )


def _most_omitted(run: RunTables) -> Judgement:
    if PAPER not in run.omitting:
        return _ABSENT
    if {"lab", "every row"} & set(run.tables["withheld"].query("table == 'subgroups'")["part"]):
        return Judgement("not tested", "Some labs were measured in too few patients to be shown.")
    labs = by_lab(run)
    counts = {
        row["lab"]: [row["results"] * row[f"reduction{end}"] for end in ("", "_low", "_high")]
        for row in labs.to_dict("records")
    }
    claimed = ["Hct" if lab == "Hgb" and lab not in counts else lab for lab in MOST_OMITTED]
    if absent := [lab for lab, name in zip(MOST_OMITTED, claimed, strict=True) if name not in counts]:
        return Judgement("not tested", f"The data has no {listed(absent)}.")
    directions: list[Direction] = []
    for lab in claimed:
        _, low, high = counts[lab]
        others = [bounds for other, bounds in counts.items() if other != lab]
        surely_ahead = sum(other_low > high for _, other_low, _ in others)
        perhaps_ahead = sum(other_high >= low for _, _, other_high in others)
        if surely_ahead >= len(claimed):
            directions.append("worse")
        else:
            directions.append("better" if perhaps_ahead < len(claimed) else "unclear")
    shown = [lab for place, lab in enumerate(counts) if place <= len(claimed) or lab in claimed]
    figures = listed("{} {:,.0f} ({:,.0f} to {:,.0f})".format(lab, *counts[lab]) for lab in shown)
    text = f"Results omitted at the target's setting, most first, of {len(counts)} labs: {figures}."
    return Judgement(_verdict(directions), text, "each of the three is clearly among the first three")
