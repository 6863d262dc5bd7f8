"""`data.add_labs` and `data.panels`."""

import numpy as np
import pytest

from drawless.cohorts import CATALOGUE, DataSettings, DrawlessError, fingerprint, load_as_stored, load_cohort
from drawless.cohorts.labs import KNOWN_LABS
from drawless.cohorts.panels import labs_in_panel
from drawless.common.overrides import validated

LIPASE = {"unit": "U/L", "normal": [10, 140], "action": [None, 420]}
BASIC = ("Na", "K", "Cl", "HCO3", "BUN", "Cr", "Ca")
LIVER = ("Albumin", "Bilirubin", "ALP", "ALT", "AST")


def settings(**keys):
    data = validated(DataSettings, keys, "data")
    data.require_sound_ranges()
    return data


def panels(**keys):
    catalogue = settings(**keys).catalogue()
    return {panel: catalogue.labs_of(panel) for panel in catalogue.panels}


def own_labs(count, panel=None):
    return {f"marker {number}": {"normal": [1, 2], "panel": panel} for number in range(count)}


@pytest.mark.parametrize(
    "written",
    [
        ["INR", "PTT", {"name": "Lipase", **LIPASE}],
        [{"Lipase": LIPASE}, "aptt", "PT INR"],
        {"coags": None, "Lipase": LIPASE},
    ],
)
def test_each_way_to_write_the_labs_means_the_same_and_survives_storing(written):
    data = settings(add_labs=written)
    assert data.catalogue().names == (*CATALOGUE.names, "INR", "PTT", "Lipase")
    assert data.catalogue().panels[-2:] == ("coagulation", "Lipase")
    assert DataSettings.model_validate(data.model_dump(mode="json")) == data


def test_the_default_limits_of_every_known_lab_are_in_order():
    known = [lab.name for lab in KNOWN_LABS if lab.panel and lab.name not in CATALOGUE.names]
    assert len(known) == 9
    for lab in settings(add_labs=known).catalogue().select(known):
        assert lab.action == KNOWN_LABS[lab.name].action != (None, None)
        assert KNOWN_LABS[lab.name].ids.keys() >= {"mimic", "eicu"}


def test_a_known_lab_takes_limits_in_another_unit():
    glucose = {"unit": "mmol/L", "normal": [4, 7.8]}
    assert settings(add_labs={"glu": glucose}).catalogue()["Glucose"].normal == (72.06, 140.52)
    assert settings(add_labs=["glu"], ranges={"Glucose": glucose}).catalogue()["Glucose"].normal[0] == 72.06


def test_a_tiny_lab_keeps_its_digits_and_a_signed_one_its_sign(load, listed):
    labs = {
        "TnT": {"unit": "ng/L", "normal": [0, 14], "sharp_rise": 5},
        "Tilt": {"unit": "mV", "other_units": {"V": 1000}, "normal": [-2, 2], "spellings": "lean, slant"},
    }
    cohort = load("patient_id,time,lab,value,unit\n1,0,TnT,13,ng/L\n1,0,slant,-0.0075,V", add_labs=labs)
    assert [row[2:] for row in listed(cohort)] == [("TroponinT", 0.013), ("Tilt", -7.5)]
    troponin = cohort.catalogue.select(["TroponinT"])
    assert troponin["TroponinT"].normal == (0, 0.014)
    later = np.float32([[0.018], [0.01795]])
    assert troponin.sharp_change(later, np.float32([0.013])).ravel().tolist() == [True, False]


def test_an_own_labs_unit_may_be_one_that_marks_another_test_elsewhere(load, listed):
    labs = {"NRBC": {"unit": "/100 WBC", "normal": [0, 1]}}
    cohort = load("patient_id,time,lab,value,unit\n1,0,NRBC,3,/100 WBC", add_labs=labs)
    assert [row[2:] for row in listed(cohort)] == [("NRBC", 3)]


def test_hct_is_a_lab_beside_hgb_once_it_is_added(load, listed):
    cohort = load("patient_id,stay_id,time,Hb,Hct\n1,s,0,10,30\n1,s,6,,28", add_labs=["Hct"])
    assert listed(cohort) == [("s", 0, "Hgb", 10), ("s", 0, "Hct", 30), ("s", 6, "Hct", 28)]
    assert cohort.dropped == {}


def test_rare_added_labs_cost_no_stay_and_leave_the_others_as_they_were():
    usual = load_cohort(settings(synthetic_patients=60))
    with_rare = load_cohort(settings(synthetic_patients=60, add_labs=own_labs(30, "rare")))
    assert fingerprint(with_rare.with_labs(usual.catalogue)) == fingerprint(usual)
    assert set(with_rare.episodes().stays["stay_id"]) >= set(usual.episodes().stays["stay_id"])


def test_an_added_lab_that_the_source_lacks_is_refused_unless_the_run_is_stored(write):
    data = settings(path=write("labs.csv", "patient_id,time,K\n1,0,4"), add_labs=["INR"])
    with pytest.raises(DrawlessError, match="has INR, but no usable result"):
        load_cohort(data)
    assert load_as_stored(data).catalogue.names == ("K",)


def test_a_test_that_is_mapped_to_an_other_lab_is_read(load):
    table, labs = "patient_id,time,K,sugar\n1,0,4,100", {"sugar": "Glucose"}
    assert load(table, labs=labs, add_labs=["Glucose"]).catalogue.names == ("K", "Glucose")
    assert load(table, labs=labs).other_labs.names == ("Glucose",)


def test_calcium_is_in_the_basic_panel_unless_it_is_given_its_own():
    assert panels()["basic"] == BASIC
    assert panels(panels={"calcium": ["Ca"]})["basic"] == BASIC[:-1]
    assert panels(panels={"U&E": list(BASIC[:-1])})["calcium"] == ("Ca",)


@pytest.mark.parametrize("cmp", [{"price": 12}, ["BMP", "LFTs"], [*BASIC, *LIVER], "basic, liver"])
def test_a_comprehensive_panel_takes_over_the_basic_panels_labs(cmp):
    defined = panels(add_labs=["liver"], panels={"CMP": cmp})
    assert list(defined) == ["CMP", "magnesium", "phosphate", "blood count"]
    assert defined["CMP"] == BASIC + LIVER


def test_hct_follows_hgb_into_its_panel():
    assert panels(panels={"H&H": ["Hb"]})["H&H"] == ("Hgb", "Hct")


def test_a_panel_answers_to_its_usual_names():
    catalogue = CATALOGUE.select(["Na", "K", "Hgb", "Plt"])
    assert labs_in_panel("fbc", catalogue) == labs_in_panel("CBC", catalogue) == ["Hgb", "Plt"]
    assert labs_in_panel("U & E", catalogue) == ["Na", "K"]
    assert set(labs_in_panel("CMP", catalogue)) == {*BASIC, *LIVER}
    assert labs_in_panel("colour", catalogue) == []


def test_64_labs_in_16_panels_are_the_most():
    data = settings(add_labs=own_labs(52, "rest") | own_labs(11))
    assert (len(data.catalogue()) - 1, len(data.catalogue().panels)) == (64, 16)
    assert len(data.measures().names) <= np.iinfo(np.int8).max


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"add_labs": ["Glucoze"]}, "did you mean 'Glucose'"),
        ({"add_labs": ["fibrinogen"]}, "Fibrinogen has no default limits"),
        ({"add_labs": ["sodium"]}, "Na is a lab already"),
        ({"add_labs": ["pulse"]}, "not a blood test"),
        ({"add_labs": [LIPASE]}, "needs its `name`"),
        ({"add_labs": [{"Lipase": LIPASE}] * 2}, "defined twice"),
        ({"add_labs": {"Lipase": LIPASE, "LIPASE": LIPASE}}, "would mean both"),
        ({"add_labs": {"Lipase": LIPASE | {"spellings": ["K"]}}}, "'K' would mean both K and Lipase"),
        ({"add_labs": {"Lipase": LIPASE | {"ids": {"mimic": 50971}}}}, "'50971' would mean both"),
        ({"add_labs": {"Lipase": LIPASE | {"ids": {"mimic4": 1}}}}, "did you mean 'mimic'"),
        ({"add_labs": {"Lipase": LIPASE | {"critical": [None, 300]}}}, "critical limit, 300, is below"),
        ({"add_labs": {"Lipase": {"normal": [140, 10]}}}, "not below the upper"),
        ({"add_labs": {"Lipase": {"normal": [0, 0]}}}, "not below the upper"),
        ({"add_labs": {"Tilt": {"normal": [-2, 2], "sharp_fall_share": 0.5}}}, "can be below zero"),
        ({"add_labs": {"Glucose": {"normal": [4, 7.8]}}}, "probably in mmol/L"),
        ({"add_labs": {"INR": {"unit": "mg"}}}, "unknown unit of INR"),
        ({"add_labs": {"=1+1": LIPASE}}, "cannot be a name"),
        ({"add_labs": {"Lipase": LIPASE | {"unit": "@U"}}}, "starts with none of"),
        ({"add_labs": own_labs(53, "rest")}, "65 in all, and 64 is the most"),
        ({"add_labs": own_labs(13)}, "17 panels, and 16 is the most"),
        ({"ranges": {"INR": {"normal": [0.9, 1.1]}}}, "add it with `data.add_labs`"),
        ({"panels": {"coags": ["INR"]}}, "must first be in `data.add_labs`"),
        ({"panels": {"lytes": ["Na", "Potasium"]}}, "unknown lab 'Potasium'"),
        ({"panels": {"lytes": {"price": 3}}}, "has no lab"),
        ({"panels": {"lytes": ["Na"], "renal": ["Na"]}}, "Na is in both"),
        ({"panels": {"CBC": ["Hgb"], "FBC": ["Plt"]}}, "the same panel"),
        ({"panels": {"+x": ["Na"]}}, "cannot be a name"),
    ],
)
def test_a_mistake_is_refused_in_one_line(keys, words):
    with pytest.raises(DrawlessError, match=words) as error:
        settings(**keys)
    assert "\n" not in str(error.value)
