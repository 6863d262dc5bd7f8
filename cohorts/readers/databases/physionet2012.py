"""PhysioNet Challenge 2012: a file of `Time,Parameter,Value` for the first 48 hours of each ICU stay."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ...cleaning import distinct
from ...data_settings import DataSettings
from ...draws import HOUR
from ...source_data import ResultBatch, SourceData
from ..files import File, named
from .challenge import sex_of, stacked


def find(files: Sequence[File]) -> list[File]:
    """Pick the numbered records and their files of outcomes."""
    records = named(files, r"\d+\.txt")
    # A hospital's own export may be named by its date.
    ours = any(b"Parameter" in file.start(100) for file in records[:3])
    return records + named(files, r"outcomes.*\.txt") if ours else []


def read(files: Sequence[File], settings: DataSettings, outcomes: bool) -> SourceData:
    """Read each record as one patient's stay, with death in hospital from the files of outcomes."""
    records, measures = named(files, r"\d+\.txt"), settings.measures()
    ids = [file.stem for file in records]
    people = {name: np.full(len(ids), np.nan) for name in ("Age", "Gender")}
    results, blank = [], 0
    texts = {"Time": pa.string(), "Parameter": pa.string()}
    for stay, table in stacked(records, ",", ("Time", "Parameter", "Value"), texts):
        clocks, clock = distinct(table["Time"])
        names, name = distinct(table["Parameter"])
        seconds, value = np.array([_seconds(text) for text in clocks])[clock], table["Value"].to_numpy()
        value = np.where(value == -1, np.nan, value)
        for fact, known in people.items():
            rows = np.array([text == fact for text in names])[name]
            known[stay[rows]] = value[rows]
        blank += int(np.array([not text for text in names])[name].sum())
        measure = np.array([measures.find(text or "", "physionet2012") for text in names], np.int8)[name]
        results.append(ResultBatch(stay, seconds, measure, value).where(measure >= 0))

    stays = pd.DataFrame({"patient_id": ids, "stay_id": ids, "start": 0.0, "end": 48.0 * HOUR})
    stays["age"], stays["sex"] = people["Age"], sex_of(people["Gender"])
    deaths = {}
    for _, table in stacked(named(files, r"outcomes.*\.txt"), ",", ("RecordID", "In-hospital_death"), {}):
        deaths.update(zip(table["RecordID"].to_numpy(), table["In-hospital_death"].to_numpy(), strict=True))
    stays["died"] = [deaths.get(int(record), np.nan) for record in ids]
    return SourceData(stays, results, stays.assign(place="icu"), dropped=Counter({"no test named": blank}))


def _seconds(clock: str | None) -> float:
    """The hours of the clock run on past 24."""
    found = re.fullmatch(r"\s*(\d{1,5}):(\d\d)\s*", clock or "")
    return int(found[1]) * HOUR + int(found[2]) * 60.0 if found else np.nan
