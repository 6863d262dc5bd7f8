"""From results as written to numbers in the cohort's units, with a reason for each that is unusable."""

import re
import unicodedata
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .catalogue import CATALOGUE, Catalogue
from .labs import MEASURES
from .measures import Measure, MeasureTable

PROBLEMS = (
    "",
    "no value",
    "not a number",
    "censored, not surely abnormal",
    "implausible value",
    "unknown unit",
)
"""A result's `problem` is an index into this."""
USABLE, NO_VALUE, TEXT, CENSORED, IMPLAUSIBLE, UNKNOWN_UNIT = range(len(PROBLEMS))

# What a laboratory prints around a value: H, LL, (C), CH, [AA], critical high, *, arrows.
_FLAG = r"[\s*!#^↑↓]|[(\[]?(?:[hlcan]{1,2}|high|low|crit(?:ical)?|panic|abn(?:ormal)?|[↑↓*!])(?![a-z])[)\]]?"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_SIDE = r"(?P<below><=?|≤|less than)|(?P<above>>=?|≥|(?:greater|more) than)"
_VALUE = re.compile(rf"(?:{_FLAG})*+(?:{_SIDE})?\s*(?P<number>{_NUMBER})(?:{_FLAG}|\.)*+")
# A remark may follow a bound, unless it makes the number another quantity: "<1 mL received", "<5-10".
_OTHER_QUANTITY = r"\S*/|(?:[mu]?l|cc|hours?|hrs?|min(?:ute)?s?|days?|years?|percent|to|times|x)\b"
_BOUND_AND_REMARK = re.compile(
    rf"(?:{_FLAG})*+(?:{_SIDE})\s*(?P<number>(?>{_NUMBER}))[\s*!.,;:(\[-]++(?!{_OTHER_QUANTITY})[a-z_]"
)
_BLANKS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "unk"))
# The units of urine, of other fluids and of the differential count.
_OTHER_TEST = re.compile(r"(?i)[hl]pf|/\s*(24|d$|day|g\b|tv|100\s*wbc)")
# From so many results on, their bulk says which unit they are in.
_MANY = 20
# The share of a lab's results that may be dropped as implausible, or for their unit, as mere slips.
_TOLERATED = 0.1


@lru_cache(1 << 16)
def _read(text: str | None) -> tuple[float, int, int]:
    """Return the number, the side of it on which the result lies (-1, 0 or 1), and the problem."""
    text = unicodedata.normalize("NFKC", text or "").strip().lower().replace("\u2212", "-")
    if found := _VALUE.fullmatch(text) or _BOUND_AND_REMARK.match(text):
        return float(found["number"]), bool(found["above"]) - bool(found["below"]), USABLE
    return np.nan, 0, NO_VALUE if is_blank(text) else TEXT


def is_bound(text: str) -> bool:
    """Tell whether a result is written as a bound, such as "<5"."""
    return bool(_read(text)[1])


def is_blank(text: str | None) -> bool:
    """Tell whether a cell is empty, or holds a mark for no value such as "n/a"."""
    return (text or "").strip().lower() in _BLANKS


def distinct(texts: pa.Array | pa.ChunkedArray) -> tuple[list, np.ndarray]:
    """Return a column's distinct entries, with None last, and (rows,) each row's index into them.

    Work on text is then done once an entry.
    """
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    coded = texts if isinstance(texts, pa.DictionaryArray) else texts.dictionary_encode()
    entries = coded.dictionary.to_pylist()
    return [*entries, None], coded.indices.cast(pa.int32()).fill_null(len(entries)).to_numpy()


class CleanedValues(NamedTuple):
    """A batch of results after cleaning. Each field is (results,)."""

    measure: np.ndarray
    """An index into the table of measures, after `Measure.counts_as` has been applied."""
    value: np.ndarray
    """float32, NaN where there is a problem."""
    problem: np.ndarray
    """An index into `PROBLEMS`."""


class Cleaner:
    """Cleans batches of results, and keeps count of how each measure's values fit each of its units.

    Args:
        measures: The table that the results' indices refer to.
        catalogue: The labs whose limits replace the table's.
        units: By lab, the unit of the values that come without a known one.

    Attributes:
        with_units: The indices of the measures that were met with a place for a unit.
    """

    def __init__(self, measures: MeasureTable, catalogue: Catalogue, units: dict[str, str]) -> None:
        self._measures = measures
        self._given_units = {measures.find(name): unit for name, unit in units.items()}
        self._counts_as = np.array([measures.names.index(m.counts_as or m.name) for m in measures], np.int8)
        self._plausible = np.array([measure.plausible for measure in measures], np.float32).T
        # Measures without a normal range take a censored result at its bound.
        self._normal = np.tile(np.array([[np.inf], [-np.inf]], np.float32), len(measures.names))
        for lab in catalogue:
            self._plausible[:, measures.names.index(lab.name)] = lab.plausible
            self._normal[:, measures.names.index(lab.name)] = lab.normal_by_sex()[-1]
        self._fits: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
        self.with_units: set[int] = set()

    def __call__(
        self, measure: np.ndarray, value: np.ndarray | pa.Array, unit: pa.Array | None
    ) -> CleanedValues:
        """Convert a batch of results to the cohort's units, and find those that are unusable.

        Args:
            measure: (results,) indices into the table of measures.
            value: (results,) numbers or text.
            unit: (results,) as written, or None where the format fixes the units.
        """
        measures = self._measures
        if isinstance(value, np.ndarray):
            number, side, problem = value.astype(float), np.int8(0), np.isnan(value).astype(np.int8)
        else:
            texts, text = distinct(value)
            numbers, sides, problems = np.array([_read(text) for text in texts]).T
            number, side, problem = numbers[text], sides.astype(np.int8)[text], problems.astype(np.int8)[text]
        groups = [] if unit is None else _groups(measure, unit)
        for index, written, rows in groups:
            self.with_units.add(index)
            factor = self._factor(index, written) or 1
            if factor != 1:
                decimals = measures[index].decimals if measures.is_lab[index] else 6
                # A bound that was converted to SI units and rounded comes back as that bound.
                number[rows] = np.round(number[rows] * factor, decimals)
        fahrenheit = (measure == measures.names.index("temperature")) & (number > 70)
        number[fahrenheit] = (number[fahrenheit] - 32) / 1.8
        number[(measure == measures.names.index("FiO2")) & (number > 20)] /= 100

        measure = self._counts_as.take(measure)
        number = number.clip(-1e30, 1e30).astype(np.float32) + np.float32(0)  # -0.0 becomes 0.0
        if side.any():
            low, high = self._normal.take(measure, axis=1)
            problem[((side < 0) & (number >= low)) | ((side > 0) & (number <= high))] = CENSORED
        low, high = self._plausible
        problem[(number < low.take(measure)) | (number > high.take(measure))] = IMPLAUSIBLE
        for index, written, rows in groups:
            is_other_test = _OTHER_TEST.search(written) and measures[index].factor(written) is None
            if not is_other_test:
                self._fits[index, written].update(_fit(measures[index], number[rows], problem[rows]))
            if is_other_test or self._has_unknown_unit(index, written):
                problem[rows] = UNKNOWN_UNIT
        number[problem != USABLE] = np.nan
        return CleanedValues(measure, number, problem)

    def _factor(self, index: int, written: str) -> float | None:
        measure, given = self._measures[index], self._given_units.get(index)
        return measure.factor(written) or (measure.factor(given) if given else None)

    def _has_unknown_unit(self, index: int, written: str) -> bool:
        """Tell whether a lab's unit is unknown. Other measures have too many spellings, so values decide."""
        is_lab = bool(self._measures.is_lab[index])
        return is_lab and not is_blank(written) and self._factor(index, written) is None

    def misfits(self, *, one_patient: bool = False) -> dict[tuple[int, str], str]:
        """Explain, by measure and unit as written, which values do not fit and so cannot be trusted.

        A few results, or one patient's, may truly be far from typical. They are doubted only where they
        are implausible and another unit would explain them, or where another lab is already in doubt.
        """
        fits = sorted((key, fit) for key, fit in self._fits.items() if fit["numbers"] + fit["text"])
        unstated = {key for key, fit in fits if fit["numbers"] and self._factor(*key) is None}
        doubted, totals, texts, unknown, found = set(), Counter(), Counter(), Counter(), {}
        for key, fit in fits:
            totals[key[0]] += fit["numbers"]
            texts[key[0]] += fit["text"]
            if self._has_unknown_unit(*key):
                unknown[key[0]] += fit["numbers"]
            elif key in unstated and 2 * fit["other unit"] > fit["numbers"]:
                doubted.add(key)
        for key, fit in fits:
            index, written = key
            measure, is_lab = self._measures[index], self._measures.is_lab[index]
            many = not one_patient and fit["numbers"] >= _MANY
            # By lab and not by unit, since a row that says HEMOLYZED often has none.
            mostly_text = totals[index] < texts[index] and totals[index] + texts[index] >= _MANY
            convertible = key in unstated and set(measure.units.values()) != {1}
            untypical = convertible and 2 * max(fit["low"], fit["high"]) > fit["numbers"]
            # A monitor may well write 0 for most of a stay.
            implausible = fit["implausible"] > fit["numbers"] * (_TOLERATED if is_lab else 0.9)
            if self._has_unknown_unit(*key):
                if unknown[index] > _TOLERATED * totals[index]:
                    found[key] = _advice(measure, written, "its values cannot be converted", key in unstated)
            elif measure.counts_as and key in unstated:
                found[key] = _advice(measure, written, "one is needed to turn it into urea nitrogen", True)
            elif key in doubted or (untypical and (many or doubted)) or (implausible and many):
                expected = written if measure.factor(written) else measure.unit or "its range"
                found[key] = _advice(measure, written, f"its values do not fit {expected}", key in unstated)
            elif mostly_text and is_lab and not one_patient:
                found[key] = "most of its values are text that is not a number"
        return found


def _groups(measure: np.ndarray, unit: pa.Array) -> list[tuple[int, str, np.ndarray]]:
    """List each measure and unit as written, with its rows."""
    units, row_unit = distinct(unit)
    keys = measure.astype(np.int64) * len(units) + row_unit
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return [(int(measure[r[0]]), (units[row_unit[r[0]]] or "").strip(), r) for r in parts if len(r)]


def _fit(measure: Measure, number: np.ndarray, problem: np.ndarray) -> dict[str, int]:
    low, high = measure.typical or (-np.inf, np.inf)
    odd = number[problem == IMPLAUSIBLE, None] * np.array(list(measure.units.values()))
    counts = {
        "numbers": ~np.isnan(number),
        "text": problem == TEXT,
        "implausible": problem == IMPLAUSIBLE,
        "low": number < low,
        "high": number > high,
        "other unit": ((odd >= low) & (odd <= high)).any(axis=1) & np.isfinite(low),
    }
    return {name: int(np.count_nonzero(rows)) for name, rows in counts.items()}


def _advice(measure: Measure, written: str, cause: str, lacks_unit: bool) -> str:
    if not lacks_unit or not measure.units:
        return f"{cause}; correct the table, or leave it out with `data.labs`"
    unit = f"the unit '{written}' is not known" if not is_blank(written) else "no unit is given"
    # One spelling for each factor.
    choices = ", ".join(reversed({by: name for name, by in reversed(list(measure.units.items()))}.values()))
    return f"{unit}, and {cause}; set `data.units.{measure.name}` ({choices})"


def clean_result(
    lab: str,
    value: float | str | None,
    unit: str | None = None,
    catalogue: Catalogue = CATALOGUE,
    measures: MeasureTable = MEASURES,
) -> tuple[str | None, float, str]:
    """Clean one result as it was typed.

    Args:
        lab: The test's name, in any of its spellings.
        value: A number, or text such as "<0.5".
        unit: Its unit, if one was given.
        catalogue: The labs whose limits replace the defaults.
        measures: The table in which to find the test.

    Returns:
        The name of the lab or other measure (None for an unknown test), the value in its unit (NaN if there
        is a problem), and the problem ("" for none).
    """
    measure = measures.find(lab)
    if not measures.valued[measure]:
        return None, np.nan, "other test"
    cleaner = Cleaner(measures, catalogue, {})
    text = pa.array([None if value is None else str(value)], pa.string())
    cleaned = cleaner(np.array([measure]), text, pa.array([unit], pa.string()))
    problem = next(iter(cleaner.misfits(one_patient=True).values()), PROBLEMS[cleaned.problem[0]])
    return measures.names[cleaned.measure[0]], np.nan if problem else float(cleaned.value[0]), problem
