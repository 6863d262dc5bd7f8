"""The `drawless` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import argparse
import atexit
import gc
import json
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

Arguments = argparse.Namespace


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `drawless` command.

    Args:
        argv: The arguments after the program's name, by default those of the process.

    Returns:
        The exit status: 0, 1 after an error that was told in one line, or 130 after an interruption.
    """
    arguments = _parser().parse_args(argv)
    if argv is None and arguments.handler is _advise:
        # This process is brief, and would spend a fifth of its time searching the libraries for garbage.
        gc.disable()
        atexit.register(gc.freeze)
    try:
        from ..common.errors import DrawlessError

        try:
            arguments.handler(arguments)
        except (DrawlessError, OSError, MemoryError) as error:
            print(f"drawless: {' '.join(str(error).split()) or 'out of memory'}", file=sys.stderr)
            return 1
    except KeyboardInterrupt:
        advice = ""
        if hasattr(arguments, "resume"):
            advice = ": to go on, repeat the command with --resume --out and its folder"
        print(f"drawless: interrupted{advice}", file=sys.stderr)
        return 130
    return 0


def _run(arguments: Arguments) -> None:
    from .pipeline.runner import run
    from .report.terminal import summarise

    changes = _changes(arguments, {"data.path": _one_or_several(arguments.data), "seeds": arguments.seeds})
    print(summarise(run(arguments.config, arguments.out, changes, resume=arguments.resume, progress=True)))


def _evaluate(arguments: Arguments) -> None:
    from .pipeline.runner import evaluate
    from .report.terminal import summarise

    options = {"split": arguments.split, "resume": arguments.resume, "progress": True}
    folder = evaluate(
        arguments.run, _one_or_several(arguments.data), arguments.out, _changes(arguments, {}), **options
    )
    print(summarise(folder))


def _inspect(arguments: Arguments) -> None:
    from ..cohorts import DataSettings, describe, load_cohort, summary
    from ..common.overrides import changed, validated

    changes = _data_changes(arguments)
    cohort = load_cohort(
        validated(DataSettings, changed({"path": _one_or_several(arguments.path)}, changes), "data")
    )
    print(json.dumps(summary(cohort), indent=1) if arguments.json else describe(cohort))


def _advise(arguments: Arguments) -> None:
    from ..common.errors import DrawlessError
    from .bedside import terminal, ward_list
    from .bedside.advisor import Advisor

    prints_csv = arguments.csv == "-"
    csv_file = None if arguments.csv is None or prints_csv else Path(arguments.csv).expanduser()
    if prints_csv and arguments.json:
        raise DrawlessError("--json and --csv would both print; give --csv a file")
    for table in filter(None, (arguments.table, arguments.orders)):
        if csv_file and csv_file.exists() and csv_file.samefile(Path(table).expanduser()):
            raise DrawlessError(f"--csv would overwrite {table}; give another name")

    of_labs, of_table = _advice_changes(arguments)
    advisor = Advisor(arguments.run, arguments.setting, arguments.policy, of_labs)
    stays = advisor.read_ward(arguments.table, of_table, arguments.orders)
    ward = advisor.advise_ward(stays, arguments.at, arguments.labs)
    first, *others = ward.values()
    if first.problem and not others:
        raise DrawlessError(first.problem)

    if csv_file:
        # Excel reads a file as UTF-8 only if it starts with this mark.
        with csv_file.open("w", encoding="utf-8-sig", newline="") as file:
            ward_list.write_csv(ward, file)
    if arguments.json or prints_csv:
        notes = [f"{patient}: {note}" for patient, advice in ward.items() for note in advice.notes]
        print(terminal.small_print(advisor, notes if others else first.notes), file=sys.stderr)
    if arguments.json:
        print(json.dumps(ward_list.records(ward), indent=1))
    elif prints_csv:
        ward_list.write_csv(ward, sys.stdout)
    else:
        print(terminal.ward_as_text(advisor, ward) if others else terminal.as_text(advisor, first))


def _serve(arguments: Arguments) -> None:
    from ..common.errors import DrawlessError

    if not (find_spec("flask") and find_spec("waitress")):
        raise DrawlessError("the page needs the `serve` extra: pip install 'drawless[serve]'")
    from .bedside.server import create_app, serve

    of_labs, of_table = _advice_changes(arguments)
    app = create_app(arguments.run, arguments.setting, of_table, policy=arguments.policy, data=of_labs)
    serve(app, arguments.host, arguments.port, browser=arguments.open)


def _fetch(arguments: Arguments) -> None:
    from ..cohorts import fetch

    print(fetch(arguments.name, arguments.out))


def _one_or_several(paths: list[str] | None) -> str | list[str] | None:
    return paths[0] if paths and len(paths) == 1 else paths or None


def _changes(arguments: Arguments, flags: dict[str, Any]) -> dict[str, Any]:
    from ..common.overrides import parse_changes

    flags |= {"decisions": arguments.decisions or None, "cluster": arguments.cluster}
    return parse_changes(arguments.set) | {key: value for key, value in flags.items() if value is not None}


def _data_changes(arguments: Arguments) -> dict[str, Any]:
    from ..common.overrides import parse_changes

    return {key.removeprefix("data."): value for key, value in parse_changes(arguments.set).items()}


def _advice_changes(arguments: Arguments) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the changes that define the labs from those that say how to read a table."""
    from ..cohorts.data_settings import LAB_KEYS

    changes = _data_changes(arguments)
    of_labs = {key: value for key, value in changes.items() if key.partition(".")[0] in LAB_KEYS}
    return of_labs, {key: value for key, value in changes.items() if key not in of_labs}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="drawless",
        description="Which ICU lab tests could have been left out? A research tool, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=version("drawless"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, handler: Callable[[Arguments], None], purpose: str) -> Callable[..., Any]:
        """Add a subcommand, and return the function that adds an argument to it."""
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.set_defaults(handler=handler)
        return command.add_argument

    configs = ", ".join(sorted(path.stem for path in (Path(__file__).parent / "configs").glob("*.yaml")))
    source = "a folder, archive or table; repeat it to pool several"
    run = add_command("run", _run, "train, let the policies compete, and write a run folder")
    run("config", metavar="CONFIG", help=f"a YAML file, or one of: {configs}")
    run("--data", metavar="PATH", action="append", help=f"{source} (default: the synthetic cohort)")
    run("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    run("--seeds", metavar="N", type=int, help="how many seeds to run")

    evaluate = add_command("evaluate", _evaluate, "apply a run's models and settings to a cohort")
    evaluate("run", metavar="RUN", help="pretrained, or a finished run folder")
    evaluate("--data", metavar="PATH", action="append", help=f"{source} (default: the run's own source)")
    evaluate("--out", metavar="DIR", required=True, help="a new folder for the results")
    evaluate(
        "--split", choices=("all", "test"), help="default: test on the run's own source, else all unseen"
    )

    inspect = add_command("inspect", _inspect, "show what a source holds, and what is dropped from it")
    inspect(
        "path",
        metavar="PATH",
        nargs="*",
        help="one or more folders, archives or tables (default: the synthetic cohort)",
    )
    inspect("--json", action="store_true", help="print JSON")

    advise = add_command("advise", _advise, "say what to draw or skip next, for one patient or a ward")
    serve = add_command("serve", _serve, "step through a stay on a local page, and overrule the advice")
    for add_argument in (advise, serve):
        add_argument("run", metavar="RUN", help="pretrained, or a finished run folder with a forecaster")
        add_argument(
            "--policy", metavar="NAME", help="default: one-step where it weighs panels, else threshold"
        )
        add_argument(
            "--setting",
            default="risk",
            help="risk (the default), or with no stated risk: reduction, return or a number",
        )
    advise("table", metavar="TABLE", help="the results so far of one patient or of a ward, long or wide")
    advise(
        "--at",
        metavar="TIME",
        help="the next draw's time, or +24h (default: the next morning by panel, else the run's usual gap)",
    )
    advise("--labs", metavar="CBC,K,...", help="the labs or panels that it orders (default: the run's labs)")
    advise(
        "--orders", metavar="TABLE", help="each patient's own orders, in the columns patient_id and orders"
    )
    advise("--json", action="store_true", help="print a JSON list, and the notices on standard error")
    advise("--csv", metavar="FILE", nargs="?", const="-", help="write a row for each panel, or print it")
    serve("--host", default="127.0.0.1", help="the address to listen on (default: this machine only)")
    serve("--port", type=int, default=8765, help="default: 8765; 0 takes any free one")
    serve("--open", action="store_true", help="open the page in your browser")

    for add_argument in (run, evaluate, inspect, advise, serve):
        add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="change a config value")
    for add_argument in (run, evaluate):
        add_argument(
            "--decisions", action="store_true", help="also write decisions.parquet, which is patient data"
        )
        add_argument("--resume", action="store_true", help="go on with the interrupted run in --out")
        add_argument("--cluster", metavar="ADDRESS", help="do the jobs on this Dask scheduler's workers")

    fetch = add_command("fetch", _fetch, "download an open data set from PhysioNet")
    fetch("name", metavar="NAME", help="physionet2012, physionet2019, mimic3-demo, mimic4-demo or eicu-demo")
    fetch("--out", metavar="DIR", type=Path, help="where to put it")
    return parser
