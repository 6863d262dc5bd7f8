"""The eICU Collaborative Research Database. A stay is a hospital admission, with all its unit stays."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from ...data_settings import DataSettings
from ...labs import MEASURES
from ...measures import MeasureTable
from ...source_data import ResultBatch, SourceData, concatenated
from ..arrow import Column
from ..files import File
from ..sheets import columns_of, scan, text
from . import tables as db
from .blood_tests import BloodTests
from .codes import codes_in, diagnosis, distinct_codes, drug

_VITAL_TABLES = ("vitalaperiodic", "vitalperiodic")
_TABLES = ("lab", "patient", "diagnosis", "medication", *_VITAL_TABLES)
_WARDS = ["Floor", "Acute Care/Floor", "Step-Down Unit (SDU)"]
_UNIT = "patientunitstayid"
# In `lab`, but no blood tests: settings charted with a blood gas, and antigens in urine or stool.
_NO_BLOOD_TEST = re.compile(
    r"(?i)peep|tv$|vent |lpm o2|peak airway|pressure |temperature|(respiratory|spontaneous) rate|device|mode$"
    r"|legionella|clostridium"
)


def find(files: Sequence[File]) -> list[File]:
    """Pick eICU's tables, if `lab` or `patient` has its id of a unit stay."""
    own = [file for file in files if file.stem in _TABLES]
    # A hospital's own tables may have these names too.
    is_eicu = any(file.stem in ("lab", "patient") and _UNIT in columns_of(file, _UNIT) for file in own)
    return own if is_eicu else []


def read(files: Sequence[File], settings: DataSettings, outcomes: bool) -> SourceData:
    """Read eICU's tables. Of a result that was revised, only the last revision is kept."""
    tables, measures = db.Tables(files, settings.day_first), settings.measures()
    lab, units = tables["lab"], _unit_stays(tables)
    stays = units.groupby("stay_id", as_index=False).agg(
        {"patient_id": "first", "sex": "first", "race": "first", "age": "first", "died": "first"}
        | {"emergency": "max", "discharge": "max"}
    )
    stays = stays.assign(start=0.0, end=stays["discharge"])
    unit_of = db.StayFinder(units.assign(stay_id=units[_UNIT]))
    # The last entries answer for a unit stay that `patient` does not list.
    stay_of = np.append(pd.Index(stays["stay_id"]).get_indexer(pd.Index(units["stay_id"])), -1)
    unit_start = np.append(units["start"], 0)
    tests, dropped = [], Counter()

    def stay_in(unit_id: Column) -> np.ndarray:
        return stay_of[unit_of(unit_id)]

    def placed(block: pa.Table, offset: str) -> tuple[np.ndarray, np.ndarray]:
        unit = unit_of(block[_UNIT])
        return stay_of[unit], unit_start[unit] + 60 * db.numbers(block[offset])

    def labs() -> Iterator[ResultBatch]:
        blood_tests = BloodTests(measures)
        measure_of = cache(partial(lab_measure, blood_tests))
        batches, revised = [], []
        optional = "labresulttext labresultrevisedoffset labmeasurenamesystem"
        for block in db.gathered(scan(lab, f"{_UNIT} labresultoffset labname labresult", optional)):
            stay, seconds = placed(block, "labresultoffset")
            if outcomes:
                tests.append(distinct_codes("test", stay, block["labname"], str.strip))
            measure = db.each(block["labname"], measure_of, np.int8)
            yield blood_tests.times_only(stay, seconds, measure, block["labresult"], block["labresulttext"])
            rows = blood_tests.valued[measure]
            valued = block.select(f"labresult {optional}".split()).filter(rows)
            # `labresult` is in the system's unit. The interface's unit is what the hospital sent.
            value = db.best_value(valued["labresult"], valued["labresulttext"])
            unit = text(valued["labmeasurenamesystem"])
            batches.append(ResultBatch(stay[rows], seconds[rows], measure[rows], value, unit))
            revised.append(db.numbers(valued["labresultrevisedoffset"]))
        if batches:
            yield from last_revisions(batches, np.concatenate(revised), measures, dropped)

    def vitals() -> Iterator[ResultBatch]:
        ids = measures.ids("eicu", measures.is_vital)
        for file in filter(None, map(tables.get, _VITAL_TABLES)):
            header = columns_of(file, _UNIT)
            columns = [column for column in ids if column in header]
            for block in scan(file, f"{_UNIT} observationoffset", " ".join(columns)):
                if file.stem == "vitalperiodic":
                    # One of its five-minute medians an hour: all of them are 146 million rows.
                    block = block.filter(db.numbers(block["observationoffset"]) % 60 < 5)
                stay, seconds = placed(block, "observationoffset")
                for column in columns:
                    measure = np.full(len(stay), ids[column], np.int8)
                    yield ResultBatch(stay, seconds, measure, text(block[column]))

    def codes() -> Iterator[pd.DataFrame]:
        yield from tests
        yield from codes_in(tables.get("medication"), "drug", f"{_UNIT} drugname", stay_in, drug)
        yield from codes_in(tables.get("diagnosis"), "diagnosis", f"{_UNIT} icd9code", stay_in, _diagnosis)

    wards = units.loc[units["unitadmitsource"].isin(_WARDS)]
    moves = pd.concat([units, wards.assign(place="ward", start=wards["start"] - 1)], ignore_index=True)
    # Its times of day are not local: by them, the morning round is at about 10:00. So it has no clock.
    return SourceData(stays, chain(labs(), vitals()), moves, codes, dropped)


def lab_measure(blood_tests: BloodTests, name: str | None) -> int:
    """Return the index of the measure that one of eICU's lab names is read as, or -1."""
    measures = blood_tests.measures
    by_id = blood_tests.by_id("eicu", name)
    if not name or blood_tests.is_known(by_id) or _NO_BLOOD_TEST.match(name):
        return by_id
    # A built-in lab goes by its id alone: `HCO3` and `Total CO2` are a blood gas's here.
    spelled = measures.find(name)
    if measures.is_lab[spelled] and measures.names[spelled] not in MEASURES.names:
        return spelled
    return by_id if by_id >= 0 else blood_tests.other(name)


def _diagnosis(listed: str) -> str:
    """Return the category of a diagnosis, which lists its ICD-9 code first and then its ICD-10 codes."""
    return diagnosis(listed.split(",")[0])


def _unit_stays(tables: db.Tables) -> pd.DataFrame:
    """Read the unit stays, in seconds since hospital admission. The source counts minutes from each's."""
    rows = tables.frame(
        "patient",
        f"{_UNIT} patienthealthsystemstayid uniquepid hospitaladmitoffset",
        "gender age ethnicity hospitaladmitsource unitadmitsource unitstaytype unitdischargeoffset "
        "hospitaldischargeoffset hospitaldischargestatus",
    )
    rows = db.one_each(rows, _UNIT, tables["patient"])
    start = -60 * db.numbers(rows["hospitaladmitoffset"])
    sources = np.asarray(rows[["hospitaladmitsource", "unitadmitsource"]].fillna(""), str)
    return rows.assign(
        patient_id=rows["uniquepid"],
        stay_id=rows["patienthealthsystemstayid"],
        sex=rows["gender"],
        race=rows["ethnicity"],
        died=rows["hospitaldischargestatus"],
        emergency=np.where((sources != "").any(1), (sources == "Emergency Department").any(1), np.nan),
        start=start,
        end=start + 60 * db.numbers(rows["unitdischargeoffset"]),
        discharge=start + 60 * db.numbers(rows["hospitaldischargeoffset"]),
        place=np.where(rows["unitstaytype"] == "stepdown/other", "ward", "icu"),
    ).sort_values(["start", _UNIT], ignore_index=True)


def last_revisions(
    batches: list[ResultBatch], revised: np.ndarray, measures: MeasureTable, dropped: Counter[str]
) -> Iterator[ResultBatch]:
    """Keep, of the results of one test at one offset, those revised last. `revised` spans all batches."""
    stay, seconds, measure = concatenated(batches, "stay", "seconds", "measure")
    minutes = pd.Series(revised).fillna(-np.inf)
    stale = (minutes < minutes.groupby([stay, seconds, measure]).transform("max")).to_numpy()
    is_counted = measures.is_lab[measure] & (measure != measures.names.index("Hct"))
    dropped["revised later"] += int(np.count_nonzero(stale & is_counted))
    ends = np.cumsum([len(batch.stay) for batch in batches])
    return map(ResultBatch.where, batches, np.split(~stale, ends))
