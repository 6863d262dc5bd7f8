import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawless.cohorts import in_split, load_cohort
from drawless.experiments import load_results, run
from drawless.experiments.evaluation.breakdowns import calibration
from drawless.experiments.evaluation.suppression import (
    membership,
    merged_bands,
    suppressed_flow,
    withheld_groups,
)


@pytest.mark.parametrize(
    ("sizes", "withheld"),
    [
        ([11, 40, 0], [0, 0, 0]),
        ([1, 40, 20, 0], [1, 0, 1, 0]),
        ([6, 5, 20], [1, 1, 0]),
        ([3, 4], [1, 1]),
    ],
)
def test_a_small_group_takes_the_next_with_it_until_subtraction_gives_nothing(sizes, withheld):
    group = np.repeat(np.arange(len(sizes)), sizes)
    assert withheld_groups(membership(np.arange(len(group)), group, len(sizes))).tolist() == withheld


def test_small_groups_of_the_same_patients_do_not_hide_each_other():
    members = np.arange(30)[:, None] < [6, 6, 30]
    assert withheld_groups(members).all()


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 9)), min_size=1, max_size=150))
def test_merged_bands_keep_their_order_and_hold_enough_patients(rows):
    patient, band = np.array(rows).T
    merged = merged_bands(patient, band)
    assert (merged <= band).all() and (np.diff(merged[band.argsort()]) >= 0).all()
    assert pd.Series(patient).groupby(merged).nunique().min() >= min(11, len(set(patient)))


def test_a_calibration_band_counts_patients_and_not_stays(by_hand):
    cohort = by_hand(["Na"], *([(0, 140), (6, 140)] for _ in range(24)))
    chances = np.repeat([0.05, 0.6], 12)
    trace = pd.DataFrame({"stay": range(24), "p_abnormal": chances, "results": True, "abnormal": False})
    assert calibration(trace, cohort)["results"].tolist() == [12, 12]
    cohort.stays["patient_id"] = cohort.stays.index.to_series().clip(upper=12).astype(str)
    assert calibration(trace, cohort)["results"].tolist() == [24]


def test_the_flow_shows_no_step_of_a_few_patients():
    flow = pd.DataFrame({"patients": [120, 108, 101, 100, 100]}).assign(stays=1, draws=1, results=1)
    assert suppressed_flow(flow, 100)["results"].notna().tolist() == [True, False, False, True, True]


def test_a_run_on_30_patients_gives_nobody_away_and_says_what_it_withheld(export, tiny, tmp_path):
    rows = export.loc[export["patient_id"].isin(export["patient_id"].unique()[:30]) & (export["lab"] != "Mg")]
    rows.to_csv(tmp_path / "plain.csv", index=False)
    episodes = load_cohort(tmp_path / "plain.csv").episodes()
    tested = episodes.stays.loc[in_split(episodes, "test"), "patient_id"]
    assert 0 < tested.nunique() < 11
    trained = episodes.stays.loc[in_split(episodes, "train"), "patient_id"]

    # One patient of each part is the only one there with a magnesium, and the tested one with an age.
    marked = rows.loc[rows["patient_id"].isin([tested.iloc[0], trained.iloc[0]]) & (rows["lab"] == "Na")]
    rows = pd.concat([rows, marked.assign(lab="Mg", value=3.21875)])
    rows["age"] = np.where(rows["patient_id"] == tested.iloc[0], 87.65625, np.nan)
    rows.to_csv(tmp_path / "labs.csv", index=False)
    folder = run(tiny, tmp_path / "run", {"data.path": tmp_path / "labs.csv"})

    page = re.sub(r'"data:[^"]*"', "", (folder / "report.html").read_text("utf-8"))
    for text in (page, *(path.read_text("utf-8") for path in folder.rglob("*.csv"))):
        assert not re.search(r"(?<![\d.])(3\.21875|3\.219<|87\.65625|87\.7<)", text)
    assert "Figures on groups of under 11 patients are withheld" in page

    tables = load_results(folder).tables
    people = tables["cohort"].set_index("split")
    assert people.loc[people["patients"].between(1, 10), ["female", "stays", "results"]].isna().all(axis=None)
    assert people["female"].notna()["train"]
    assert people.loc[people["results"].isna(), "patients"].sum() >= 11
    assert tables["labs"].query("lab == 'Mg'")["mean"].isna().tolist() == [True] * 4
    assert all(tables[name].empty for name in ("subgroups", "calibration", "details"))
    assert tables["leaderboard"][["results", "important", "prevalence"]].isna().all(axis=None)
    assert tables["leaderboard"]["reduction"].notna().all()
    assert {"cohort", "labs", "subgroups", "leaderboard"} <= set(tables["withheld"]["table"])


def test_no_subgroup_is_small_or_follows_from_the_others(small_run):
    tables = load_results(small_run).tables
    groups, tested = tables["subgroups"], tables["cohort"].set_index("split")["patients"]["test"]
    assert groups["patients"].min() >= 11
    left = tested - groups.query("by == 'race'").groupby(["predictor", "policy"])["patients"].sum()
    assert len(left) and (left >= 11).all()
