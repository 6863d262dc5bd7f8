"""The setting that advice is given at, and what can honestly be said of its risk."""

import math
from typing import NamedTuple

from ...agents.registry import saved_settings
from ...agents.thresholds import CHECK_EVERYTHING
from ...common.errors import DrawlessError
from ...common.paths import RISK_FILE, RunPaths
from ...common.store import reading
from ..config import Config
from ..stored.folder import RunFolder
from ..stored.results import read_table
from ..stored.standings import with_target_reached
from ..stored.statement import one_row, saved_statement

SETTINGS = ("risk", "reduction", "return")
_OTHER_SETTING = "You can choose another setting, for which no risk is stated."
_TARGETS = {"reduction": "results", "panels_avoided": "panels", "cost_avoided": "the cost"}


class AdviceSetting(NamedTuple):
    """A setting to advise at, and the statement to show beside the advice."""

    setting: float
    statement: str
    withheld: str = ""
    """Why every lab is checked, where the stated risk was not certified or was withdrawn."""


def resolve_setting(run: RunFolder, predictor: str, policy: str, setting: str | float) -> AdviceSetting:
    """Resolve the setting that a user asked for.

    Args:
        run: A finished run.
        predictor: The predictor that advises, in the run's first seed.
        policy: Its policy.
        setting: One of `SETTINGS`, or a number.
    """
    paths, config = run.paths, run.config
    number = None if setting in SETTINGS else _number(setting)
    folder, spec = paths.policy(config.seed, predictor, policy), config.policies[policy]
    settings = saved_settings(folder)
    if spec.kind == "rules" and "risk" not in settings:
        return AdviceSetting(0, "No risk is stated: the rules are applied as they were written.")
    if number is not None:
        return AdviceSetting(number, f"No risk is stated: you chose the setting {number:g}.")
    if setting == "risk" and "risk" not in settings:
        why = f"no risk can be stated for '{policy}'"
        return AdviceSetting(CHECK_EVERYTHING, f"Check everything: {why}. {_OTHER_SETTING}", why)
    with reading(folder):
        tuned = settings[str(setting)]
    if setting == "risk":
        # A policy that was searched on the run's own patients cannot be certified on them too.
        if config.cross_validates and not (folder / RISK_FILE).is_file():
            return _aimed_at_risk(tuned)
        statement = saved_statement(run, predictor, policy, config.seed)
        if not statement.withheld:
            return AdviceSetting(tuned, statement.text)
        return AdviceSetting(CHECK_EVERYTHING, f"{statement.text} {_OTHER_SETTING}", statement.withheld)

    chosen = "No risk is stated: you chose the setting that was tuned"
    if setting == "return":
        return AdviceSetting(tuned, f"{chosen} for the best return on past records.")
    target = f"{100 * config.target_reduction:g}% of {_TARGETS[config.target_metric]}"
    text = f"{chosen} to omit {target} on past records."
    reached = _reduction_if_short(paths, config, predictor, policy)
    if reached is not None:
        text += f" That target was not reached: it omitted {reached:.1%} on the test patients."
    return AdviceSetting(tuned, text)


def _aimed_at_risk(tuned: float) -> AdviceSetting:
    if tuned == CHECK_EVERYTHING:
        why = "no setting held the risk"
        return AdviceSetting(tuned, f"Check everything: in this run, {why}. {_OTHER_SETTING}", why)
    statement = (
        "No risk is certified: the setting aims at the run's stated risk, but the policy was learned from "
        "the same patients. The run's report gives its misses on patients that it was learned without."
    )
    return AdviceSetting(tuned, statement)


def _reduction_if_short(paths: RunPaths, config: Config, predictor: str, policy: str) -> float | None:
    """Give the share omitted on the test patients, if it fell short of the target."""
    metric = config.target_metric
    with reading(paths.root):
        frontier = read_table(paths.table("frontier"))
        board = with_target_reached(read_table(paths.leaderboard), frontier, config.target_reduction, metric)
        row = one_row(board, predictor=predictor, policy=policy, seed=config.seed, tuned_for="reduction")
        return None if row["target_reached"] else float(row[metric])


def _number(setting: str | float) -> float:
    try:
        number = float(setting)
    except ValueError:
        number = math.nan
    if not 0 <= number < 1e6:
        raise DrawlessError(f"the setting is {', '.join(SETTINGS)} or a number from 0 up, not '{setting}'")
    return number
