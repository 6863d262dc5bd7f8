"""The important results that a policy hid, one by one, for chart review. These tables name patients."""

import numpy as np
import pandas as pd

from ...cohorts import Cohort
from ...envs import Replay
from .counts import by_draw

HARMS = {"new_criticals": "new critical", "changes": "sharp change", "actions": "action limit"}
"""The kinds of important result, gravest first, by their column in a trace."""


def missed_tables(replay: Replay, trace: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """List each hidden important result, and the course of its lab over the stay.

    Args:
        replay: The patients.
        trace: Their decisions, from `trace_decisions`.

    Returns:
        `missed` has one row for each such result, and `courses` one for each result of a lab that had one
        in that stay. Both have the source's own ids and times.
    """
    results = _results_of_labs_with_a_miss(replay, trace)
    by_course = [results["stay"], results["lab"]]
    checked = results[["time", "hours", "value"]].mask(results["omitted"], axis=0).groupby(by_course)
    last_seen, next_check = checked.ffill(), checked.bfill()
    missed = results.assign(
        last_seen_time=last_seen["time"],
        last_seen_value=last_seen["value"],
        hidden_value=results["value"],
        hours_to_next_check=(next_check["hours"] - results["hours"]).round(1),
        next_value=next_check["value"],
    )
    columns = [*_source_ids(replay.episodes), "time", "panel", "lab", "unit", "last_seen_time"]
    columns += ["last_seen_value", "hidden_value", "harm", "hours_to_next_check", "next_value"]
    missed = missed.loc[missed["harm"] != ""].sort_values(["stay", "hours"], kind="stable")
    return {"missed": missed.loc[:, columns], "courses": results.drop(columns=["stay", "panel"])}


def _source_ids(episodes: Cohort) -> pd.DataFrame:
    """Give each stay's ids as its source has them. Where several sources are pooled, it is named too."""
    if "source" not in episodes.stays:
        return episodes.stays.loc[:, ["patient_id", "stay_id"]]
    ids = episodes.stays.loc[:, ["source", "source_patient_id", "source_stay_id"]]
    return ids.set_axis(["source", "patient_id", "stay_id"], axis=1)


def _results_of_labs_with_a_miss(replay: Replay, trace: pd.DataFrame) -> pd.DataFrame:
    """List a stay's results of each such lab in time order. `harm` is empty unless the result is a miss."""
    episodes, labs = replay.episodes, replay.catalogue.completed.labs
    draws, stay_of = episodes.draws, episodes.draws.stay
    omitted = by_draw(replay, trace, "omitted")
    is_missed = omitted & by_draw(replay, trace, "important")
    has_miss = np.logical_or.reduceat(is_missed, draws.offsets[:-1])
    draw, lab = np.nonzero(has_miss[stay_of] & ~np.isnan(draws.values))
    stay, hours = stay_of[draw], draws.hours[draw]

    kinds = np.column_stack([(omitted & by_draw(replay, trace, name))[draw, lab] for name in HARMS])
    names = np.array(list(HARMS.values()))
    limits = pd.DataFrame(
        [(each.panel, each.name, each.unit, *(each.action or (None, None))) for each in labs],
        columns=["panel", "lab", "unit", "action_low", "action_high"],
    ).astype({"action_low": float, "action_high": float})
    ids = _source_ids(episodes).take(stay).reset_index(drop=True)
    results = pd.concat([ids, limits.take(lab).reset_index(drop=True)], axis=1).assign(
        stay=stay,
        hours=hours,
        time=pd.array(episodes.source_times(stay, hours), "string"),
        # By way of text, so that a float32 of 4.1 does not become 4.099999904632568.
        value=draws.values[draw, lab].astype(str).astype(float),
        omitted=omitted[draw, lab],
        harm=pd.array(["; ".join(names[kind]) for kind in kinds], "string"),
    )
    return results.sort_values(["stay", "lab", "hours"], kind="stable", ignore_index=True)
