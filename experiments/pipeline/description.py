"""Who and what is in each part of a run's cohort."""

import numpy as np
import pandas as pd

from ...cohorts import RACES, SEXES, Cohort, Split
from ..evaluation.metrics import patient_of
from ..evaluation.suppression import blanked, is_small, membership, suppressed_flow, withheld_groups
from ..stored.folder import PARTS, RunFolder

_ROUNDED_TO = 20


def describe_split(run: RunFolder) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `cohort` and `labs` tables: one row a `split`, and one row for each lab in each.

    A small part, or a lab of few patients, has its figures emptied. So have any counts that would give
    its own back by subtraction. A part keeps its number of patients, which a hash of their ids decides.
    """
    is_one_part = run.provenance.evaluates or run.config.is_fixed
    names: tuple[Split, ...] = (run.provenance.split,) if is_one_part else PARTS
    parts = [run.episodes(name).capped(run.config.max_draws) for name in names]
    sizes = np.array([part.patients for part in parts])
    uncounted = withheld_groups(np.repeat(np.eye(len(parts), dtype=bool), sizes, axis=0))

    people = pd.DataFrame({"split": name} | _people(part) for name, part in zip(names, parts, strict=True))
    people = blanked(people, is_small(sizes), ["mean_age", "female", "died"])
    people = blanked(people, uncounted, ["stays", "draws", "results"]).assign(
        has_race=any((part.stays["race"] != RACES.index("unknown")).any() for part in parts),
        has_vitals=any(len(part.vitals.hours) for part in parts),
    )
    labs = [_labs(*each) for each in zip(names, parts, uncounted, strict=True)]
    return people, pd.concat(labs, ignore_index=True)


def describe_source(run: RunFolder, flow: pd.DataFrame) -> pd.DataFrame:
    """Return the `source` table: one row on what the data can tell, and on the stays that are not replayed.

    The counts of stays are rounded where subtraction from the `flow` table could give a small group back.
    """
    judged, parts = run.episodes(run.provenance.split), [run.episodes(name) for name in PARTS]
    stays = int(flow["stays"].iloc[0]) + judged.stays_without_labs
    replayed, patients = sum(map(len, parts)), sum(part.patients for part in parts)
    left_out = stays - replayed
    differences = np.array([judged.stays_without_labs, left_out, *np.abs(flow["patients"] - patients)])
    is_withheld = suppressed_flow(flow, patients)["stays"].isna().to_numpy()
    is_rounded = bool(is_small(differences).any() or is_withheld.any())
    if is_rounded:
        stays, left_out = (_ROUNDED_TO * round(count / _ROUNDED_TO) for count in (stays, left_out))
    about = {"times_of_day": judged.times_of_day, "shows_other_tests": judged.shows_other_tests}
    return pd.DataFrame([about | {"stays": stays, "stays_left_out": left_out, "stays_rounded": is_rounded}])


def describe_panels(run: RunFolder) -> pd.DataFrame:
    """Return the `panels` table: each panel's labs, price and tubes."""
    rows = []
    for panel, price in run.savings.prices.items():
        tubes = [
            f"{tube.millilitres:g} mL {name}"
            for name, tube in run.savings.tubes.items()
            if panel in tube.panels
        ]
        rows.append((panel, ", ".join(run.catalogue.labs_of(panel)), price, ", ".join(tubes)))
    return pd.DataFrame(rows, columns=["panel", "labs", "price", "tubes"])


def _people(cohort: Cohort) -> dict[str, object]:
    stays = cohort.stays
    known_sex = stays["sex"].loc[stays["sex"] != SEXES.index("unknown")]

    def mean(values: pd.Series) -> float:
        # Only a few of a large part's patients may have the fact recorded.
        patients = stays.loc[values.dropna().index, "patient_id"].nunique()
        return np.nan if is_small(patients) else values.mean()

    return {
        "patients": cohort.patients,
        "stays": len(cohort),
        "draws": len(cohort.draws.values),
        "results": cohort.results,
        "mean_age": mean(stays.loc[:, "age"]),
        "female": mean(known_sex == SEXES.index("female")),
        "died": mean(stays.loc[:, "died"]),
    }


def _labs(split: Split, cohort: Cohort, uncounted: bool) -> pd.DataFrame:
    values, stay, catalogue = cohort.draws.values, cohort.draws.stay, cohort.catalogue
    abnormal = catalogue.abnormal(values, cohort.stays["sex"].to_numpy()[stay])
    rows = []
    for column, lab in enumerate(catalogue):
        results = pd.Series(values[:, column], dtype=float)
        denominator = results.count() or np.nan
        rows.append(
            {"split": split, "lab": lab.name, "unit": lab.unit, "results": results.count()}
            | {"mean": results.mean(), "sd": results.std(), "missing": results.isna().mean()}
            | {"abnormal": abnormal[:, column].sum() / denominator}
        )
    row, column = np.nonzero(~np.isnan(values))
    members = membership(patient_of(cohort)[stay[row]], column, len(rows))
    few = is_small(members.sum(axis=0)) | is_small(cohort.patients)
    frame = blanked(pd.DataFrame(rows), few, ["mean", "sd", "abnormal"])
    return blanked(frame, withheld_groups(members) | uncounted, ["results", "missing"])
