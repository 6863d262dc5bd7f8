"""From the jobs' scores to a run's tables."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ...cohorts import flow
from ...cohorts.cohort import SYNTHETIC
from ...common.paths import HISTORY_FILE, RISK_FILE, RunPaths
from ...common.store import reading
from ..evaluation.breakdowns import WAITS
from ..evaluation.metrics import SHOWN_COUNTS
from ..evaluation.suppression import blanked, is_small, suppressed_flow
from ..report.export import export_table
from ..report.limits import limits_table
from ..report.missed import write_missed
from ..stored.folder import RunFolder
from ..stored.standings import over_seeds, with_target_reached
from .description import describe_panels, describe_source, describe_split
from .writing import private_file

KEYS = ["predictor", "policy", "seed"]
_SCORED = (
    "leaderboard",
    "frontier",
    "train_frontier",
    "subgroups",
    "calibration",
    "details",
    "audit",
    "lab_fit",
    "orders",
    "kept_needles",
    "order_rules",
)


def collect(run: RunFolder) -> dict[str, pd.DataFrame]:
    """Gather every table of the run, by name. None holds a patient's row, or describes a small group."""
    scored = {name: list(_scored(run, name)) for name in _SCORED}
    tables = {name: pd.concat(parts, ignore_index=True) for name, parts in scored.items() if parts}
    board = tables["leaderboard"]
    tables["leaderboard"] = board.loc[:, [*KEYS, "tuned_for", *board.columns.drop([*KEYS, "tuned_for"])]]
    tables["standings"], tables["differences"] = over_seeds(run, board)
    for name in ("leaderboard", "standings"):
        target, metric = run.config.target_reduction, run.config.target_metric
        tables[name] = with_target_reached(tables[name], tables["frontier"], target, metric)
    for name in ("leaderboard", "frontier", "standings"):
        tables[name] = _labelled(tables[name], run)
    tables["history"], tables["risk"] = _history(run), _risks(run)
    tables["flow"] = flow(run.config.data, run.config.max_draws)
    tables["cohort"], tables["labs"] = describe_split(run)
    if (inventory := run.episodes(run.provenance.split).inventory) is not None:
        tables["export"] = export_table(inventory)
    tables["source"], tables["panels"] = describe_source(run, tables["flow"]), describe_panels(run)
    tables["limits"] = limits_table(run.catalogue)
    return _without_small_groups(tables, run.provenance.split)


def _without_small_groups(tables: dict[str, pd.DataFrame], judged: str) -> dict[str, pd.DataFrame]:
    """Return the tables as they may be shared, with one more, `withheld`, that says what they lack."""
    tables = dict(tables)
    people, labs, groups, details = (tables[name] for name in ("cohort", "labs", "subgroups", "details"))
    patients = people.set_index("split")["patients"].to_dict()
    tables["flow"] = shown_flow = suppressed_flow(tables["flow"], sum(patients.values()))
    tables["subgroups"] = groups.loc[~groups["withheld"]].drop(columns="withheld")
    # A mean over only some of the seeds would not fit the count beside it.
    untimed = details["never_checked"].isna().groupby([details["predictor"], details["policy"]])
    untimed = untimed.transform("any").to_numpy()
    tables["details"] = blanked(details, untimed, list(WAITS))

    withheld = {
        "flow": shown_flow.loc[shown_flow["patients"].isna(), "rule"],
        "cohort": people.loc[people["results"].isna(), "split"],
        "labs": labs.loc[labs["results"].isna(), "split"],
        "subgroups": groups.loc[groups["withheld"], "by"],
        "details": ["the wait for a check"] if untimed.any() else [],
    }
    # A policy's scores stay, since they are what the run is for. What they tell of the patients does not.
    for split, names in ((judged, ("leaderboard", "frontier", "standings")), ("train", ("train_frontier",))):
        for name in names:
            if name in tables and is_small(patients.get(split, 0)):
                revealing = [
                    column for column in tables[name] if column in SHOWN_COUNTS or "prevalence" in column
                ]
                tables[name] = tables[name].assign(**dict.fromkeys(revealing, np.nan))
                withheld[name] = ["counts and prevalence"]
    for name in ("subgroups", "calibration", "details", "audit"):
        if name in tables and is_small(patients[judged]):
            tables[name], withheld[name] = tables[name].iloc[:0], ["every row"]
    rows = [(name, part) for name, parts in withheld.items() for part in dict.fromkeys(parts)]
    return tables | {"withheld": pd.DataFrame(rows, columns=["table", "part"])}


def write_decisions(run: RunFolder, path: Path) -> None:
    """Write every policy's decisions to one Parquet file, in parts since they can outgrow memory."""
    tables = (
        pa.Table.from_pandas(part.assign(data=run.provenance.source), preserve_index=False)
        for part in _scored(run, "decisions")
    )
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_missed_cases(run: RunFolder, staged: RunPaths) -> None:
    """Write the table and the page of the hidden important results, if a policy has listed them."""
    parts = [list(_scored(run, name)) for name in ("missed", "courses")]
    if all(parts):
        missed, courses = (pd.concat(each, ignore_index=True) for each in parts)
        table, page = private_file(staged.missed), private_file(staged.missed_page)
        write_missed(missed, courses, table, page, synthetic=run.provenance.source == SYNTHETIC)


def _keys(run: RunFolder) -> Iterator[tuple[str, str, int]]:
    return ((*pair, seed) for pair in run.config.pairs for seed in run.config.seed_range)


def _keyed(frame: pd.DataFrame, *key: object) -> pd.DataFrame:
    return frame.assign(**dict(zip(KEYS, key, strict=True))).loc[:, [*KEYS, *frame.columns]]


def _scored(run: RunFolder, name: str) -> Iterator[pd.DataFrame]:
    for predictor, policy, seed in _keys(run):
        if (path := run.paths.scores(seed, predictor, policy) / f"{name}.parquet").is_file():
            with reading(path):
                frame = pd.read_parquet(path)
            yield _keyed(frame, predictor, policy, seed)


def _labelled(frame: pd.DataFrame, run: RunFolder) -> pd.DataFrame:
    config, pairs = run.config, list(zip(frame["predictor"], frame["policy"], strict=True))
    return frame.assign(
        guarded=[policy in config.predictors[predictor].guarded for predictor, policy in pairs],
        ceiling=[config.policy_kind(policy).sees_truth for _, policy in pairs],
        data=run.provenance.source,
    )


def _history(run: RunFolder) -> pd.DataFrame:
    """Gather what training logged. A predictor's own rows have no `policy`."""
    folders = {
        (predictor, "", seed): run.paths.predictor(seed, predictor) for predictor, _, seed in _keys(run)
    }
    for predictor, policy, seed in _keys(run):
        folders[predictor, policy, seed] = run.paths.policy(seed, predictor, policy)
    paths = {key: folder / HISTORY_FILE for key, folder in folders.items()}
    parts = [_keyed(pd.read_csv(path), *key) for key, path in paths.items() if path.is_file()]
    if not parts:
        return pd.DataFrame(columns=[*KEYS, "tag", "step", "value"])
    return pd.concat(parts, ignore_index=True)


def _risks(run: RunFolder) -> pd.DataFrame:
    """Join what tuning certified to what scoring then found, which has the last word."""
    rows = []
    for predictor, policy, seed in _keys(run):
        risk = {}
        for folder in (run.paths.policy(seed, predictor, policy), run.paths.scores(seed, predictor, policy)):
            if (path := folder / RISK_FILE).is_file():
                with reading(path):
                    risk = {**risk, **json.loads(path.read_text("utf-8"))}
        if risk:
            rows.append({"predictor": predictor, "policy": policy, "seed": seed} | risk)
    return pd.DataFrame(rows)
