"""The Common Longitudinal ICU data Format (CLIF), in Parquet or CSV."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...cleaning import is_blank
from ...data_settings import DataSettings
from ...measures import OTHER_BLOOD_TEST
from ...source_data import ResultBatch, SourceData
from ..files import File
from ..sheets import scan, text
from ..specimens import is_blood
from . import tables as db
from .blood_tests import BloodTests
from .codes import codes_in, diagnosis, distinct_codes, drug

_STAY = "hospitalization_id"
# Other formats hold the laboratory's results alone, and a gas analyser's run a little different.
_BLOOD_GAS = re.compile(r"(?i)whole blood|blood gas|arterial|\b(abg|vbg|poct?)\b")
_BEDSIDE = re.compile(r"(?i)\bpoct?\b|point.of.care|bedside|finger")
_SPECIMEN = "lab_specimen_category lab_specimen_name lab_loinc_code lab_name"
_PLACES = {"icu": "icu", "ward": "ward", "stepdown": "ward"}


def find(files: Sequence[File]) -> list[File]:
    """Pick the `clif_` tables, if the labs or the hospitalizations are among them."""
    own = [file for file in files if file.stem.startswith("clif_")]
    return own if any(file.stem in ("clif_labs", "clif_hospitalization") for file in own) else []


def read(files: Sequence[File], settings: DataSettings, outcomes: bool) -> SourceData:
    """Read CLIF's tables. A stay is a hospitalization, and blood-gas results are left out."""
    tables, measures = db.Tables(files, settings.day_first), settings.measures()
    labs, stays = tables["clif_labs"], _stays(tables)
    stay_of, blood_tests = db.StayFinder(stays), BloodTests(measures)
    tests, dropped = [], Counter()

    def results() -> Iterator[ResultBatch]:
        measure_of = cache(partial(category_measure, blood_tests))
        optional = f"lab_value reference_unit {_SPECIMEN}"
        for block in scan(labs, f"{_STAY} lab_collect_dttm lab_category lab_value_numeric", optional):
            stay, seconds = stay_of(block[_STAY]), tables.seconds(labs, block, "lab_collect_dttm")
            if outcomes:
                tests.append(distinct_codes("test", stay, block["lab_category"], str.strip))
            measure = db.each(block["lab_category"], measure_of, np.int8)
            measure = _refined(measure, block, blood_tests, dropped)
            value = db.best_value(block["lab_value_numeric"], block["lab_value"])
            batch = ResultBatch(stay, seconds, measure, value, text(block["reference_unit"]))
            yield batch.where(blood_tests.wanted[measure])
        if file := tables.get("clif_vitals"):
            for block in scan(file, f"{_STAY} recorded_dttm vital_category vital_value"):
                stay, seconds = stay_of(block[_STAY]), tables.seconds(file, block, "recorded_dttm")
                measure = db.each(
                    block["vital_category"], lambda name: measures.find(name or "", "clif"), np.int8
                )
                yield ResultBatch(stay, seconds, measure, text(block["vital_value"]))

    def codes() -> Iterator[pd.DataFrame]:
        yield from tests
        diagnoses = tables.get("clif_hospital_diagnosis")
        yield from codes_in(diagnoses, "diagnosis", f"{_STAY} diagnosis_code", stay_of, diagnosis)
        for kind in ("continuous", "intermittent"):
            given = tables.get(f"clif_medication_admin_{kind}")
            yield from codes_in(given, "drug", f"{_STAY} med_category", stay_of, drug)

    moves = tables.frame("clif_adt", f"{_STAY} in_dttm out_dttm location_category", times="in_dttm out_dttm")
    moves["place"] = place_of(moves["location_category"])
    moves = moves.rename(columns={_STAY: "stay_id", "in_dttm": "start", "out_dttm": "end"})
    return SourceData(stays, results(), moves, codes, dropped, clock=tables.clock)


def category_measure(blood_tests: BloodTests, category: str | None) -> int:
    """Return the index of the measure that one of CLIF's lab categories is read as, or -1."""
    if not category:
        return -1
    measure = blood_tests.measures.find(category, "clif")
    return measure if measure >= 0 else blood_tests.other(category)


def place_of(location_category: Any) -> pd.Series:
    """Class each of a column of CLIF's locations as `icu`, `ward` or `other`."""
    return location_category.fillna("").str.lower().map(_PLACES).fillna("other")


def _refined(
    measure: np.ndarray, block: pa.Table, blood_tests: BloodTests, dropped: Counter[str]
) -> np.ndarray:
    """Correct each category's measure by what the row's other columns say, and count the labs left out."""
    measures = blood_tests.measures

    def name_matches(pattern: re.Pattern[str]) -> np.ndarray:
        return db.each(block["lab_name"], lambda name: bool(pattern.search(name or "")), bool)

    # A test that CLIF has no category for, such as a user's own, goes by its LOINC code or name.
    rows = np.flatnonzero(db.each(block["lab_category"], _is_uncategorised, bool))
    by_code, by_name = (
        db.each(block[column].take(rows), partial(category_measure, blood_tests), np.int8)
        for column in ("lab_loinc_code", "lab_name")
    )
    measure[rows] = np.where((by_code < 0) | (by_code == OTHER_BLOOD_TEST), by_name, by_code)

    specimens = [db.each(block[column], is_blood, float) for column in _SPECIMEN.split()]
    is_other = db.each(block["lab_specimen_category"], lambda name: (name or "").lower() == "other", bool)
    # 0 where any column says that it is not blood, and NaN where none says what it is.
    verdict = np.fmin.reduce(specimens)
    not_blood = (verdict == 0) | (np.isnan(verdict) & is_other)
    dropped["not blood"] += int(np.count_nonzero(not_blood & measures.is_lab[measure]))
    measure[not_blood] = -1

    measure[name_matches(_BEDSIDE) & (measure == measures.names.index("Glucose"))] = -1
    refined = np.where(name_matches(_BLOOD_GAS), blood_tests.from_blood_gas(measure), measure)
    dropped["blood-gas result"] += int(np.count_nonzero((refined != measure) & measures.is_lab[measure]))
    return refined


def _is_uncategorised(category: str | None) -> bool:
    return is_blank(category) or (category or "").lower() in ("other", "misc", "no_mapping")


def _stays(tables: db.Tables) -> pd.DataFrame:
    times = "admission_dttm discharge_dttm"
    optional = f"{times} age_at_admission admission_type_category discharge_category"
    rows = tables.frame("clif_hospitalization", f"patient_id {_STAY}", optional, times)
    rows = db.one_each(rows, _STAY, tables["clif_hospitalization"])
    if file := tables.get("clif_patient"):
        people = tables.frame("clif_patient", "patient_id", "sex_category race_category ethnicity_category")
        rows = rows.merge(db.one_each(people, "patient_id", file), "left", "patient_id")
        hispanic = rows["ethnicity_category"].fillna("").str.lower() == "hispanic"
        rows = rows.assign(sex=rows["sex_category"], race=rows["race_category"].mask(hispanic, "hispanic"))
    admission = rows["admission_type_category"].fillna("").str.lower()
    discharge = rows["discharge_category"].fillna("").str.lower()
    return rows.assign(
        stay_id=rows[_STAY],
        age=rows["age_at_admission"],
        emergency=(admission == "ed").where(admission != ""),
        died=(discharge == "expired").where(~discharge.isin(["", "missing", "still admitted"])),
        start=rows["admission_dttm"],
        end=rows["discharge_dttm"],
    )
