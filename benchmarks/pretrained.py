"""Measures the tables of the model card, docs/model.md.

    python benchmarks/pretrained.py DATA [TABLE ...]

DATA is the folder of the open data. Every policy is a threshold on single labs, and is read at the setting
that omits 20% of the judged patients' results. Only the count of omissions decides that setting.
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from drawless.agents import Guards
from drawless.agents.baselines.simple import Threshold
from drawless.agents.registry import guarded
from drawless.agents.thresholds import candidates
from drawless.cohorts import SEXES, Cohort, TimeSeries, in_split, load_cohort, split
from drawless.envs import Replay
from drawless.envs.fitted_digests import overlap
from drawless.experiments.evaluation.counts import play_settings, trace_decisions
from drawless.experiments.evaluation.intervals import Estimate, resample_sums
from drawless.experiments.evaluation.lab_fit import is_covered
from drawless.experiments.evaluation.metrics import by_patient, metric_estimates, pooled_metrics
from drawless.experiments.stored.fitted_patients import fitted_patients
from drawless.experiments.stored.folder import RunFolder
from drawless.predictors import CrossFitted, Fitting, Forecaster, Lstm, Predictor, Reward, load_predictor

OWN_SOURCES = ("physionet2012", "physionet2019-a", "physionet2019-b", "mimic3-demo")
OTHER_SOURCES = ("eicu-hourly", "mimic4-demo")
REDUCTION, FOLDS, REPEATS = 0.2, 5, 3
SI_STEPS = {"BUN": 0.2801, "Cr": 0.011312, "Ca": 0.04008, "Mg": 0.02431, "PO4": 0.03097, "Hgb": 0.1611}
"""The last digit that a laboratory reports in SI units, in the lab's own unit."""
ERRORS = {
    "Wrong calls": "wrong_calls",
    "Important results hidden": "important_hidden",
    "New criticals hidden": "new_criticals_hidden",
    "Sharp changes hidden": "changes_hidden",
}
RUN = RunFolder("pretrained")
WEIGHTS = RUN.paths.predictor(0, "forecaster")


@cache
def unseen(source: Path) -> Cohort:
    """Load the episodes of the patients whom `pretrained` was neither fitted nor tuned on."""
    stays, known = load_cohort(source), fitted_patients(RUN)
    not_test = ~in_split(stays, "test")
    seen = overlap(stays, np.union1d(known.fitted, known.tuned), by_id=not_test).seen
    return stays.select(~(seen | not_test) if source.name in OWN_SOURCES else ~seen).episodes()


def pretrained(episodes: Cohort, **options: object) -> Predictor:
    """Open the shipped forecaster on the labs of some episodes."""
    changed = load_predictor(WEIGHTS).options.model_copy(update=options)
    return load_predictor(WEIGHTS, catalogue=episodes.catalogue, options=changed)


def fitted(predictor: Predictor, episodes: Cohort, is_stopping: np.ndarray, fitting: Fitting) -> Predictor:
    """Fit a predictor, stopping early on the stays of a mask."""
    predictor.fit(episodes.select(~is_stopping), episodes.select(is_stopping), fitting)
    return predictor


def measure(episodes: Cohort, predictor: Predictor, guards: Guards | None = Guards()) -> dict[str, Estimate]:  # noqa: B008
    """Estimate the metrics at `REDUCTION`, the intervals' `coverage` there, and the best `mean_return`."""
    replay = Replay(episodes, predictor)
    policy = guarded(Threshold(replay.layout, Threshold.Options(), 0), guards)
    coarse = play_settings(replay, policy, candidates(replay, policy))
    metrics = pooled_metrics(coarse.counts)
    setting = np.interp(REDUCTION, metrics["reduction"][1:], coarse.settings[1:]).astype(np.float32)
    at_setting = play_settings(replay, policy, np.array([setting])).counts[:, 0]

    def estimates_of(counts: np.ndarray) -> dict[str, Estimate]:
        values = pooled_metrics(counts) | {"setting": setting}
        return metric_estimates(values, resample_sums(by_patient(counts, episodes)))

    estimates = estimates_of(at_setting)
    estimates["wrong_calls"] = estimates["accuracy"].complement()
    estimates["mean_return"] = estimates_of(coarse.counts[:, metrics["mean_return"].argmax()])["mean_return"]
    if predictor.forecasts_costs:
        trace = trace_decisions(replay, policy, float(setting))
        by_stay = [np.bincount(trace["stay"], each, len(episodes)) for each in (is_covered(trace), None)]
        covered, results = resample_sums(by_patient(np.stack(by_stay, axis=1), episodes)).T
        estimates["coverage"] = Estimate.of_share(is_covered(trace).mean(), covered, results)
    return estimates


def shown(estimate: Estimate, scale: float = 100, digits: int = 1) -> str:
    """Write a figure with its 95% interval."""
    value, low, high = (f"{scale * each:.{digits}f}" for each in (estimate.value, *estimate.bounds()))
    return f"{value} ({low} to {high})"


def errors(estimates: dict[str, Estimate]) -> dict[str, str]:
    """Write the share omitted and the rates of `ERRORS`."""
    omitted = {"Omitted": f"{100 * estimates['reduction'].value:.1f}"}
    return omitted | {label: shown(estimates[name]) for label, name in ERRORS.items()}


def against(ours: dict[str, Estimate], theirs: dict[str, Estimate] | None = None) -> dict[str, str]:
    """Write the wrong calls and the best return, and their paired differences from `theirs`."""
    row = {
        "Wrong calls": shown(ours["wrong_calls"]),
        "Important results hidden": shown(ours["important_hidden"]),
        "Return": shown(ours["mean_return"], 1, 2),
    }
    if theirs:
        row["Difference in wrong calls"] = shown(ours["wrong_calls"].less(theirs["wrong_calls"]), digits=2)
        row["Difference in return"] = shown(ours["mean_return"].less(theirs["mean_return"]), 1, 2)
    return row


def groups(_: Path) -> list[dict[str, str]]:
    """The errors by lab, sex and age among the run's own test patients, as the run stored them."""
    table = pd.read_csv(RUN.paths.table("subgroups"))
    table = table.query("predictor == 'forecaster' and policy == 'threshold' and by in ('lab', 'sex', 'age')")
    shares = {"Wrong calls": "wrong_calls", "Important results hidden": "important_hidden"}
    shares["90% intervals cover"] = "coverage"
    rows = []
    for group in table.to_dict("records"):
        row = {"Group": group["group"], "Patients": f"{group['patients']:,}"}
        row["Omitted"] = f"{100 * group['reduction']:.1f}"
        for label, name in shares.items():
            value, low, high = (100 * group[name + end] for end in ("", "_low", "_high"))
            row[label] = f"{value:.1f} ({low:.1f} to {high:.1f})"
        rows.append(row)
    return rows


def sources(data: Path) -> list[dict[str, str]]:
    """The errors and the coverage on each source."""
    rows = []
    for name in (*OTHER_SOURCES, *OWN_SOURCES):
        episodes = unseen(data / name)
        estimates = measure(episodes, pretrained(episodes))
        coverage = {"90% intervals cover": shown(estimates["coverage"])}
        rows.append(
            {"Source": f"`{name}`", "Patients": f"{episodes.patients:,}"} | errors(estimates) | coverage
        )
    return rows


def damaged(data: Path) -> list[dict[str, str]]:
    """The errors on eICU where the data lacks something, or is rounded in SI units."""
    episodes = unseen(data / "eicu-hourly")
    draws, none = episodes.draws, TimeSeries.empty(len(episodes))
    steps = np.array([SI_STEPS.get(lab, 1e-3) for lab in draws.names], np.float32)
    forms = {
        "Without vital signs and other labs": replace(episodes, vitals=none, other_labs=none),
        "Without sex and age": replace(
            episodes, stays=episodes.stays.assign(sex=SEXES.index("unknown"), age=np.nan)
        ),
        "Rounded in SI units": replace(
            episodes, draws=replace(draws, values=np.round(np.round(draws.values / steps) * steps, 3))
        ),
    }
    rows = []
    for label, form in forms.items():
        estimates = measure(form, pretrained(form))
        rows.append(
            {"Data": label} | errors(estimates) | {"90% intervals cover": shown(estimates["coverage"])}
        )
    return rows


def local(data: Path) -> list[dict[str, str]]:
    """`pretrained` against forecasters that were trained on the other four fifths of a source."""
    rows = []
    for name in OTHER_SOURCES:
        episodes = unseen(data / name)
        patient, ids = pd.factorize(episodes.stays["patient_id"])
        place = np.random.default_rng(0).permutation(len(ids))
        members = []
        for fold in range(FOLDS):
            is_other = place[patient] % FOLDS != fold
            is_stopping = place[patient][is_other] // FOLDS % 8 == 0
            forecaster = Forecaster(Forecaster.Options(), episodes.catalogue, Reward())
            members.append(fitted(forecaster, episodes.select(is_other), is_stopping, Fitting(fold)))
        theirs = measure(episodes, CrossFitted(members, dict(zip(ids, place % FOLDS, strict=True))))
        ours = measure(episodes, pretrained(episodes))
        rows.append({"Source": f"`{name}`", "Forecaster": "trained there"} | against(theirs))
        rows.append({"Source": "", "Forecaster": "`pretrained`"} | against(ours, theirs))
    return rows


def fine_tuning(data: Path) -> list[dict[str, str]]:
    """Fine-tuning on some eICU patients, judged on the rest, against `pretrained` as it is."""
    episodes = unseen(data / "eicu-hourly")
    patient, ids = pd.factorize(episodes.stays["patient_id"])
    rows = []
    for count in (100, 1000):
        for seed in range(REPEATS):
            place = np.random.default_rng(seed).permutation(len(ids))[patient]
            judged, own = episodes.select(place >= count), episodes.select(place < count)
            options = load_predictor(WEIGHTS).options.model_dump(include=set(Forecaster.shape_options))
            forecaster = Forecaster(Forecaster.Options(**options), episodes.catalogue, Reward())
            tuned = fitted(forecaster, own, place[place < count] % 7 == 0, Fitting(seed, start_from=WEIGHTS))
            ours, theirs = measure(judged, tuned), measure(judged, pretrained(judged))
            rows.append({"Patients": f"{count:,}", "Division": str(seed + 1)} | against(ours, theirs))
    return rows


def paper(data: Path) -> list[dict[str, str]]:
    """The paper's method, trained on a source, over `pretrained` on that source's test patients."""
    rows = []
    for name in OWN_SOURCES[:2]:
        judged, episodes = unseen(data / name), load_cohort(data / name).episodes()
        lstm = Lstm(Lstm.Options(), episodes.catalogue, Reward())
        lstm.fit(split(episodes, "train"), split(episodes, "stopping"), Fitting())
        theirs, ours = measure(judged, lstm, guards=None), measure(judged, pretrained(judged))
        by_accuracy = measure(judged, pretrained(judged, necessity="wrong"), guards=None)
        rows.append({"Source": f"`{name}`", "Method": "the paper's"} | errors(theirs))
        for label, each in (("`pretrained`", ours), ("`pretrained`, by P(wrong call) alone", by_accuracy)):
            ratios = {column: shown(theirs[key].over(each[key]), 1, 2) for column, key in ERRORS.items()}
            rows += [{"Method": label} | errors(each), {"Method": "the paper's over that"} | ratios]
    return rows


def inputs(data: Path) -> list[dict[str, str]]:
    """`pretrained`, and a forecaster trained on PhysioNet 2012, each with and without the further inputs."""
    judged, episodes = unseen(data / "physionet2012"), load_cohort(data / "physionet2012").episodes()

    def trained_there(_: Cohort, **options: object) -> Predictor:
        forecaster = Forecaster(Forecaster.Options.model_validate(options), episodes.catalogue, Reward())
        forecaster.fit(split(episodes, "train"), split(episodes, "stopping"), Fitting())
        return forecaster

    rows = []
    for label, make in (("`pretrained`", pretrained), ("trained there", trained_there)):
        without, ours = measure(judged, make(judged, inputs=())), measure(judged, make(judged))
        rows.append({"Forecaster": label, "Inputs": "labs alone"} | against(without))
        rows.append({"Forecaster": "", "Inputs": "all"} | against(ours, without))
    return rows


TABLES = {table.__name__: table for table in (sources, groups, damaged, local, fine_tuning, paper, inputs)}


def main() -> None:
    """Print the tables as Markdown."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"some of {', '.join(TABLES)}")
    arguments = parser.parse_args()
    for name in arguments.tables or TABLES:
        table = pd.DataFrame(TABLES[name](arguments.data)).fillna("")
        lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
        print(
            f"{TABLES[name].__doc__}\n",
            *("| " + " | ".join(line) + " |" for line in lines),
            "",
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
