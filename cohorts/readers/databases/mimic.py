"""MIMIC-III and MIMIC-IV, demo or full. They differ in a few column names and in how they give age."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ...data_settings import DataSettings
from ...draws import YEAR
from ...measures import OTHER_BLOOD_TEST
from ...source_data import ResultBatch, SourceData
from ..arrow import pc, runs
from ..files import File
from ..sheets import columns_of, scan, text
from . import tables as db
from .blood_tests import BloodTests
from .codes import diagnosis, distinct_codes, drug

# MIMIC-IV files some arrivals through the emergency department under observation.
_EMERGENCY = "EMER|^EU OBSERVATION|^OBSERVATION ADMIT"
_ICU = r"ICU|CCU|CSRU|Intensive Care"
_NO_WARD = r"Emergency|PACU|Discharge Lounge|Unknown|Labor|^Observation"
_TABLES = (
    "labevents admissions patients icustays transfers chartevents d_labitems diagnoses_icd prescriptions"
)
# The first and last item of each run of blood tests in `d_labitems`, for a source that lacks that table.
_BLOOD_ITEMS = (
    *((50800, 50828), (50852, 51010), (51130, 51302), (51556, 51774), (52021, 52037)),
    *((52068, 52220), (52434, 52647), (52769, 52948), (53084, 53154)),
)
# Filed under blood, but no tests: ventilator settings, tubes that were only held, and remarks on a specimen.
_NO_TEST = """
    50812 50815 50816 50819 50823 50825 50826 50827 50828 52023
    50886 50887 50888 50919 50932 50933 50955 50979
    50800 50807 51706 51752 52033 52036 52161 52195
""".split()  # noqa: SIM905


def find(files: Sequence[File]) -> list[File]:
    """Pick MIMIC's tables, if there is a `labevents` with item ids."""
    own = [file for file in files if file.stem in _TABLES.split()]
    is_mimic = any(file.stem == "labevents" and "itemid" in columns_of(file, "itemid") for file in own)
    return own if is_mimic else []


def read(files: Sequence[File], settings: DataSettings, outcomes: bool) -> SourceData:
    """Read MIMIC's tables. A stay is a hospital admission."""
    tables, measures = db.Tables(files, settings.day_first), settings.measures()
    labevents, stays = tables["labevents"], _stays(tables)
    stay_finder, blood_tests = db.StayFinder(stays), BloodTests(measures)
    lab_items = tables.frame("d_labitems", "itemid label", "fluid loinc_code").fillna("")
    tests = []

    def labs() -> Iterator[ResultBatch]:
        items, labels = _wanted_items(blood_tests, lab_items), _labels(lab_items)
        columns = "subject_id itemid charttime valuenum", "hadm_id value comments"
        for block in db.gathered(scan(labevents, *columns, only=None if outcomes else ("itemid", items))):
            # The results of a draw mostly follow one another, so its time and stay are found once.
            draws, draw = runs(block.select(["subject_id", "hadm_id", "charttime"]))
            seconds = tables.seconds(labevents, draws, "charttime")
            stay, seconds = (
                stay_finder.of(draws["subject_id"], draws["hadm_id"], seconds)[draw],
                seconds[draw],
            )
            if outcomes:
                tests.append(
                    distinct_codes("test", stay, block["itemid"], lambda item: labels.get(item, item))
                )
            measure = db.measure_indices(block["itemid"], items)
            values = block.select(["valuenum", "value", "comments"])
            yield blood_tests.times_only(stay, seconds, measure, *values.columns)
            rows = np.flatnonzero(blood_tests.valued[measure])
            value = db.best_value(*values.take(rows).columns)
            yield ResultBatch(stay[rows], seconds[rows], measure[rows], value)

    def vitals() -> Iterator[ResultBatch]:
        # `chartevents` repeats the labs an hour off, so only vitals come from it.
        items = measures.ids("mimic", measures.is_vital)
        if file := tables.get("chartevents"):
            columns = "hadm_id itemid charttime valuenum", "subject_id error"
            for block in db.gathered(scan(file, *columns, only=("itemid", items))):
                stay = stay_finder.of(block["subject_id"], block["hadm_id"])
                measure = db.measure_indices(block["itemid"], items)
                seconds = tables.seconds(file, block, "charttime")
                batch = ResultBatch(stay, seconds, measure, text(block["valuenum"]))
                yield batch.where(db.each(block["error"], lambda error: error != "1", bool))

    def codes() -> Iterator[pd.DataFrame]:
        yield from tests
        if file := tables.get("prescriptions"):
            for block in scan(file, "hadm_id drug", "subject_id"):
                stay = stay_finder.of(block["subject_id"], block["hadm_id"])
                yield distinct_codes("drug", stay, block["drug"], drug)
        if file := tables.get("diagnoses_icd"):
            for block in scan(file, "hadm_id", "subject_id icd9_code icd_code icd_version"):
                is_icd9 = db.each(block["icd_version"], lambda version: version != "10", bool)
                code = pc.coalesce(text(block["icd9_code"]), text(block["icd_code"]))
                stay = stay_finder.of(block["subject_id"], block["hadm_id"])
                for rows, category in ((is_icd9, partial(diagnosis, icd9=True)), (~is_icd9, diagnosis)):
                    yield distinct_codes("diagnosis", stay[rows], code.filter(rows), category)

    header = {*columns_of(tables["admissions"], "hadm_id"), *columns_of(labevents, "itemid")}
    is_mimic4 = header & {"race", "labevent_id", "specimen_id"} or labevents.path.parent.name == "hosp"
    version = "mimic4" if is_mimic4 else "mimic3"
    moves = _moves(tables, stay_finder)
    return SourceData(stays, chain(labs(), vitals()), moves, codes, format=version, clock=tables.clock)


def item_measure(blood_tests: BloodTests, item: str, *names: str | None, fluid: str = "") -> int:
    """Return the index of the measure that one of MIMIC's items is read as, or -1.

    Args:
        blood_tests: The measures to look in.
        item: The item's id.
        *names: Its label and LOINC code, where they are known.
        fluid: Its specimen. By default the id tells whether that is blood.
    """
    measure = blood_tests.by_id("mimic", item)
    if blood_tests.is_known(measure) or item in _NO_TEST:
        return measure
    in_blood_items = item.isdecimal() and any(first <= int(item) <= last for first, last in _BLOOD_ITEMS)
    if not (fluid.lower() == "blood" if fluid else in_blood_items):
        return measure
    if (lab := blood_tests.by_name("mimic", *names)) >= 0:
        return lab
    return measure if measure >= 0 else OTHER_BLOOD_TEST


def _wanted_items(blood_tests: BloodTests, lab_items: pd.DataFrame) -> dict[str, int]:
    """Map each item of `labevents` that is handed over to its measure."""
    measures = blood_tests.measures
    wanted = blood_tests.wanted & ~measures.is_vital
    blood_items = [str(item) for first, last in _BLOOD_ITEMS for item in range(first, last + 1)]
    items = {item: item_measure(blood_tests, item) for item in [*blood_items, *measures.ids("mimic", wanted)]}
    for item, label, fluid, loinc in lab_items.to_numpy():
        items[item] = item_measure(blood_tests, item, loinc, label, fluid=fluid)
    return {item: measure for item, measure in items.items() if wanted[measure]}


def _stays(tables: db.Tables) -> pd.DataFrame:
    required = "subject_id hadm_id admittime dischtime"
    optional = "edregtime admission_type ethnicity race hospital_expire_flag"
    rows = tables.frame("admissions", required, optional, times="admittime dischtime edregtime")
    rows = db.one_each(rows, "subject_id hadm_id", tables["admissions"])
    if file := tables.get("patients"):
        people = tables.frame("patients", "subject_id", "gender dob anchor_age anchor_year", dates="dob")
        rows = rows.merge(db.one_each(people, "subject_id", file), "left", "subject_id")
        year = pd.to_datetime(rows["admittime"], unit="s").dt.year
        anchored = db.numbers(rows["anchor_age"]) + year - db.numbers(rows["anchor_year"])
        rows["age"] = ((rows["admittime"] - rows["dob"]) / YEAR).clip(lower=0).round(2).fillna(anchored)
    stays = rows.assign(
        patient_id=rows["subject_id"],
        source_id=rows["hadm_id"],
        sex=rows.get("gender"),
        race=rows["race"].fillna(rows["ethnicity"]),
        emergency=is_emergency(rows["admission_type"]),
        died=rows["hospital_expire_flag"],
        start=np.fmin(rows["admittime"], rows["edregtime"]),
        end=rows["dischtime"],
    )
    return db.with_stay_ids(stays)


def is_emergency(admission_type: Any) -> pd.Series:
    """Tell whether each of a column of admission types is an emergency; NaN where none is given."""
    return admission_type.fillna("").str.upper().str.contains(_EMERGENCY).where(admission_type.notna())


def place_of(unit: Any) -> np.ndarray:
    """Class each care unit as `icu`, `ward` or `other`. MIMIC-III names only its ICUs."""
    unit = unit.fillna("")
    return np.select([unit.str.contains(_ICU), unit.str.contains(_NO_WARD)], ["icu", "other"], "ward")


def _moves(tables: db.Tables, stay_finder: db.StayFinder) -> pd.DataFrame:
    required, times = "hadm_id intime outtime", "intime outtime"
    icustays = tables.frame("icustays", required, "subject_id", times).assign(place="icu")
    transfers = tables.frame("transfers", required, "subject_id careunit curr_careunit", times)
    transfers["place"] = place_of(transfers["careunit"].fillna(transfers["curr_careunit"]))
    transfers = transfers.dropna(subset=["hadm_id", "outtime"])
    if tables.get("icustays"):
        transfers = transfers.loc[transfers["place"] != "icu"]
    moves = pd.concat([icustays, transfers], ignore_index=True)
    stay_id = stay_finder.stay_ids(moves["subject_id"], moves["hadm_id"], moves["intime"])
    return moves.assign(stay_id=stay_id, start=moves["intime"], end=moves["outtime"])


def _labels(lab_items: pd.DataFrame) -> dict[str, str]:
    """Map each item to its test's name, with its fluid where that is not blood."""
    labels = {}
    for item, label, fluid, _ in lab_items.to_numpy():
        name = label or item
        labels[item] = name if fluid.lower() in ("blood", "") else f"{name} ({fluid.lower()})"
    return labels
