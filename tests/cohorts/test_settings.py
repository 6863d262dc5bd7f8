import numpy as np
import pytest

from drawless.cohorts import CATALOGUE, DataSettings, DrawlessError, load_as_stored, load_cohort, read_rows
from drawless.common.overrides import parse_changes, parse_yaml, validated


def sound(name, **ranges):
    settings = DataSettings(ranges={name: ranges})
    settings.require_sound_ranges()
    return settings.catalogue()[name]


def test_ranges_are_converted_from_their_unit():
    lab = sound("Hgb", unit="g/L", normal=(135, 175), action=(75, None), sharp_fall=25)
    assert (lab.unit, lab.normal, lab.action, lab.sharp_fall) == ("g/dL", (13.5, 17.5), (7.5, None), 2.5)
    assert lab.critical == CATALOGUE["Hgb"].critical
    with pytest.raises(ValueError, match="unknown unit of Hgb 'mg'"):
        sound("Hgb", unit="mg")


def test_a_result_on_a_converted_limit_is_still_normal(load):
    ranges = {"Cr": {"unit": "umol/L", "normal": (60, 110)}}
    cohort = load("stay_id,time,Cr (µmol/L)\n1,0,60\n1,5,110\n1,9,111", ranges=ranges)
    assert cohort.catalogue.abnormal(cohort.draws.values, np.zeros(3, int)).ravel().tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "key", "written", "unit"),
    [
        ("Hgb", "normal", (135, 175), "g/L"),
        ("Hgb", "normal", (8.5, 11), "mmol/L"),
        ("Hgb", "critical", (70, None), "g/L"),
        ("Hgb", "sharp_fall", 20, "g/L"),
        ("Cr", "normal", (60, 110), "µmol/L"),
        ("Cr", "sharp_rise", 26.5, "µmol/L"),
        ("Ca", "normal", (2.1, 2.6), "mmol/L"),
        ("Ca", "sharp_fall", 0.35, "mmol/L"),
        ("Mg", "normal", (0.7, 1.0), "mmol/L"),
        ("PO4", "normal", (0.8, 1.5), "mmol/L"),
        ("BUN", "normal", (2.9, 8.2), "mmol/L"),
        ("Hct", "normal", (0.4, 0.5), "L/L"),
        ("Hct", "sharp_fall", 0.06, "L/L"),
        ("Plt", "action", (50_000, None), "/µL"),
    ],
)
def test_limits_in_another_unit_are_refused_until_it_is_given(name, key, written, unit):
    with pytest.raises(DrawlessError, match=f"data.ranges.{name}: {key} .* probably in {unit}:"):
        sound(name, **{key: written})
    assert getattr(sound(name, unit=unit, **{key: written}), key) != written


@pytest.mark.parametrize(
    ("name", "ranges", "cause"),
    [
        ("Hgb", {"unit": "g/L", "normal": (13.5, 17.5)}, "lower critical limit, 7, is above the normal"),
        ("Hgb", {"unit": "g/dL", "normal": (135, 175)}, "implausible in g/dL"),
        ("Na", {"normal": (1350, 1450)}, "implausible in mmol/L"),
        ("K", {"sharp_rise": 20}, "implausible"),
        ("K", {"critical": (3.8, 6)}, "lower critical limit, 3.8, is above the normal one, 3.6"),
        ("K", {"action": (3.3, 5)}, "upper action limit, 5, is below the normal one, 5.2"),
        ("K", {"action": (2.5, 6)}, "lower critical limit, 2.8, is above the action one, 2.5"),
        ("K", {"plausible": (3, 9)}, "lower plausible limit, 3, is above the critical one"),
    ],
)
def test_limits_that_cannot_be_right_are_refused(name, ranges, cause):
    with pytest.raises(DrawlessError, match=cause):
        sound(name, **ranges)


def test_default_action_limits_make_way_for_a_hospitals_own():
    assert sound("K", normal=(3.2, 5.6)).action == (3.2, 5.6)
    assert sound("Hgb", critical=(8.5, 19)).action == (8.5, 19)
    assert sound("Hgb", sharp_fall=1, critical=(5, None)).action == (8, 20)
    for lab in CATALOGUE:
        assert sound(lab.name, **lab.model_dump(exclude={"name", "unit", "panel"})) == lab


def test_a_stored_run_keeps_its_ranges_and_mappings(write):
    path = write("labs.csv", "stay_id,time,Hgb\n1,0,9")
    settings = DataSettings(path=path, ranges={"Hgb": {"normal": (135, 175)}}, labs={"Pot": "K"})
    with pytest.raises(DrawlessError, match="g/L"):
        load_cohort(settings)
    assert load_as_stored(settings).catalogue["Hgb"].normal == (135, 175)


@pytest.mark.parametrize(
    "table",
    ["stay_id,time,KREA-E,Magnesium\n1,0,1,2", "stay_id,time,lab,value\n1,0,KREA-E,1\n1,0,Magnesium,2"],
)
@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ({"labs": {"KREA_E": "Cr"}}, "maps 'KREA_E'.* nearest are 'KREA-E'"),
        ({"labs": {"Mg": None}}, "maps 'Mg'.* nearest are 'Magnesium'"),
        ({"units": {"Cr": "umol/L"}}, "`data.units` names 'Cr'.* has Mg"),
    ],
)
def test_a_mapping_that_matches_nothing_stops_a_cohort_but_no_advice(table, mapping, cause, write):
    settings = DataSettings(path=write("labs.csv", table), **mapping)
    for _ in ("read", "cached"):
        with pytest.raises(DrawlessError, match=cause):
            load_cohort(settings)
    assert "Mg" in read_rows(settings).table["lab"].tolist()


def test_yaml_keeps_codes_and_words_as_they_were_typed():
    read = parse_yaml("[0010, NO, on, yes, 1:30, 2024-03-01, 0x1F, 1e-4, -12, 0, .5, true, null, '7']", "")
    assert read == [
        "0010",
        "NO",
        "on",
        "yes",
        "1:30",
        "2024-03-01",
        "0x1F",
        1e-4,
        -12,
        0,
        0.5,
        True,
        None,
        "7",
    ]
    text = "labs: {0010: K, NO: Na, 1.10: Cl, 50912: Cr}\ncolumns: {stay_id: NO}\nadults: no\nicu_only: Yes"
    settings = validated(DataSettings, parse_yaml(text, "") | parse_changes(["synthetic_patients=0010"]))
    assert list(settings.labs) == ["0010", "NO", "1.10", "50912"]
    assert (settings.columns.stay_id, settings.synthetic_patients) == ("NO", 10)
    assert (settings.adults, settings.icu_only) == (False, True)


def test_a_repeated_key_is_named_with_its_lines():
    with pytest.raises(DrawlessError, match=r"a\.yaml: the key 'K' is on line 2 and again on line 4"):
        parse_yaml("ranges:\n  K: {}\n  Na: {}\n  'K': {}", "a.yaml")
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, x: 3}", "")["b"] == {"x": 3, "y": 2}
