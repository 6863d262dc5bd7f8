"""Breakdowns of one policy's decisions: by group, by predicted probability and by what they save.

Each takes a `trace`, the table that `trace_decisions` gives.
"""

import numpy as np
import pandas as pd

from ...cohorts import RACES, SEXES, Cohort
from ...envs import Replay
from ..config import Savings
from .intervals import Estimate, resample_sums, share, with_intervals
from .lab_fit import is_covered
from .metrics import by_patient, patient_of, resample_by_patient
from .risk import RATES
from .savings import saved_by_draw
from .suppression import is_small, merged_bands, withheld_groups

_SINCE = {"under 6 h": 6, "6 to 12 h": 12, "12 to 24 h": 24, "24 to 48 h": 48.005, "over 48 h": np.inf}
_AGES = {"under 45": 45, "45 to 64": 65, "65 to 79": 80, "80 and over": np.inf}
_CHANCES = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99)
_EVENTS = {
    "p_abnormal": "abnormal",
    "p_transition": "transitions",
    "p_critical": "criticals",
    "p_change": "changes",
    "p_action": "actions",
}
_SHARES = {"reduction": ("omitted_results", "results")}
_SHARES |= {name: (rate.part, rate.whole) for name, rate in RATES.items()}
_MEANS = {"value_error": "omitted_error", "absolute_bias": "omitted_bias"}
DELAYS = (6, 12, 24, 48)
WAITS = (*(f"checked_within_{hours}_h" for hours in DELAYS), "never_checked", "median_hours_to_check")
"""The columns of `details` that describe the patients whose new critical result was hidden."""


def decisions(replay: Replay, trace: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each decision under the source's own ids, with hours since the stay's first result."""
    episodes = replay.episodes
    ids = episodes.stays[["patient_id", "stay_id"]].take(trace["stay"]).reset_index(drop=True)
    return ids.assign(
        hours=episodes.draws.hours[trace["row"].to_numpy() - 1],
        lab=pd.Index(replay.catalogue.names).take(trace["lab"].to_numpy()),
        **{name: trace[name] for name in ("value", "omitted", "p_abnormal", "predicted_value")},
    )


def subgroups(replay: Replay, trace: pd.DataFrame) -> pd.DataFrame:
    """Tabulate counts, and shares with their intervals, for each `group` of each grouping, `by`.

    `coverage` is the share of results within their 90% interval, and NaN for a predictor without intervals.
    `withheld` marks the rows that must not be shared: small groups, and those that would give them away.
    """
    stay, omitted = trace["stay"].to_numpy(np.intp), trace["omitted"].to_numpy()
    counted = {name: trace[name].to_numpy() for name in ("results", "new_criticals", "changes", "important")}
    hidden = counted | {"wrong": trace["wrong"].to_numpy(), "error": trace["error"].to_numpy()}
    hidden["bias"] = (trace["predicted_value"] - trace["value"]).abs().to_numpy()
    counted |= {f"omitted_{name}": values * omitted for name, values in hidden.items()}
    has_intervals = "low" in trace
    counted["covered"] = is_covered(trace) if has_intervals else np.zeros(len(trace), bool)

    labels, by_group = [], []
    for by, (groups, member) in _groupings(replay, trace).items():
        cell, cells = stay * len(groups) + member, len(replay.steps) * len(groups)
        by_cell = [np.bincount(cell, values, cells) for values in counted.values()]
        sums = np.stack(by_cell, axis=-1, dtype=np.float32)
        patients = by_patient(sums.reshape(len(replay.steps), len(groups), -1), replay.episodes)
        members = patients[..., list(counted).index("results")] > 0
        labels += zip([by] * len(groups), groups, withheld_groups(members), members.sum(axis=0), strict=True)
        by_group.append(patients)
    by_patient_and_group = np.concatenate(by_group, axis=1)

    sums = dict(zip(counted, by_patient_and_group.sum(axis=0, dtype=float).T, strict=True))
    resamples = dict(zip(counted, np.moveaxis(resample_sums(by_patient_and_group), -1, 0), strict=True))
    estimates = {
        name: Estimate.of_share(share(sums[part], sums[whole]), resamples[part], resamples[whole])
        for name, (part, whole) in _SHARES.items()
    }
    for name, total in _MEANS.items():
        mean = share(sums[total], sums["omitted_results"])
        estimates[name] = Estimate.of_mean(mean, resamples[total], resamples["omitted_results"])
    coverage = share(sums["covered"], sums["results"])
    estimates["coverage"] = Estimate.of_share(coverage, resamples["covered"], resamples["results"])
    counts = {name: sums[name].astype(int) for name in counted if name not in (*_MEANS.values(), "covered")}
    frame = pd.DataFrame(labels, columns=["by", "group", "withheld", "patients"])
    frame = frame.assign(**counts, **with_intervals(estimates))
    # Labs have different units, so a bias means something only within one.
    frame.loc[frame["by"] != "lab", frame.columns.str.startswith("absolute_bias")] = np.nan
    if not has_intervals:
        frame.loc[:, frame.columns.str.startswith("coverage")] = np.nan
    return frame.loc[frame["results"] > 0]


def _groupings(replay: Replay, trace: pd.DataFrame) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Return for each grouping its groups, and each result's position among them."""
    episodes, stay = replay.episodes, trace["stay"].to_numpy()
    since = np.searchsorted(list(_SINCE.values()), trace["since"], "right")
    since = np.where(trace["seen"], since, len(_SINCE))
    # An unknown age, being NaN, sorts past the last band.
    age = np.searchsorted(list(_AGES.values()), episodes.stays["age"], "right")
    groupings = {
        "lab": (replay.catalogue.names, trace["lab"].to_numpy()),
        "since last result": ((*_SINCE, "never seen"), since),
        "sex": (SEXES, episodes.stays["sex"].to_numpy()[stay]),
        "age": ((*_AGES, "unknown"), age[stay]),
        "race": (RACES, episodes.stays["race"].to_numpy()[stay]),
    }
    if "source" in episodes.stays:
        source, names = pd.factorize(episodes.stays["source"])
        groupings["source"] = tuple(names), source[stay]
    if episodes.icu is not None:
        in_icu = episodes.draws.during(episodes.icu)
        groupings["place"] = ("ICU", "ward"), ~in_icu[trace["row"].to_numpy() - 1]
    # A grouping in which everyone is unknown tells nothing.
    return {
        by: (groups, member)
        for by, (groups, member) in groupings.items()
        if groups[-1] != "unknown" or (member != len(groups) - 1).any()
    }


def calibration(trace: pd.DataFrame, episodes: Cohort) -> pd.DataFrame:
    """Tabulate `predicted` against `observed` for each band of each `probability` that the predictor gives.

    A `band` reaches from its value to the next row's, since one of few patients joins its neighbour.
    """
    stay = trace["stay"].to_numpy(np.intp)
    owner = patient_of(episodes)[stay]
    shape, frames = (owner.max() + 1, len(_CHANCES)), []
    for name, event in _EVENTS.items():
        if name not in trace:
            continue
        judged = trace["adjacent" if name == "p_transition" else "results"].to_numpy()
        chance, happened = trace[name].to_numpy()[judged], trace[event].to_numpy()[judged]
        band = merged_bands(owner[judged], np.searchsorted(_CHANCES, chance, "right") - 1)
        cell = owner[judged] * len(_CHANCES) + band
        results, predicted, observed = (
            np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape)
            for weights in (None, chance, happened)
        )
        total = results.sum(axis=0)
        hits, counts = resample_sums(np.stack([observed, results], 1, dtype=np.float32)).swapaxes(0, 1)
        rate = Estimate.of_share(share(observed.sum(axis=0), total), hits, counts)
        frame = pd.DataFrame({"probability": name, "band": _CHANCES, "results": total})
        frame = frame.assign(
            predicted=share(predicted.sum(axis=0), total), **with_intervals({"observed": rate})
        )
        frames.append(frame.loc[(total > 0) & ~is_small((results > 0).sum(axis=0))])
    return pd.concat(frames)


def details(replay: Replay, trace: pd.DataFrame, savings: Savings) -> pd.DataFrame:
    """Tabulate the intervals' `coverage`, the fate of hidden new criticals, and savings for 1,000 stays."""
    record, stays = replay.record, len(replay.steps)
    row, lab, stay, omitted = (trace[name].to_numpy() for name in ("row", "lab", "stay", "omitted"))
    omitted_by_row = np.zeros(record.ordered.shape, bool)
    omitted_by_row[row, lab] = omitted
    saved = saved_by_draw(replay.episodes, omitted_by_row[1:], savings)

    owner = replay.episodes.draws.stay
    fractions: dict[str, tuple[np.ndarray, np.ndarray]] = {
        f"{name}_saved": (np.bincount(owner, 1000 * each, stays), np.ones(stays))
        for name, each in saved.items()
    }
    if "low" in trace:
        covered = is_covered(trace)
        for name, among in (("coverage", trace["results"].to_numpy()), ("omitted_coverage", omitted)):
            fractions[name] = np.bincount(stay, covered & among, stays), np.bincount(stay, among, stays)
    by_stay = np.array(list(fractions.values()), np.float32).T
    sums, resamples = by_stay.sum(axis=0, dtype=float), resample_by_patient(by_stay, replay.episodes)
    estimates = {}
    for column, name in enumerate(fractions):
        value, (part, whole) = share(*sums[:, column]), resamples[..., column].T
        estimate_from = Estimate.of_share if name.endswith("coverage") else Estimate.of_mean
        estimates[name] = estimate_from(value, part, whole)
    return pd.DataFrame([with_intervals(estimates) | _delays(replay, trace)])


def _delays(replay: Replay, trace: pd.DataFrame) -> dict[str, float]:
    """Tell how soon the lab of a hidden new critical was next checked, unless few patients had one."""
    hidden = trace["omitted"] & trace["new_criticals"]
    in_those_stays = trace.loc[trace["stay"].isin(trace.loc[hidden, "stay"])]
    hours = pd.Series(replay.record.hours[in_those_stays["row"]], in_those_stays.index)
    next_checked = (
        hours.mask(in_those_stays["omitted"]).groupby([in_those_stays["stay"], in_those_stays["lab"]]).bfill()
    )
    waits = (next_checked - hours).loc[hidden]
    if is_small(len(np.unique(patient_of(replay.episodes)[trace.loc[hidden, "stay"]]))):
        return {"hidden_new_criticals": len(waits)} | dict.fromkeys(WAITS, np.nan)
    return {
        "hidden_new_criticals": len(waits),
        **{f"checked_within_{limit}_h": int((waits <= limit).sum()) for limit in DELAYS},
        "never_checked": int(waits.isna().sum()),
        "median_hours_to_check": float(np.median(waits.dropna())) if waits.notna().any() else np.nan,
    }
