"""Building the built-in run `pretrained`. `make pretrained` runs this module."""

import argparse
import shutil
import sys
from collections.abc import Mapping
from contextlib import chdir
from itertools import product
from pathlib import Path
from typing import Any

from ...cohorts import DataSettings
from ...common.errors import DrawlessError
from ...common.overrides import parse_changes
from ...common.paths import HISTORY_FILE, PRETRAINED_FOLDER, RunPaths
from ...predictors import load_predictor, predictor_kind, save_predictor
from ..config import load_config
from ..stored.folder import RunFolder
from .preparing import prepare_run
from .runner import finish, require_free, started

MAX_BYTES = 5_000_000
"""The most that the package may carry."""


def pack(run: str | Path, target: Path) -> None:
    """Make a portable copy of a finished run, which has no source of its own and decides any data's own labs.

    It keeps the models, the digests and the result tables, and names no path.

    Args:
        run: The run's folder.
        target: The new folder.
    """
    source, packed = RunFolder(run), RunPaths(target)
    source.require_complete()
    config = source.config
    if (
        config.start_from
        or source.provenance.evaluates
        or config.data.catalogue() != DataSettings().catalogue()
    ):
        raise DrawlessError(f"{source.name} cannot be packed: it must be fitted afresh, on the default labs")
    shutil.copytree(source.paths.models, packed.models, ignore=shutil.ignore_patterns(HISTORY_FILE))
    # The table of an export names its files and columns.
    shutil.copytree(source.paths.results, packed.results, ignore=shutil.ignore_patterns("export.csv"))
    for file in (source.paths.fitted_patients, source.paths.table("frontier"), source.paths.leaderboard):
        shutil.copyfile(file, target / file.name)

    provenance = source.provenance.model_copy(update={"portable": True, "fitted_on": config.data.names})
    anywhere = {"data": DataSettings(), "device": "cpu", "workers": None, "cluster": None, "decisions": False}
    packed.config.write_text(
        config.model_copy(update=anywhere | {"provenance": provenance}).as_yaml(), "utf-8"
    )


def build(
    config: str | Mapping[str, Any],
    out: Path,
    changes: Mapping[str, Any] = {},
    networks: str | Path | None = None,
) -> None:
    """Run a config as `drawless run` does, but without fitting the predictors that another run has.

    Args:
        config: The config, as for `run`.
        out: The new run folder.
        changes: Values by dotted key, as for `--set`.
        networks: A finished run on the same data, whose predictors and fold models are taken unchanged.
    """
    require_free(out, resume=False)
    prepared = prepare_run(load_config(config, changes))
    earlier = RunFolder(networks) if networks else None
    if earlier:
        ours, theirs = prepared.config, earlier.config
        assert ours.provenance, "prepare_run has added it"
        has_same_data = ours.provenance.fingerprint == earlier.provenance.fingerprint
        if not has_same_data or (ours.folds, ours.learn_labs) != (theirs.folds, theirs.learn_labs):
            raise DrawlessError(
                f"{earlier.name} was fitted on other data, labs or folds, so fit the networks anew"
            )
    with started(prepared, out, resume=False) as folder:
        if earlier:
            _take_networks(earlier, folder)
        finish(folder, progress=sys.stderr.isatty())


def _take_networks(earlier: RunFolder, run: RunFolder) -> None:
    """Save the earlier run's predictors into a run that has just started, with that run's rewards."""
    config = run.config
    for seed, (name, spec), fold in product(
        config.seed_range, config.predictors.items(), (None, *range(config.folds))
    ):
        if not (saved := earlier.paths.predictor(seed, name, fold)).is_dir():
            continue
        kind, target = predictor_kind(spec.kind), run.paths.predictor(seed, name, fold)
        for key in kind.Options.model_fields.keys() - set(kind.free_options):
            if getattr(spec, key) != getattr(earlier.config.predictors[name], key, None):
                raise DrawlessError(f"predictors.{name}.{key} has changed, so fit the networks anew")
        save_predictor(load_predictor(saved, options=spec.options(kind.Options), reward=spec.reward), target)
        config.rules(name).save(target)


def main() -> None:
    """Run the `pretraining` config, and put its packed copy into the package."""
    parser = argparse.ArgumentParser(description="Build the built-in run `pretrained`.")
    parser.add_argument("data", type=Path, help="the folder that holds the config's sources")
    parser.add_argument("out", type=Path, help="a new folder for the whole run, with its report")
    parser.add_argument("--networks", metavar="RUN", help="tune the policies on this run's networks")
    parser.add_argument(
        "--set", metavar="KEY=VALUE", action="append", default=[], help="change a config value"
    )
    arguments = parser.parse_args()
    out, networks = (
        arguments.out.resolve(),
        arguments.networks and RunPaths(arguments.networks).root.resolve(),
    )
    with chdir(arguments.data):
        build("pretraining", out, parse_changes(arguments.set), networks)
    pack(out, packed := out / "packed")
    if (size := sum(file.stat().st_size for file in packed.rglob("*") if file.is_file())) > MAX_BYTES:
        raise DrawlessError(f"{packed} has {size:,} bytes, and the package takes at most {MAX_BYTES:,}")
    shutil.rmtree(PRETRAINED_FOLDER, ignore_errors=True)
    shutil.move(packed, PRETRAINED_FOLDER)
    print(f"Wrote {size:,} bytes to {PRETRAINED_FOLDER}. The report is {RunPaths(out).report}")


if __name__ == "__main__":
    try:
        main()
    except (DrawlessError, OSError) as error:
        sys.exit(f"pretraining: {error}")
