"""PhysioNet Challenge 2019: a file for each ICU stay, with one row an hour."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...data_settings import DataSettings
from ...demographics import OLDEST
from ...draws import HOUR
from ...source_data import ResultBatch, SourceData
from ..files import File, named
from .challenge import sex_of, stacked

_LABEL_LEAD_HOURS = 6
# Hospital B charts ionised calcium in the same column, near 1.2 (mmol/L) or 4.7 (mg/dL).
_LOWEST_TOTAL_CALCIUM = 6
_IONISED = "calcium under 6, which may be ionised"


def find(files: Sequence[File]) -> list[File]:
    """Pick the patients' `.psv` files."""
    return named(files, r"p\d+\.psv")


def read(files: Sequence[File], settings: DataSettings, outcomes: bool) -> SourceData:
    """Read each file as one patient's stay, with the onset of sepsis from its label."""
    measures = settings.measures()
    results, people, dropped = [], [], Counter()
    for stay, table in stacked(files, "|", ("ICULOS",), {}):
        rows = table.to_pandas()
        # A row sums up the hour that ends at ICULOS.
        end = rows["ICULOS"].to_numpy() * HOUR
        for column in rows:
            measure = measures.find(column, "physionet2019")
            if measure < 0:
                continue
            value = rows[column].to_numpy()
            held = ~np.isnan(value)
            if measures.names[measure] == "Ca":
                dropped[_IONISED] += int(np.count_nonzero(value < _LOWEST_TOTAL_CALCIUM))
                held &= value >= _LOWEST_TOTAL_CALCIUM
            seconds = end[held] - HOUR
            indices = np.full(len(seconds), measure, np.int8)
            results.append(ResultBatch(stay[held], seconds, indices, value[held], span=HOUR))
        rows = rows.reindex(columns=["Age", "Gender", "SepsisLabel"])
        onset = rows["SepsisLabel"].map({0: np.inf, 1: _LABEL_LEAD_HOURS * HOUR}) + end
        rows = rows.assign(start=end - HOUR, end=end, sepsis_onset=onset).groupby(stay)
        people.append(rows[["Age", "Gender", "end"]].max().join(rows[["start", "sepsis_onset"]].min()))

    ids = [file.stem for file in files]
    stays = pd.concat(people).reindex(range(len(ids))).assign(patient_id=ids, stay_id=ids)
    stays["age"], stays["sex"] = stays["Age"].replace(100, OLDEST), sex_of(stays["Gender"])
    return SourceData(stays, results, stays.assign(place="icu"), dropped=dropped)
