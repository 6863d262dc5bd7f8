"""A finished run, as text for the terminal."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from ...cohorts.cohort import SYNTHETIC
from ...common.paths import RunPaths
from ...common.wording import listed
from ..config import Config, advising_predictor
from ..stored.results import StoredResults, read_results
from ..stored.standings import with_target_reached
from . import recommendation
from .answer import warnings
from .benchmark import benchmark_summary
from .claims import count_verdicts, judge_claims
from .committee import what_to_do
from .notices import data_notices
from .rivals import who_won
from .run_tables import RunTables

_PERCENT = {
    "reduction": "omitted",
    "wrong_calls": "wrong calls",
    "transitions_missed": "transitions missed",
    "new_criticals_hidden": "new criticals hidden",
    "changes_hidden": "changes hidden",
    "important_hidden": "important hidden",
}
_STEWARDSHIP_PERCENT = {
    "panels_avoided": "panels avoided",
    "cost_avoided": "cost avoided",
    "needles_avoided": "needles avoided",
    "important_hidden": "important hidden",
    "new_criticals_hidden": "new criticals hidden",
}


def summarise(run: Path) -> str:
    """Write a finished run's leaderboard and stated risk, and end with who won and what to try next."""
    results = read_results(run)
    config, provenance = results.config, results.config.provenance
    assert provenance, "a saved config has one"
    lines = []
    if provenance.source == SYNTHETIC:
        lines.append("SYNTHETIC DATA: nothing here is a clinical finding.")
    if provenance.trained_on == SYNTHETIC != provenance.source:
        lines.append("The models were trained on SYNTHETIC data.")
    if config.compares_policies:
        lines += _comparison(results)
    elif config.study == "benchmark":
        lines += benchmark_summary(results)
    else:
        lines += _companion(results.tables["leaderboard"])
    return "\n".join([*lines, *_next_steps(config, RunPaths(run))])


def _comparison(results: StoredResults) -> list[str]:
    config, tables = results.config, results.tables
    # Worked out here, since a run of format 1 did not store it.
    target = config.target_reduction, config.target_metric
    standings = with_target_reached(tables["standings"], tables["frontier"], *target)
    run = RunTables(StoredResults(config, tables | {"standings": standings}))
    lines = data_notices(run.provenance, tables)
    who = f"{run.patient_count:,} test" if run.provenance.split == "test" else f"all {run.patient_count:,}"
    lines += [
        f"Leaderboard on {who} patients ({run.cohort_name}), mean of {config.seeds} seed(s)",
        "",
        _leaderboard(run),
        "",
    ]
    lines += _stated_risk(run)
    # Nor did it count the important results that the ending goes by.
    return [*lines, *_ending(run), ""] if "important_hidden" in standings else lines


def _ending(run: RunTables) -> list[str]:
    """Say who won and what to do, as the report's opening does."""
    lines = warnings(run)
    if run.config.study == "stewardship":
        return [*lines, *recommendation.evaluation(run), what_to_do(run)]
    if run.config.study == "paper":
        return [*lines, *recommendation.evaluation(run), count_verdicts(judge_claims(run))]
    return [*lines, *recommendation.in_brief(run), *who_won(run)]


def _companion(board: pd.DataFrame) -> list[str]:
    """Write a companion study's scores, and name the model with the highest of its first AUROC."""
    shown = board.drop(columns=["data", *board.filter(regex="_(low|high)$").columns])
    lines = [shown.to_string(index=False, na_rep="-", float_format="{:.3f}".format), ""]
    score = board.filter(regex="auroc$").columns[0]
    fair = board.loc[~board["model"].str.contains("uses the outcome")].dropna(subset=score)
    if len(fair):
        best = fair.loc[fair[score].idxmax()]
        low, high = best[f"{score}_low"], best[f"{score}_high"]
        name = str(score).replace("auroc", "AUROC").replace("_", " ")
        lines += [
            f"Highest {name}: {best['model']}, {best[score]:.3f} (95% interval {low:.3f} to {high:.3f}).",
            "",
        ]
    return lines


def _next_steps(config: Config, paths: RunPaths) -> list[str]:
    """List the files to read and the commands to try."""
    assert config.provenance
    run = shlex.quote(str(paths.root))
    files = {"Report": paths.report, "Page for a committee": paths.committee, "Rules": paths.rules}
    files["Missed cases"] = paths.missed
    steps = {label: str(path) for label, path in files.items() if path == paths.report or path.is_file()}
    trains = not (config.provenance.evaluates or config.is_fixed)
    if trains:
        steps["Training curves"] = f"tensorboard --logdir {shlex.quote(str(paths.tensorboard))}"
    if config.compares_policies and advising_predictor(config):
        steps["Step through a stay"] = f"drawless serve {run}"
    if config.provenance.source == SYNTHETIC:
        steps["Try your own data"] = "drawless run stewardship --data PATH"
    elif config.compares_policies and trains:
        steps["Test it on other data"] = f"drawless evaluate {run} --data PATH --out DIR"
    width = max(map(len, steps)) + 1
    return ["Next:", *(f"  {label + ':':<{width}} {step}" for label, step in steps.items())]


def _leaderboard(run: RunTables) -> str:
    """Write the leaderboard, with each predictor's best return first and policies that see results last."""
    board = _board(run.tables["standings"])
    board["place"] = board.index.get_level_values("predictor").map(list(run.config.predictors).index)
    board = board.sort_values(["place", "ceiling", "best"], ascending=[True, True, False])
    shown = _as_text(board, run.config)
    notes = [f"Shares are at the setting tuned on other patients to omit {run.target} of {run.counted}."]
    if "best return" in shown:
        notes[0] += " The return a stay is at the one tuned for return."
    if short := _short_of_target(board, run.config.target_metric):
        notes.append(f"The target of {run.target} was not reached by {listed(short)}.")
    if "source_standings" in run.tables:
        source = _as_text(_board(run.tables["source_standings"]), run.config)
        shown += " (" + source.reindex(index=shown.index, columns=shown.columns, fill_value="-") + ")"
        notes.append("In brackets: on the run's own test patients.")
    shown = shown.reset_index()
    shown["policy"] += np.select([board["ceiling"], board["guarded"]], [" (sees results)", " (guarded)"], "")
    return "\n".join([shown.to_string(index=False), "", *notes])


def _short_of_target(board: pd.DataFrame, metric: str) -> list[str]:
    """Name each contest that fell short, with the share that it reached."""
    return [
        f"{row['predictor']} with {row['policy']} ({row[metric]:.1%})"
        for row in board.reset_index().to_dict("records")
        if not row["target_reached"]
    ]


def _board(standings: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each contest's standing at the target reduction, and its `best` return."""
    standings = standings.set_index(["predictor", "policy"])
    best = standings.loc[standings["tuned_for"] == "return", "mean_return"]
    return standings.loc[standings["tuned_for"] == "reduction"].assign(best=best)


def _as_text(board: pd.DataFrame, config: Config) -> pd.DataFrame:
    titles = _STEWARDSHIP_PERCENT if config.study == "stewardship" else _PERCENT
    # A run of format 1 did not count important results.
    columns = {title: board[name].map("{:.1%}".format) for name, title in titles.items() if name in board}
    if config.study != "stewardship":
        columns["best return"] = board["best"].map("{:.2f}".format)
    return pd.DataFrame(columns).replace("nan%", "-")


def _stated_risk(run: RunTables) -> list[str]:
    """State the headline contest's risk in the first seed, if its policy can hold one."""
    statements = run.risk_statements(run.headline)
    if not statements:
        return []
    statement, heading = statements[0], f"{run.headline}, seed {run.config.seed}"
    if statement.stands:
        heading += f", certified at {statement.certificate.certified_reduction:.1%} of the tests omitted"
    return [f"For {heading}:", statement.text, ""]
