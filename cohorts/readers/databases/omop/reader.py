"""The table `measurement`, which holds a warehouse's labs and vital signs together."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from ....data_settings import DataSettings
from ....draws import DAY, HOUR
from ....source_data import ResultBatch, SourceData
from ...arrow import pc
from ...files import File
from ...sheets import columns_of, scan, text
from .. import tables as db
from ..blood_tests import BloodTests
from ..codes import distinct_codes
from .concepts import Concepts
from .visits import stays_and_moves

_TABLES = ("measurement", "person", "visit_occurrence", "visit_detail", "death", "concept")
_CONCEPT = "measurement_concept_id"
_TEST = f"{_CONCEPT} measurement_source_concept_id measurement_source_value unit_concept_id unit_source_value"
_REQUIRED = f"person_id {_CONCEPT} value_as_number"
_OPTIONAL = (
    f"{_TEST.removeprefix(_CONCEPT)} visit_occurrence_id measurement_datetime measurement_date "
    "measurement_time operator_concept_id value_source_value"
)
_OPERATORS = {"4171756": "<", "4171754": "<=", "4172704": ">", "4171755": ">="}
# With at least this share of a lab's results in serum or plasma, those in whole blood are a gas analyser's.
_SERUM_SHARE = 0.1


def find(files: Sequence[File]) -> list[File]:
    """Pick OMOP's tables, if `measurement` has concept ids and there are persons or visits beside it."""
    own = [file for file in files if _table_of(file) in _TABLES]
    measurement = next((file for file in own if _table_of(file) == "measurement"), None)
    # A `measurement` table on its own is read as an export.
    if measurement is None or not {"person", "visit_occurrence"} & set(map(_table_of, own)):
        return []
    return own if _CONCEPT in columns_of(measurement, _REQUIRED) else []


def read(files: Sequence[File], settings: DataSettings, outcomes: bool) -> SourceData:
    """Read OMOP's tables. A stay is an inpatient visit."""
    tables, blood_tests = db.Tables(files, settings.day_first), BloodTests(settings.measures())
    concepts = Concepts(tables, blood_tests)
    stays, moves = stays_and_moves(tables, concepts)
    stay_finder, meaning_of = db.StayFinder(stays), cache(concepts.meaning)
    tests, dropped = [], Counter()

    def results() -> Iterator[ResultBatch]:
        whole_blood, in_serum = [], np.zeros(len(blood_tests.valued), int)
        for file in tables.parts("measurement"):
            for block in db.gathered(scan(file, _REQUIRED, _OPTIONAL)):
                kinds, kind = _distinct_rows(block.select(_TEST.split()))
                meanings = [meaning_of(*columns) for columns in kinds]
                is_wanted = blood_tests.wanted[[meaning.measure for meaning in meanings]][kind]
                block, kind = block.filter(is_wanted), kind[is_wanted]
                if not len(block):
                    continue
                measures, units, are_whole_blood, names = zip(*meanings, strict=True)
                measure, seconds = np.array(measures, np.int8)[kind], _seconds(tables, file, block)
                stay = stay_finder.of(block["person_id"], block["visit_occurrence_id"], seconds)
                if outcomes:
                    is_test = blood_tests.measures.needs_blood[measure]
                    name = pa.array(names, pa.string()).take(kind[is_test])
                    tests.append(distinct_codes("test", stay[is_test], name, str.strip))
                unit = pa.array(units, pa.string()).take(kind)
                batch = ResultBatch(stay, seconds, measure, _value(block), unit)
                is_whole_blood = np.array(are_whole_blood)[kind]
                whole_blood.append(batch.where(is_whole_blood))
                in_serum += np.bincount(measure[~is_whole_blood], minlength=len(in_serum))
                yield batch.where(~is_whole_blood)
        yield from _without_blood_gases(whole_blood, in_serum, blood_tests, dropped)

    def codes() -> list[pd.DataFrame]:
        return tests

    return SourceData(stays, results(), moves, codes, dropped, clock=tables.clock)


def _table_of(file: File) -> str:
    return file.stem if file.stem in _TABLES else file.path.parent.name.lower()


def _distinct_rows(table: pa.Table) -> tuple[list[tuple], np.ndarray]:
    """Return a table's distinct rows as text, and (rows,) each row's index into them."""
    row = np.zeros(len(table), np.int64)
    for column in table.columns:
        coded = text(column).dictionary_encode(null_encoding="encode")
        row = pd.factorize(row * len(coded.dictionary) + coded.indices.to_numpy())[0]
    example = np.zeros(row.max(initial=-1) + 1, np.intp)
    example[row] = np.arange(len(row))
    return list(zip(*(text(column).to_pylist() for column in table.take(example).columns), strict=True)), row


def _seconds(tables: db.Tables, file: File, block: pa.Table) -> np.ndarray:
    """Read the date and time or, where that is missing or midnight, the date and the time of day."""
    seconds = tables.seconds(file, block, "measurement_datetime").copy()
    undated = np.flatnonzero(np.isnan(seconds))
    seconds[undated] = tables.seconds(file, block.take(undated), "measurement_date")
    rows = np.flatnonzero(seconds % DAY == 0)
    seconds[rows] += db.each(block["measurement_time"].take(rows), _time_of_day, float)
    return seconds


def _time_of_day(written: str | None) -> float:
    found = re.search(r"(?i)(\d\d?):(\d\d)(?::(\d\d))?(?:\.\d+)?\s*([ap]m)?", written or "")
    if not found:
        return 0
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    if found[4]:
        hour = hour % 12 + (12 if found[4].lower() == "pm" else 0)
    return hour * HOUR + minute * 60 + second


def _value(block: pa.Table) -> pa.Array:
    """Write each result as text, after its operator."""
    number, written = text(block["value_as_number"]), text(block["value_source_value"])
    operators = pa.array(list(_OPERATORS.values()))
    operator = operators.take(pc.index_in(text(block["operator_concept_id"]), pa.array(list(_OPERATORS))))
    # Only the sign is taken from the source's text, since the number may have been converted to another unit.
    coded = written.dictionary_encode()
    written_sign = pc.extract_regex(coded.dictionary, db.BOUND).flatten()[0].take(coded.indices)
    keeps_own_sign = pc.and_(number.is_null(), written_sign.is_valid())
    sign = pc.if_else(keeps_own_sign, "", pc.coalesce(operator, written_sign, ""))
    return pc.binary_join_element_wise(sign, pc.coalesce(number, written), "")


def _without_blood_gases(
    whole_blood: list[ResultBatch], in_serum: np.ndarray, blood_tests: BloodTests, dropped: Counter[str]
) -> Iterator[ResultBatch]:
    """Yield the results in whole blood: as a gas analyser's, unless the source hardly has them in serum."""
    in_whole_blood = sum(np.bincount(batch.measure, minlength=len(in_serum)) for batch in whole_blood)
    has_serum = in_serum >= _SERUM_SHARE * (in_serum + in_whole_blood)
    for batch in whole_blood:
        is_gas = has_serum[batch.measure]
        dropped["blood-gas result"] += int(
            np.count_nonzero(is_gas & blood_tests.measures.is_lab[batch.measure])
        )
        # Glucose in whole blood is as often a finger stick's, which needs no needle.
        is_glucose = batch.measure == blood_tests.measures.names.index("Glucose")
        instead = np.where(is_glucose, -1, blood_tests.other_gas_test)
        yield batch._replace(measure=np.where(is_gas, instead, batch.measure).astype(np.int8))
