"""Which of a database's tests are handed over: the measures, and the other blood tests by their time."""

import re
from functools import cache, partial

import numpy as np

from ...labs import OTHER_GAS_TEST
from ...measures import BLOOD_GAS, OTHER_BLOOD_TEST, MeasureTable
from ...source_data import ResultBatch
from ..arrow import Column
from ..specimens import is_blood

_NO_NEEDLE = re.compile(
    r"(?i)bedside|finger.?stick|glucometer|test strip|self.monitor|pulse.?oxim|blood (pressure|flow|loss)"
)
# What a blood count or a basic panel reports unasked.
_BY_PRODUCT = re.compile(
    r"(?i)neutrophil|lymphocyte|monocyte|eosinophil|basophil|granulocyte|myelocyte|erythrocytes|^mc[hv]"
    r"|distribution width|platelet mean|anion gap|glomerular filtration|ha?emolysis|icter[iu]|lipa?emi"
)
_BLOOD_GAS = re.compile(r"(?i)(?<![a-z])(ph|[ps]o2|pco2|base (excess|deficit))(?![a-z])|partial pressure")
_CONCENTRATION = re.compile(r"(?i)(g|mol|eq|u\]?|kat)/[dm]?l$")


class BloodTests:
    """Tells what a database's tests are read as.

    Args:
        measures: The table that the indices refer to.

    Attributes:
        measures: As given.
        wanted: (measures + 1,) whether a measure's rows are handed over. A panel's by-products without
            values are not, since they never need a needle that the panel's labs do not.
        valued: (measures + 1,) whether their values are read too.
        other_gas_test: The index for a result of a blood gas that is not in the table.
    """

    def __init__(self, measures: MeasureTable) -> None:
        self.measures = measures
        self.valued = measures.valued
        is_own_order = np.array([not measure.comes_with for measure in measures] + [False])
        self.wanted = self.valued | is_own_order
        self._unvalued = self.wanted & ~self.valued
        self.other_gas_test = measures.names.index(OTHER_GAS_TEST)
        self._ids = cache(partial(measures.ids, wanted=np.ones_like(self.valued)))

    def by_id(self, database: str, code: str | None) -> int:
        """Return the index of the measure that has this id in `database`, or -1."""
        return self._ids(database).get(code or "", -1)

    def is_known(self, measure: int) -> bool:
        """Tell whether an index is that of one particular measure, and not of a group of tests or of none."""
        return measure >= 0 and not self.measures.presence_only[measure]

    def by_name(self, database: str, *names: str | None) -> int:
        """Find a lab that has no ids in `database`, such as a user's own, by a name or LOINC code; or -1.

        A lab that has ids goes by those alone, since a database gives one name to several tests.
        """
        for name in filter(None, names):
            index = self.measures.find(name)
            if self.measures.is_lab[index] and database not in self.measures[index].ids:
                return index
        return -1

    def other(self, name: str, unit: str | None = None, *, from_laboratory: bool = True) -> int:
        """Return the index for a test that is not in the table: -1 unless it needs a blood draw of its own.

        Args:
            name: The test's name, with its specimen if that is known.
            unit: Its unit.
            from_laboratory: Whether it is surely a laboratory's test, and so taken for blood unless its name
                says otherwise. If not, its name must say blood, or its unit be a concentration.
        """
        blood = is_blood(name)
        if blood is None:
            blood = from_laboratory or bool(_CONCENTRATION.search(unit or ""))
        if not blood or _NO_NEEDLE.search(name) or _BY_PRODUCT.search(name):
            return -1
        return self.other_gas_test if _BLOOD_GAS.search(name) else OTHER_BLOOD_TEST

    def from_blood_gas(self, measure: np.ndarray) -> np.ndarray:
        """Return what each measure is read as where a gas analyser reported it: no lab, as a rule."""
        has_own_tube = np.array([each.tube != BLOOD_GAS for each in self.measures] + [False])
        is_replaced = (self.measures.is_lab | self.measures.presence_only) & has_own_tube
        return np.where(is_replaced[measure], self.other_gas_test, measure).astype(np.int8)

    def times_only(
        self, stay: np.ndarray, seconds: np.ndarray, measure: np.ndarray, *values: Column
    ) -> ResultBatch:
        """Pick the rows whose values are not read, as a batch that only says when blood was taken.

        Args:
            stay: (rows,) as in `ResultBatch`.
            seconds: The same.
            measure: The same.
            *values: The columns that may hold a result. Of a row with none, the batch's value is NaN.
        """
        rows = np.flatnonzero(self._unvalued.take(measure) & (stay >= 0))
        has_value = np.zeros(len(stay), bool)
        for column in values:
            has_value |= np.asarray(column.is_valid())
        value = np.where(has_value[rows], np.float32(0), np.float32("nan"))
        return ResultBatch(stay[rows], seconds[rows], measure[rows], value)
