"""Running a config, and applying a finished run to other data."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from ...agents.registry import save_policy, saved_settings
from ...common.errors import DrawlessError
from ...common.paths import PRETRAINED, PRETRAINED_FOLDER, RISK_FILE, RunPaths
from ...common.store import FORMAT
from ...common.wording import listed
from ...envs.loading import OtherData
from ...predictors import Fitting, save_predictor
from ..config import Config, load_config, run_config
from ..report.comparison import write_comparison
from ..report.export import export_section, export_table
from ..report.page import Table, write_report
from ..stored.folder import RunFolder
from ..stored.results import StoredResults, read_table, write_tables
from .benchmark import write_benchmark
from .collecting import collect, write_decisions, write_missed_cases
from .prepared import PLACEMENT, Prepared
from .preparing import prepare_run, study_module
from .preparing_evaluation import prepare_evaluation
from .scheduling import run_jobs
from .writing import full_disk_explained, move_into_place, private_file, training_log


def run(
    config: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    changes: Mapping[str, Any] = {},
    *,
    resume: bool = False,
    progress: bool = False,
) -> Path:
    """Train the predictors, let the policies compete, and write a run folder. This is `drawless run`.

    Args:
        config: A built-in config's name, such as "quick", a YAML file, or a mapping with the same keys.
            A mapping may hold a DataFrame or a `Cohort` as its `data`, and classes as predictors or policies.
        out: The run folder, by default a new one under `runs/`. One that holds files is never overwritten.
        changes: Values by dotted key, as for `--set`, such as `{"data.path": "mimic", "seeds": 3}`.
        resume: Go on with the interrupted run in `out`, whose config and data must be unchanged.
        progress: Show a progress bar on standard error.

    Returns:
        The run folder, which holds `report.html`, the result tables and the models.

    Raises:
        DrawlessError: If the config or the data cannot be used, or `out` is taken. The message says why.
    """
    if resume and out is None:
        raise DrawlessError("--resume needs --out, the folder of the run to go on with")
    name = "run" if isinstance(config, Mapping) else Path(config).stem
    path = Path(out).expanduser() if out else _new_folder(name)
    require_free(path, resume)
    with full_disk_explained(path):
        prepared = prepare_run(load_config(config, changes))
        with started(prepared, path, resume) as folder:
            finish(folder, progress)
    return path


def evaluate(
    run: str | Path,
    data: OtherData,
    out: str | Path,
    changes: Mapping[str, Any] = {},
    *,
    split: Literal["all", "test"] | None = None,
    resume: bool = False,
    progress: bool = False,
) -> Path:
    """Apply a finished run's models and settings to a cohort, fitting nothing. This is `drawless evaluate`.

    Args:
        run: A finished run's folder, which is not changed, or `pretrained`.
        data: A folder, archive or table, a DataFrame or a `Cohort`, or a list of them to pool. None is the
            run's own source, which `pretrained` does not have.
        out: A new folder for the results.
        changes: Values by dotted key, as for `--set`. Only `data`, `device`, `savings`, `audit`, `decisions`,
            `workers` and `cluster` can change.
        split: Whom to judge: "test" or "all". By default the run's own source is judged on its test
            patients, and any other on all but those that the models were fitted or tuned on.
        resume: Go on with the interrupted evaluation in `out`.
        progress: Show a progress bar on standard error.

    Returns:
        The folder `out`, which is laid out as a run folder is.

    Raises:
        DrawlessError: If the run cannot be evaluated, no patient is left to judge, or `out` is taken.
    """
    source, path = RunFolder(run), Path(out).expanduser()
    source.require_complete()
    require_free(path, resume)
    prepared = prepare_evaluation(source, data, changes, split)
    with full_disk_explained(path), started(prepared, path, resume) as folder:
        if not folder.paths.models.is_dir():
            with folder.staging() as staged:
                _copy_models(source, folder, RunPaths(staged))
                move_into_place(RunPaths(staged).models, folder.paths.models)
        finish(folder, progress)
    return path


def _copy_models(source: RunFolder, evaluation: RunFolder, staged: RunPaths) -> None:
    """Copy the models that an evaluation applies. A portable run's are saved anew, on the data's own labs."""
    config = source.config
    if not source.provenance.portable:
        for folder in source.paths.models.iterdir():
            if folder.is_dir() and folder != source.paths.folds:
                shutil.copytree(folder, staged.models / folder.name)
        return
    for seed, (predictor, policy) in product(config.seed_range, config.pairs):
        model = source.open_model(
            predictor, policy, evaluation.config.data, evaluation.provenance.labs, seed=seed
        )
        save_predictor(model.predictor, staged.predictor(seed, predictor))
        model.rules.save(staged.predictor(seed, predictor))
        saved, copy = (paths.policy(seed, predictor, policy) for paths in (source.paths, staged))
        model.policy.use_savings(evaluation.savings)
        save_policy(model.policy, copy, saved_settings(saved))
        if (saved / RISK_FILE).is_file():
            shutil.copyfile(saved / RISK_FILE, copy / RISK_FILE)


def _new_folder(name: str) -> Path:
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path("runs") / (f"{stem}-{number}" if number > 1 else stem) for number in range(1, 1000))
    return next(path for path in paths if not path.exists())


def require_free(path: Path, resume: bool) -> None:
    """Refuse a folder to write a run in, unless it is new or holds the run to resume."""
    if str(path) == PRETRAINED or path.resolve().is_relative_to(PRETRAINED_FOLDER):
        raise DrawlessError(
            f"'{PRETRAINED}' is the built-in run, which is never written to: choose another --out"
        )
    paths = RunPaths(path)
    is_started = paths.config.is_file()
    # All that a run leaves when it is killed in its first moment.
    traces = {paths.work, paths.lock, paths.work / paths.config.name}
    taken = path.is_file() or any(each not in traces for each in path.rglob("*"))
    if taken and not (is_started and resume):
        unfinished = is_started and not paths.leaderboard.exists()
        advice = ", or add --resume to go on with it" if unfinished else ""
        raise DrawlessError(f"{path} already exists and is never overwritten: choose another --out{advice}")


@contextmanager
def started(prepared: Prepared, path: Path, resume: bool) -> Iterator[RunFolder]:
    """Yield the run's folder, with its config saved, locked for this process alone."""
    config, paths = prepared.config, RunPaths(path)
    # Before the lock too, so that a refusal leaves the folder as it was.
    _require_unchanged(config, path)
    paths.work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(paths.lock).acquire(blocking=False)
    except Timeout:
        raise DrawlessError(f"{path} is in use by another run") from None
    with lock:
        # Another run may have taken the folder while this one read its data.
        require_free(path, resume)
        _require_unchanged(config, path)
        shutil.rmtree(paths.staging, ignore_errors=True)
        if not paths.leaderboard.is_file():
            # The config comes first, since it is what makes the folder one that can be resumed.
            files = {paths.config: config.as_yaml().encode()}
            files |= {paths.fitted_patients: prepared.fitted_patients, paths.left_out: prepared.left_out}
            for target, content in files.items():
                if content:
                    staged = paths.work / target.name
                    staged.write_bytes(content)
                    move_into_place(staged, target)
        yield RunFolder(path)
    shutil.rmtree(paths.work)


def _require_unchanged(config: Config, path: Path) -> None:
    if not RunPaths(path).config.is_file():
        return
    ours, theirs = config.as_raw(), run_config(path).as_raw()
    if theirs["provenance"]["format"] < FORMAT:
        raise DrawlessError(f"cannot resume {path}: an earlier Drawless started it; choose another --out")
    if ours["provenance"]["fingerprint"] != theirs["provenance"]["fingerprint"]:
        raise DrawlessError(f"cannot resume {path}: the data has changed since it was started")
    key = _first_difference(ours, theirs | {key: ours[key] for key in PLACEMENT})
    if key == "provenance.outcomes":
        raise DrawlessError(
            f"cannot resume {path}: the data has changed since it was started, "
            "in its outcomes, vitals, other labs or codes"
        )
    if key:
        raise DrawlessError(f"cannot resume {path}: {key} has changed since it was started")


def _first_difference(ours: Any, theirs: Any, key: str = "") -> str:
    """Return the first dotted key at which two nested mappings differ, or "" if they are equal."""
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return key if ours != theirs else ""
    for name in ours | theirs:
        if different := _first_difference(ours.get(name), theirs.get(name), f"{key}.{name}".lstrip(".")):
            return different
    return ""


def finish(run: RunFolder, progress: bool) -> None:
    """Do the jobs that a started run still lacks, and write its tables and its report."""
    if run.complete:
        return
    if progress:
        print(f"Writing to {run.path}", file=sys.stderr)
    write = _write_study
    if run.config.compares_policies or run.config.study == "benchmark":
        run_jobs(run, progress)
        write = _write_comparison if run.config.compares_policies else write_benchmark
    with run.staging() as staged:
        paths = RunPaths(staged)
        write(run, paths)
        # The leaderboard goes last, since it is what marks the run as complete.
        for path in sorted(staged.iterdir(), key=lambda path: (path == paths.leaderboard, path.is_file())):
            if path.is_dir():
                shutil.rmtree(run.path / path.name, ignore_errors=True)
            move_into_place(path, run.path / path.name)


def _write_comparison(run: RunFolder, staged: RunPaths) -> None:
    tables = collect(run)
    if run.provenance.evaluates:
        tables["source_standings"] = read_table(RunPaths(run.provenance.evaluates).table("standings"))
    write_tables(tables, staged, run.provenance.source)
    if run.config.decisions:
        write_decisions(run, private_file(staged.decisions))
        write_missed_cases(run, staged)
    write_comparison(StoredResults(run.config, tables), staged.root)


def _write_study(run: RunFolder, staged: RunPaths) -> None:
    config, cohort = run.config, run.whole_stays(outcomes=True)
    staged.models.mkdir()
    with training_log(run.paths.tensorboard, staged.models) as log:
        fitting = Fitting(config.seed, config.device, log)
        sections = study_module(config).study(cohort, getattr(config, config.study), fitting, staged.root)
    if cohort.inventory is not None and (read := export_section(export_table(cohort.inventory))):
        sections = [*sections, read]
    title = f"{config.study.capitalize()} on {listed(config.data.names)}"
    write_report(staged.root, title, sections, cohort.synthetic)
    tables = (block for section in sections for block in section.blocks if isinstance(block, Table))
    board = next(table.frame for table in tables if table.name == "leaderboard")
    board.assign(data=cohort.format).to_csv(staged.leaderboard, index=False)
