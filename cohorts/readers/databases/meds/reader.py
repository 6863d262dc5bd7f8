"""The shards of a MEDS source, which hold `subject_id, time, code, numeric_value`."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from .....common.errors import DrawlessError
from ....cleaning import distinct
from ....data_settings import DataSettings
from ....draws import HOUR
from ....source_data import ResultBatch, SourceData
from ...arrow import pc
from ...files import File
from ...sheets import columns_of, scan, text
from ...times import Clock
from .. import eicu
from .. import tables as db
from ..blood_tests import BloodTests
from ..codes import distinct_codes
from .collection import collection_times
from .events import MOVES, admissions, kind_and_detail, moves, with_patients
from .vocabulary import Vocabulary, diagnosis_of, drug_of, lab_test_of

_REQUIRED = "subject_id time code"
# Each converter has its own name for the id of an admission.
_STAY_IDS = "hadm_id hospitalization_id visit_id"
_VALUES = "numeric_value text_value unit comments"


def find(files: Sequence[File]) -> list[File]:
    """Pick the Parquet shards that have the columns of MEDS, and the table that describes their codes."""
    shards = [file for file in files if file.name.endswith(".parquet") and not _is_metadata(file)]
    shards = [file for file in shards if "data" in file.path.parts[-3:-1]] or shards
    first_of_folder = {file.path.parent: file for file in reversed(shards)}
    columns = {*_REQUIRED.split(), "numeric_value"}
    folders = {folder for folder, file in first_of_folder.items() if columns <= set(columns_of(file, ""))}
    shards = [file for file in shards if file.path.parent in folders]
    return shards and shards + [file for file in files if _is_metadata(file) and file.name == "codes.parquet"]


def read(files: Sequence[File], settings: DataSettings, outcomes: bool) -> SourceData:
    """Read the shards. A stay is a hospital admission or, where there are none, a run of results."""
    shards = _Shards(files, settings)
    source = SourceData(shards.stays, shards.results(), shards.moves, shards.codes, shards.dropped)
    source.clock = shards.clock
    if caveat := shards.vocabulary.time_caveat:
        entry = {"kind": "column", "name": "time", "taken_for": "time", "note": caveat}
        source.inventory = pd.DataFrame([entry]).assign(rows=np.nan, patients=np.nan)
    return source


def _is_metadata(file: File) -> bool:
    return file.path.parent.name == "metadata"


def _described(files: Sequence[File]) -> dict[str, list[str]]:
    """Map each code to its description and its parent LOINC codes."""
    names = {}
    for file in files:
        for block in scan(file, "", "code description parent_codes"):
            for code, description, parents in zip(*block.to_pydict().values(), strict=True):
                loinc = [parent for parent in parents or () if parent and parent.startswith("LOINC")]
                names[code] = [*loinc, description] if description else loinc
    return names


class _Shards:
    """One source's shards. They are read once for the stays, and then for the results and the codes."""

    def __init__(self, files: Sequence[File], settings: DataSettings) -> None:
        self._files = [file for file in files if not _is_metadata(file)]
        self._tables = db.Tables(files, settings.day_first)
        self._blood_tests = BloodTests(settings.measures())
        self.dropped = Counter()
        events, codes = self._events()
        names = _described([file for file in files if _is_metadata(file)])
        self.vocabulary = Vocabulary(self._blood_tests, codes, names)
        if self.vocabulary.is_eicu:
            # Its subject is an admission, and its `hadm_id` the hospital.
            events["source_id"] = events["patient_id"]
        stays = admissions(events)
        self.stays = with_patients(self._stays_between_gaps(events) if stays is None else stays, events)
        self._stay_finder = db.StayFinder(self.stays)
        self.moves = moves(events, self.stays, self._stay_finder)
        # eICU's dates are made up by the converter, and its times of day are not local.
        self.clock: Clock = "elapsed" if self.vocabulary.is_eicu else self._tables.clock

    def results(self) -> Iterator[ResultBatch]:
        """Yield the results, at the time of their collection where that is recorded."""
        blood_tests = self._blood_tests
        for file in self._files:
            blocks = []
            for block in scan(file, _REQUIRED, f"{_STAY_IDS} {_VALUES}"):
                measure = self._measure(block)
                is_vital = blood_tests.measures.is_vital[measure]
                yield self._vitals(file, block.filter(is_vital))
                blocks.append(block.filter(blood_tests.wanted[measure] & ~is_vital))
            # A result may be in a later block than its collection, but a shard holds both.
            if blocks:
                yield from self._labs(file, pa.concat_tables(blocks))

    def codes(self) -> Iterator[pd.DataFrame]:
        """Yield the stays' diagnoses, drugs and tests."""
        for file in self._files:
            for block in scan(file, _REQUIRED, _STAY_IDS):
                stay = self._stay(block, self._tables.seconds(file, block, "time"))
                for kind, name in (("diagnosis", diagnosis_of), ("drug", drug_of), ("test", lab_test_of)):
                    yield distinct_codes(kind, stay, block["code"], name).dropna()

    def _events(self) -> tuple[pd.DataFrame, set[str]]:
        """Read the rows that describe patients and admissions, and collect all distinct codes."""
        parts, codes = [], set()
        for file in self._files:
            for block in scan(file, _REQUIRED, f"{_STAY_IDS} icustay_id end race numeric_value"):
                entries, row = distinct(text(block["code"]))
                codes.update(entries[:-1])
                kinds, details = zip(*map(kind_and_detail, entries), strict=True)
                is_event = np.array(list(map(bool, kinds)))[row]
                rows, row = block.filter(is_event), row[is_event]
                columns = {
                    "patient_id": text(rows["subject_id"]),
                    "source_id": _source_id(rows),
                    "icustay_id": text(rows["icustay_id"]),
                    "at": self._tables.seconds(file, rows, "time"),
                    "end": self._tables.seconds(file, rows, "end"),
                    "kind": pa.array(kinds).take(row),
                    "detail": pa.array(details).take(row),
                    "number": db.numbers(rows["numeric_value"]),
                    "race": text(rows["race"]),
                }
                parts.append(pa.table(columns))
        if not parts:
            raise DrawlessError(f"{self._files[0]}: no usable lab results")
        events = pa.concat_tables(parts).to_pandas().dropna(subset="patient_id")
        return events.sort_values(["at", "kind", "detail", "source_id"], ignore_index=True), codes

    def _stays_between_gaps(self, events: pd.DataFrame) -> pd.DataFrame:
        is_known = self._blood_tests.valued
        moved = events.loc[events["kind"].isin(MOVES)]
        patients, times = [text(pa.array(moved["patient_id"], pa.string()))], [moved["at"].to_numpy(float)]
        for file in self._files:
            for block in scan(file, _REQUIRED):
                measure = self._measure(block)
                rows = block.filter(is_known[measure])
                patients.append(text(rows["subject_id"]))
                times.append(self._tables.seconds(file, rows, "time"))
        return db.stays_between_gaps(pa.chunked_array(patients, pa.string()), np.concatenate(times))

    def _measure(self, rows: pa.Table) -> np.ndarray:
        return db.each(rows["code"], lambda code: self.vocabulary[code].measure, np.int8)

    def _stay(self, rows: pa.Table, seconds: np.ndarray) -> np.ndarray:
        source_id = rows["subject_id"] if self.vocabulary.is_eicu else _source_id(rows)
        return self._stay_finder.of(rows["subject_id"], source_id, seconds)

    def _batch(self, rows: pa.Table, seconds: np.ndarray) -> ResultBatch:
        entries, row = distinct(text(rows["code"]))
        meanings = [self.vocabulary[code] for code in entries]
        measure = np.array([meaning.measure for meaning in meanings], np.int8)[row]
        unit = pa.array([meaning.unit for meaning in meanings], pa.string()).take(row)
        value = db.best_value(rows["numeric_value"], rows["text_value"], rows["comments"])
        return ResultBatch(
            self._stay(rows, seconds), seconds, measure, value, unit.fill_null(text(rows["unit"]))
        )

    def _vitals(self, file: File, rows: pa.Table) -> ResultBatch:
        seconds = self._tables.seconds(file, rows, "time")
        # As in eICU's own tables, one of the five-minute medians an hour.
        is_median = db.each(rows["code"], lambda code: "//PERIODIC//" in (code or ""), bool)
        kept = ~(is_median & (seconds % HOUR >= 5 * 60))
        return self._batch(rows.filter(kept), seconds[kept])

    def _labs(self, file: File, rows: pa.Table) -> Iterator[ResultBatch]:
        measures = self._blood_tests.measures
        stamped = seconds = self._tables.seconds(file, rows, "time")
        measure = self._measure(rows)
        is_collection = db.each(rows["code"], lambda code: self.vocabulary[code].is_collection, bool)
        if is_collection.any():
            _, patient = distinct(text(rows["subject_id"]))
            series = patient.astype(np.int64) * len(measures.names) + measure
            timed, seconds = np.flatnonzero(~np.isnan(stamped)), stamped.copy()
            seconds[timed] = collection_times(series[timed], stamped[timed], is_collection[timed])

        # Many tests share a measure that is read for its times alone, so its collections are not paired.
        kept = is_collection == (measures.presence_only[measure] & is_collection.any())
        batch = self._batch(rows.filter(kept), seconds[kept])
        if self.vocabulary.is_eicu:
            is_revisable = ~measures.presence_only[batch.measure]
            yield batch.where(~is_revisable)
            revised = stamped[kept][is_revisable]
            yield from eicu.last_revisions([batch.where(is_revisable)], revised, measures, self.dropped)
        else:
            yield batch


def _source_id(rows: pa.Table) -> pa.Array:
    return pc.coalesce(*(text(rows[name]) for name in _STAY_IDS.split()))
