"""What a run recommends, and why. The report and the terminal both say it from here."""

from math import isnan
from pathlib import Path

from ...common.wording import listed
from ..evaluation.risk import RATES
from ..stored.statement import RiskStatement
from .formatting import estimate, formatted, percent
from .run_tables import Row, RunTables, with_error_bounds

_FEW = 30
_HIDDEN = {
    "important_hidden": "important results",
    "new_criticals_hidden": "new critical results",
    "changes_hidden": "sharp changes",
}


def seeds_certified(statements: list[RiskStatement]) -> str:
    """Count the seeds whose risk stands, such as "2 of 3 (1 withdrawn)"."""
    text = f"{sum(each.stands for each in statements)} of {len(statements)}"
    if withdrawn := sum(each.check.withdrawn for each in statements):
        text += f" ({withdrawn} withdrawn)"
    if all(each.withheld for each in statements):
        text += ": check everything"
    return text


def small_cohort(run: RunTables) -> list[str]:
    """Warn that the judged patients are too few for any verdict, if they are."""
    warning = f"This cohort is tiny. With {run.patients}, no verdict, win or loss here is to be relied on."
    return [warning] if run.patient_count < _FEW else []


def in_brief(run: RunTables) -> list[str]:
    """Say what to do, and what that would omit and hide. An evaluation first says whether its limits held."""
    return [*evaluation(run), advice(run), _outcome(run)]


def evaluation(run: RunTables) -> list[str]:
    """Say whether the stated limits held, and name the run and both cohorts, if the run is an evaluation."""
    if not run.provenance.evaluates:
        return []
    origin = (
        f"The models and settings of the run {Path(run.provenance.evaluates).name}, which was fitted on "
        f"{run.fitted_on}, were applied unchanged to {run.judged}."
    )
    return [_limits_here(_first_statement(run)), origin]


def advice(run: RunTables) -> str:
    """Recommend one policy and setting, or else to check everything."""
    statement = _first_statement(run)
    if not statement:
        return f"The recommendation is to check everything, since {run.headline} cannot be certified."
    if not statement.stands:
        return f"The recommendation is to check everything: {statement.withheld or 'no risk is stated'}."
    rates, limits = statement.test_rates, statement.risk.limits
    limits_held = all(rates.get(name, 1) <= limit for name, limit in limits.items())
    if run.provenance.evaluates and (small_cohort(run) or not limits_held):
        return f"Evaluate more patients before relying on {_name(run)} at its certified setting."
    return f"The recommendation is {_name(run)}, at its certified setting."


def reasons(run: RunTables) -> list[str]:
    """Say why the answer is about this policy, and how its setting came about."""
    statements = run.risk_statements(run.headline)
    if not statements:
        return []
    risk = run.config.risk
    limits = listed(f"{percent(limit)} {RATES[name].label}" for name, limit in risk.limits.items())
    stated = f"at most {limits} for the average patient, with {percent(risk.confidence)} confidence"
    seeds = f" Seeds with a stated risk: {seeds_certified(statements)}." if len(statements) > 1 else ""
    if not statements[0].stands:
        return [f"A setting must keep to the stated risk: {stated}. Its own section says more.{seeds}"]
    if run.headline != run.planned:
        policy = (
            f"{run.planned} passed the stated risk at no setting. Of the policies that did, this one omitted "
            "most, with guarded ones put first. Each was tested alone, so confirm it on new patients."
        )
    else:
        policy = "it was the config's choice before any result was known, and it passed the stated risk."
    if run.standing(run.headline)["guarded"]:
        policy += " Its guards check a dangerous lab whatever it predicts."
    else:
        policy += " It has no guards, so nothing overrules it when a lab is dangerous."
    setting = (
        f"it omits the most of those that kept {statements[0].certificate.calibration_patients:,} past "
        f'patients to {stated}. Its name is "risk", and its value is {_certified_row(run)["setting"]:.3g}. '
        "The shares omitted and hidden above pool all results, so long stays weigh more in them."
    )
    if seeds:
        setting += f" They are those of seed {run.config.seed}.{seeds}"
    points = [f"Why this policy: {policy}", f"Why this setting: {setting}"]
    if not run.provenance.evaluates:
        points.append(f"{run.patients.capitalize()} then tested it. {_limits_here(statements[0])}")
    return points


def _outcome(run: RunTables) -> str:
    """Say what the headline contest omitted and hid: at its certified setting, or else at the target's."""
    statement = _first_statement(run)
    where = "On these patients" if run.provenance.evaluates else f"On {run.judged}"
    if statement and statement.stands:
        return _figures(run, f"{where} it", _certified_row(run))
    subject = f"{where}, {_name(run)}"
    if run.standing(run.headline)["reduction"] > 0:
        subject += f", tuned for the target of {run.target},"
    return _figures(run, subject, run.standing(run.headline))


def _first_statement(run: RunTables) -> RiskStatement | None:
    """Give the headline contest's statement in the first seed, whose models give advice."""
    return next(iter(run.risk_statements(run.headline)), None)


def _name(run: RunTables) -> str:
    return f"{run.headline.predictor} with {run.policy_label(run.headline)}"


def _certified_row(run: RunTables) -> Row:
    board = with_error_bounds(run.rows("leaderboard", [run.headline]))
    is_wanted = (board["seed"] == run.config.seed) & (board["tuned_for"] == "risk")
    return board.loc[is_wanted].to_dict("records")[0]


def _limits_here(statement: RiskStatement | None) -> str:
    """Say whether the stated limits held among the patients that the run is judged on."""
    if not statement or statement.certificate.certified_reduction is None:
        return "The run states no limits that could be tested here."
    limits, rates = statement.risk.limits, statement.test_rates
    if statement.check.contradicted:
        finding = "The stated limits did not hold"
    elif not rates:
        return "These patients had no result that could test the stated limits."
    elif any(rate > limits[name] for name, rate in rates.items()):
        finding = "The stated limits were exceeded, though within chance"
    elif len(rates) < len(limits):
        finding = "The stated limits held, as far as these patients can test them"
    else:
        finding = "The stated limits held"
    if not rates:
        return f"{finding}."
    figures = (
        f"{rate:.1%} {RATES[name].label} (limit {percent(limits[name])})" for name, rate in rates.items()
    )
    return f"{finding}: the average patient had {listed(figures)}."


def _figures(run: RunTables, subject: str, row: Row) -> str:
    if not row["reduction"] > 0:
        return f"{subject} omitted nothing, so it saved nothing and hid nothing."
    saved = f"{subject} omitted {formatted(row['reduction'])} of the ordered tests"
    if run.config.actions == "panels":
        saved += (
            f", which saved {formatted(row['cost_avoided'])} of their price and "
            f"{formatted(row['needles_avoided'])} of the needles"
        )
    errors = f"It called {estimate(row, 'wrong_calls')} of the omitted results wrongly"
    counted = [name for name in _HIDDEN if not isnan(row[name])]
    if counted:
        errors += f", and hid {listed(f'{estimate(row, name)} of the {_HIDDEN[name]}' for name in counted)}"
    return f"{saved}. {errors}."
