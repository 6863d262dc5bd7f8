"""The report's section on what 1,000 stays are spared."""

from ..evaluation.suppression import FEWEST_PATIENTS
from .formatting import estimate
from .page import Section, Table
from .run_tables import RunTables, bounded, contests_of

_SAVED = ("tests", "panels", "tubes", "draws", "needles", "millilitres", "money")
_RULES = (
    "Money counts only where a whole panel is omitted. A tube counts only if no test needs it, and a needle "
    "only if no blood test at all is left in the draw, including those that Drawless does not decide."
)
_NO_OTHER_TESTS = (
    "This source shows no blood tests beyond these panels. If others were taken in the same draws, the "
    "needles and blood spared are overstated."
)


def savings(run: RunTables) -> Section | None:
    """Make the section on the tests, needles, blood and money that 1,000 stays are spared."""
    if not run.omitting or run.too_few:
        return None
    details, currency = run.averaged("details", run.omitting), run.config.savings.currency
    saved = bounded(*(f"{name}_saved" for name in _SAVED))
    details = details.round(dict.fromkeys(saved, 0)).astype(dict.fromkeys(saved, int))
    row = details.to_dict("records")[contests_of(details).index(run.headline)]
    shares = run.standing(run.headline)
    figures = (
        f"For 1,000 stays, {run.headline}, tuned to the target, omits {row['tests_saved']:,} tests. That "
        f"saves {row['money_saved']:,} {currency}, or {estimate(shares, 'cost_avoided')} of the price of the "
        f"panels ordered after a stay's first draw, and {row['millilitres_saved']:,} mL of blood. It omits "
        f"every lab of {row['draws_saved']:,} draws and spares {row['needles_saved']:,} needles, or "
        f"{estimate(shares, 'needles_avoided')} of those later draws."
    )
    source = run.tables["source"].to_dict("records")[0]
    rules = _RULES if source["shows_other_tests"] else f"{_RULES} {_NO_OTHER_TESTS}"
    caption = f"For 1,000 stays at the target reduction. Money is in {currency}."
    by_policy = Table(
        "savings", run.marked(details, saved), caption, grouped="predictor", folded="For each policy"
    )
    caption = f"From the config, whose defaults are round figures for illustration. Prices are in {currency}."
    panels = Table("panels", run.tables["panels"], caption, decimals={"price": 2}, folded="Prices and tubes")
    left_out = _left_out(source["stays"], source["stays_left_out"], source["stays_rounded"])
    return Section("Savings", [figures, rules, left_out, by_policy, panels])


def _left_out(stays: int, left_out: int, is_rounded: bool) -> str:
    """Say how many of the source's stays a figure for 1,000 stays does not speak of."""
    if not (left_out or is_rounded):
        return f"All of the source's {stays:,} stays could be replayed."
    count = f"{left_out:,} of the source's {stays:,} stays"
    if is_rounded and left_out:
        count = f"about {left_out:,} of the source's roughly {stays:,} stays"
    elif is_rounded:
        count = f"fewer than {FEWEST_PATIENTS} of the source's stays"
    return (
        "These are figures for 1,000 stays that can be replayed, and not for 1,000 admissions. They leave "
        f"out {count}, such as those with too few labs or draws."
    )
