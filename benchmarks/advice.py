"""Time advice: the command from a cold start, for one patient and for a ward, and one draw from Python.

python benchmarks/advice.py [RUN]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from drawless.cohorts import DataSettings, load_cohort
from drawless.experiments import Advisor

SPANS = ((2, 50), (251, 300), (951, 1000))
WARD_PATIENTS = 500


def ward_table(patients: int) -> pd.DataFrame:
    """A long export of synthetic patients' first ten draws, which all end on the same morning."""
    cohort = load_cohort(DataSettings(synthetic_patients=2 * patients)).episodes().capped(10)
    table = cohort.select(np.arange(patients)).to_frame()
    table = table.loc[table["lab"].isin(cohort.catalogue.names)]
    hours = table.pop("hours")
    before_last = hours - hours.groupby(table["stay_id"]).transform("max")
    time_taken = pd.Timestamp("2024-03-14 06:00") + pd.to_timedelta(before_last, "h").dt.round("min")
    return table.assign(patient_id=table.pop("stay_id"), time=time_taken)


def command_times(run: str, repeats: int) -> pd.DataFrame:
    """Median seconds of each command in a new process. They take turns, so that all meet the same load."""
    with tempfile.TemporaryDirectory() as folder:
        ward, one = Path(folder, "ward.csv"), Path(folder, "one.csv")
        table = ward_table(WARD_PATIENTS)
        table.to_csv(ward, index=False)
        table.loc[table["patient_id"] == table["patient_id"].iloc[0]].to_csv(one, index=False)
        advise = [str(Path(sys.executable).with_name("drawless")), "advise", run, "--setting", "reduction"]
        commands = {
            "import torch": [sys.executable, "-c", "import torch"],
            "advise, one patient": [*advise, str(one)],
            f"advise, {WARD_PATIENTS} patients ({len(table):,} results)": [*advise, str(ward)],
        }
        # An installed package has its bytecode, so a first turn, which is not counted, writes it.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        seconds = [[timed(command, environment) for command in commands.values()] for _ in range(1 + repeats)]
    wall, cpu = np.median(seconds[1:], axis=0).T
    times = {"command": list(commands), "seconds": wall, "CPU seconds": cpu}
    ratios = {
        "times the row above": wall / [np.nan, *wall[:-1]],
        "the same by CPU": cpu / [np.nan, *cpu[:-1]],
    }
    return pd.DataFrame(times | ratios)


def timed(command: list[str], environment: dict[str, str]) -> tuple[float, float]:
    def cpu_of_children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall, cpu = time.perf_counter(), cpu_of_children()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - wall, cpu_of_children() - cpu


def advice_times(run: str) -> pd.DataFrame:
    """Milliseconds to add a draw of all labs and advise on the next, following the advice throughout."""
    advisor, rng = Advisor(run, "reduction"), np.random.default_rng(0)
    catalogue, stay = advisor.catalogue, advisor.stay(sex="F", age=71)
    start, omitted, times = pd.Timestamp("2024-03-14 06:00"), set(), []
    for draw in range(SPANS[-1][1]):
        values = (catalogue.middle[1] + catalogue.width[1] * rng.normal(0, 0.1, len(catalogue))).round(1)
        results = dict(zip(catalogue.names, values.tolist(), strict=True)) | dict.fromkeys(omitted)
        now, coming = (str(start + pd.Timedelta(hours=8 * each)) for each in (draw, draw + 1))
        wall, cpu = time.perf_counter(), time.process_time()
        stay.add(now, results)
        advice = advisor.advise(stay, at=coming)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
        omitted = {lab.lab for lab in advice.labs.values() if lab.action == "omit"}
    spans = {f"{first} to {last}": 1000 * np.array(times[first - 1 : last]).T for first, last in SPANS}
    return pd.DataFrame(
        {
            "draws": name,
            "median ms": np.median(wall),
            "slowest ms": wall.max(),
            "median CPU ms": np.median(cpu),
        }
        for name, (wall, cpu) in spans.items()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", default="pretrained", help="a finished run with a forecaster")
    parser.add_argument("--repeats", type=int, default=5, help="how often to run each command")
    arguments = parser.parse_args()
    print(command_times(arguments.run, arguments.repeats).round(2).to_string(index=False, na_rep=""))
    print(advice_times(arguments.run).round(1).to_string(index=False))
