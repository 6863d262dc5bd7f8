import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import describe, load_cohort, summary
from drawless.cohorts.twins import twin_stays


@pytest.mark.parametrize(
    ("folder", "format", "labs", "stays"),
    [
        ("physionet2012", "physionet2012", 9, 7871),
        ("physionet2019-a", "physionet2019", 11, 20_063),
        ("physionet2019-b", "physionet2019", 11, 9379),
        ("mimic3-demo", "mimic3", 12, 128),
        ("mimic4-demo", "mimic4", 12, 128),
        ("meds-demo", "meds", 12, 23),
        ("clif-demo", "clif", 12, 133),
        ("clif-meds-demo", "meds", 12, 66),
        ("eicu-demo", "eicu", 12, 136),
        ("eicu-hourly", "table", 12, 2084),
    ],
)
def test_every_open_set_loads_with_the_levels_of_an_icu(folder, format, labs, stays, real_data):
    cohort = load_cohort(real_data / folder)
    assert (cohort.format, len(cohort.catalogue), len(cohort)) == (format, labs, stays)
    usual = {"Na": 138, "K": 4, "Cl": 104, "HCO3": 24, "BUN": 20, "Cr": 1, "Ca": 8.4, "Mg": 2, "PO4": 3.3}
    usual |= {"Hgb": 10, "Hct": 30, "Plt": 185, "WBC": 10}
    for name, lab in summary(cohort)["labs"].items():
        assert lab["median"] == pytest.approx(usual[name], rel=0.25), name
    assert cohort.stays["age"].median() == pytest.approx(65, abs=10)
    assert ("too few patients" in describe(cohort)) == (folder == "meds-demo")


def test_the_omop_sample_loads_with_its_few_inpatient_visits(real_data):
    cohort = load_cohort(real_data / "omop-synthea")
    assert (cohort.format, len(cohort), len(cohort.draws.hours)) == ("omop", 5, 13)


def test_the_known_faults_of_physionet_2019_are_removed(real_data):
    assert load_cohort(real_data / "physionet2019-a").dropped["charted twice"] == pytest.approx(77_501, abs=5)
    b = load_cohort(real_data / "physionet2019-b")
    assert np.nanmin(b.draws.values[:, b.catalogue.names.index("Ca")]) >= 6


def test_meds_gives_exactly_the_results_of_mimic4(real_data, listed):
    own, meds = load_cohort(real_data / "mimic4-demo"), load_cohort(real_data / "meds-demo")
    own = own.select(own.stays["patient_id"].isin(meds.stays["patient_id"]).to_numpy())
    assert listed(own) == listed(meds)
    facts = ["patient_id", "sex", "race", "age", "emergency", "died", "icu_transfer"]
    pd.testing.assert_frame_equal(own.stays[facts], meds.stays[facts])


def test_clif_gives_the_results_of_mimic4_but_for_named_reasons(real_data, tmp_path, listed):
    source = (
        shutil.copytree(real_data / "mimic4-demo", tmp_path / "iv", copy_function=shutil.copyfile) / "hosp"
    )
    labs, admissions = (
        pd.read_csv(source / f"{name}.csv.gz", dtype=str) for name in ("labevents", "admissions")
    )
    clif = load_cohort(real_data / "clif-demo")

    # CLIF lacks the draws that have no hadm_id, most of which are the emergency department's.
    labs = labs.dropna(subset="hadm_id")
    # It lists blood-gas haemoglobin under the same name as the laboratory's.
    labs["itemid"] = labs["itemid"].replace("50811", "51222")
    # It has no bound for a censored result that MIMIC-IV keeps in a comment.
    labs = labs.drop(columns="comments")
    labs.to_csv(source / "labevents.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1})
    own = load_cohort(source.parent)

    ours, theirs = set(own.stays["stay_id"]), set(clif.stays["stay_id"])
    # It takes ICU time from `transfers`, which has spells that `icustays` lacks, and not from step-down.
    transfers = pd.read_csv(source / "transfers.csv.gz", dtype=str)
    in_icu = set(transfers.loc[transfers["careunit"].str.contains("ICU|CCU", na=False), "hadm_id"])
    # It also holds admissions that this release of the demo does not.
    assert (theirs - ours) & set(admissions["hadm_id"]) <= in_icu
    assert not (ours - theirs) & in_icu
    a, b = (Counter(row for row in listed(cohort) if row[0] in ours & theirs) for cohort in (own, clif))
    assert a.total() > 18_000
    assert (a - b, b - a) == ({}, {})


def test_the_open_sets_that_share_patients_are_told_from_those_that_do_not(real_data):
    names = ("physionet2012", "physionet2019-a", "physionet2019-b", "mimic4-demo", "eicu-hourly")
    older, a, b, mimic, eicu = (load_cohort(real_data / name) for name in names)
    shared = [len(twin_stays(*pair)) for pair in ((a, mimic), (b, eicu), (older, b), (a, b), (a, eicu))]
    assert shared == [7, 4, 0, 0, 0]

    def runs_of_vitals(cohort, name):
        """Each run of five hourly readings that only one stay has."""
        readings = pd.DataFrame(
            {"stay": cohort.vitals.stay, 0: cohort.vitals.with_columns((name,)).values[:, 0]}
        )
        readings = readings.dropna().round()
        runs = readings.join([readings.groupby("stay")[0].shift(n).rename(n) for n in range(1, 5)]).dropna()
        return runs.drop_duplicates(list(range(5)), keep=False)

    # Vital signs play no part in the matching, so they are a check on it.
    pairs = pd.concat(
        runs_of_vitals(older, name).merge(runs_of_vitals(a, name), on=list(range(5)))
        for name in ("heart_rate", "sbp")
    )
    by_vitals = pairs.value_counts(["stay_x", "stay_y"]).loc[lambda count: count >= 6].index
    by_labs = pd.MultiIndex.from_frame(twin_stays(older, a))
    assert len(by_vitals) > 3500
    assert by_vitals.isin(by_labs).mean() > 0.95
    assert by_labs.isin(by_vitals).mean() > 0.95
