"""Several sources as one cohort."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import DataSettings, DrawlessError, describe, flow, folds, in_split, load_cohort
from drawless.cohorts.digests import recognise, stay_digests
from drawless.cohorts.load import lasting_path, load_with_twins
from drawless.cohorts.synthetic import synthetic_cohort
from drawless.cohorts.twins import twin_stays
from drawless.common.overrides import validated

NORTH = "patient_id,time,Na,K,Hct,INR\n1,0,140,4,30,1.1\n1,24,141,4.1,31,1.2\n2,0,135,3,,\n2,20,136,3.5,,"
SOUTH = (
    "who,time,K,Cl,BUN,Cr,Mg,Hgb,Hct,INR,Lactate\n"
    "1,0,5,,,,,,,,3\n1,10,5.1,100,20,1,2,10,29,2,\n1,30,4.9,101,,,,9,28,,"
)
PARTS = ["test", "calibration", "stopping", "train"]


@pytest.fixture
def both(write):
    return [write("north.csv", NORTH), {"path": write("south.csv", SOUTH), "columns": {"patient_id": "who"}}]


def results_of(cohort, lab):
    held = ~np.isnan(cohort.draws.values[:, cohort.draws.names.index(lab)])
    return cohort.stays["source"].to_numpy()[cohort.draws.stay[held]].tolist()


def test_each_source_keeps_its_own_labs_and_patients(both):
    cohort = load_cohort(both)
    assert cohort.catalogue.names == ("Na", "K", "Cl", "BUN", "Cr", "Mg", "Hgb", "Hct")
    assert cohort.stays[["patient_id", "source", "source_patient_id"]].to_numpy().tolist() == [
        ["north/1", "north", "1"],
        ["north/2", "north", "2"],
        ["south/1", "south", "1"],
    ]
    assert results_of(cohort, "Hct") == ["north"] * 2
    assert set(cohort.other_labs.names) == {"Hct", "INR", "Lactate"}
    assert cohort.needle_needed().tolist() == [True, True, False, False, True, True, False]
    assert "south" in describe(cohort)


def test_a_first_draw_is_dense_by_its_own_sources_labs(both):
    # Two of the north's three labs are only a quarter of the eight.
    assert load_cohort(both).episodes().draws.hours.tolist() == [0, 24, 0, 20, 10, 30]


def test_a_lab_is_added_for_one_source_or_for_all(both):
    shared = {"ranges": {"INR": {"normal": [0.9, 1.3]}}, "panels": {"clotting": {"labs": ["INR"]}}}
    settings = DataSettings(path=[both[0], both[1] | {"add_labs": ["INR"]}], add_labs=["Lactate"], **shared)
    stored = DataSettings.model_validate(settings.model_dump(mode="json"))
    for each in (settings, stored, pickle.loads(pickle.dumps(settings))):
        cohort = load_cohort(each)
        assert (results_of(cohort, "INR"), results_of(cohort, "Lactate")) == (["south"], ["south"])
        assert (cohort.catalogue["INR"].normal, cohort.catalogue["INR"].panel) == ((0.9, 1.3), "clotting")
    assert results_of(load_cohort(DataSettings(path=both, add_labs=["INR"])), "INR") == [
        "north",
        "north",
        "south",
    ]


def test_a_model_of_both_hgb_and_hct_reads_its_sources_as_they_were(both):
    settings = DataSettings(path=both)
    assert results_of(load_cohort(settings.for_labs(["Hgb", "Hct"])), "Hct") == ["north"] * 2


def test_names_show_no_path_and_outlast_a_copy_into_the_cache(write):
    frame = pd.read_csv(write("north.csv", NORTH))
    paths = [write("a/labs.csv", NORTH), write("b/labs.csv", NORTH), frame, {"path": frame, "name": "East"}]
    sources = lasting_path(DataSettings(path=paths).path)
    assert sources.names == ("source 1", "source 2", "source 3", "East")
    assert sources.entries[2]["path"].endswith(".parquet")


def test_a_list_of_one_is_that_source(both):
    assert DataSettings(path=both[1:]) == DataSettings(**both[1])


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([], "from 1 to 32"),
        (["a", None], "source 2 needs a `path`"),
        (["a", {"path": "b", "ranges": {}}], "source 2: unknown key 'ranges'"),
        (["a", {"path": "b", "name": "a"}], "no other source has"),
        (["a", {"path": "b", "units": {"K": "kg"}}], "data: b: unknown unit of K"),
        ([{"path": p, "add_labs": {"INR": {"panel": p}}} for p in "ab"], "INR is defined in two ways"),
    ],
)
def test_a_faulty_list_is_refused(sources, message):
    with pytest.raises(DrawlessError, match=message):
        validated(DataSettings, sources, "data")


def test_made_up_patients_are_not_mixed_with_real_ones(both):
    with pytest.raises(DrawlessError, match="made-up"):
        load_cohort([both[0], synthetic_cohort(5)])


@pytest.fixture(scope="module")
def copies():
    """A cohort, and its first 150 patients among 150 others as another source might hold them."""
    first, others = synthetic_cohort(300, outcomes=False), synthetic_cohort(150, seed=1, outcomes=False)
    copy = first.select((first.stays["patient_id"].str[1:].astype(int) <= 150).to_numpy())
    tables = []
    for prefix, cohort in (("copy ", copy), ("other ", others)):
        table = cohort.to_frame().query("lab in ['K', 'HCO3', 'BUN', 'Cr', 'Hgb', 'Plt', 'WBC']")
        tables.append(
            table.assign(patient_id=prefix + table["patient_id"], stay_id=prefix + table["stay_id"])
        )
    table = pd.concat(tables).query("0 < hours < 72")
    # Its times are cut to the hour, and a third of its potassiums are a gas analyser's.
    from_gas = (table["lab"] == "K") & (np.random.default_rng(0).random(len(table)) < 1 / 3)
    second = load_cohort(table.assign(hours=np.floor(table["hours"]), value=table["value"] + 0.1 * from_gas))
    return replace(first, format="table"), second


def test_twins_are_found_through_other_times_and_labs_and_nobody_else_is(copies):
    first, second = copies
    pairs = twin_stays(first, second)
    found = second.stays["stay_id"].to_numpy()[pairs["second"]]
    assert (found == "copy " + first.stays["stay_id"].to_numpy()[pairs["first"]]).all()
    has_enough = np.bincount(second.draws.stay, np.isfinite(second.draws.values).sum(axis=1)) >= 14
    expected = second.stays.loc[has_enough & second.stays["stay_id"].str.startswith("copy"), "stay_id"]
    assert len(expected) > 100
    assert expected.isin(found).mean() > 0.98


def test_patients_keep_their_split_and_the_copy_that_fitting_sees_least_stays(copies):
    def places(cohort):
        rank = np.argmax([in_split(cohort, part) for part in PARTS], axis=0)
        return dict(zip(cohort.stays["patient_id"], zip(rank, folds(cohort, 5), strict=True), strict=True))

    settings = DataSettings(
        path=[{"path": each, "name": name} for name, each in zip("ab", copies, strict=True)]
    )
    alone = {
        f"{name}/{id}": at for name, each in zip("ab", copies, strict=True) for id, at in places(each).items()
    }
    ids = [cohort.stays["patient_id"] for cohort in copies]
    twins = {(f"a/{ids[0][one]}", f"b/{ids[1][other]}") for one, other in twin_stays(*copies).to_numpy()}
    kept_for = dict((b, a) if alone[a][0] <= alone[b][0] else (a, b) for a, b in twins)
    assert {name[0] for name in kept_for} == {"a", "b"}

    cohort = load_cohort(settings)
    assert places(cohort) == {name: place for name, place in alone.items() if name not in kept_for}
    assert places(load_with_twins(settings)) == {name: alone[kept_for.get(name, name)] for name in alone}
    counts = flow(settings).set_index("rule")
    removed = counts.loc["adults"] - counts.loc["one copy of each patient"]
    assert removed["patients"] == len(kept_for)
    assert removed["results"] == cohort.dropped["copy of a patient in another source"]


def test_a_stay_is_recognised_whichever_labs_are_added():
    plain = load_cohort(DataSettings(synthetic_patients=60))
    with_more = load_cohort(DataSettings(synthetic_patients=60, add_labs=["Hct", "INR"]))
    assert np.isin(stay_digests(plain), stay_digests(with_more)).all()
    assert recognise(plain, stay_digests(with_more)).matched.mean() > 0.9


def test_the_patients_of_a_source_that_is_kept_apart_are_left_out(copies, tmp_path):
    first, second = copies
    second.to_frame().to_parquet(apart := tmp_path / "apart.parquet")
    settings = DataSettings(path=first, without_patients_of=[apart])
    left_out = set(first.stays["patient_id"]) - set(load_cohort(settings).stays["patient_id"])
    assert left_out == set(first.stays["patient_id"].iloc[twin_stays(first, second)["first"]])
    assert len(left_out) > 100
    assert flow(settings).set_index("rule").loc["not in the sources kept apart", "patients"] == 300 - len(
        left_out
    )
