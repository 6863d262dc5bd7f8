"""The record of one measure, and the table that finds measures by name, code or a database's id."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

_SPECIMEN = re.compile(
    r"(?i)^(?:loinc\W+|[spb][-_ ])|(?<![^\W_])(?:serum|ser|plasma|plas|blood|level|lvl)(?![^\W_])"
    # The end of a LOINC long name.
    r"|\[[^]]*volume[^]]*\] (?:in|of) (?:serum or plasma|blood)(?: by automated count)?$"
)


OTHER_BLOOD_TEST = 0
"""The measure index that a reader gives to a result of any blood test that is not in the table.

Only the result's stay and time are used: they tell that the draw needed a needle anyway.
"""

CHEMISTRY, HAEMATOLOGY, CITRATE, BLOOD_GAS = "chemistry", "haematology", "citrate", "blood gas"
"""The tubes that the built-in blood tests are run on."""


@dataclass(frozen=True)
class Measure:
    """Everything that is known about one lab, vital sign or other measurement.

    A measure with a `panel` is a lab of the catalogue, which a policy may omit. `Lab` describes its limits,
    `normal` to `sharp_rise`. One that is neither a lab nor a vital sign is in a cohort's `other_labs`.

    Attributes:
        name: The name under which a cohort holds it.
        units: The factor from each unit that it is written in. The first is the unit that a cohort holds.
        plausible: A value outside these bounds is dropped.
        typical: Bounds that hold the median of any ICU cohort, and not its median in another unit.
        spellings: Its other names, separated by commas. Letter case and punctuation do not matter.
        loinc: Its LOINC codes, separated by commas.
        ids: By format, such as "mimic" or "eicu", its ids in that database, separated by commas. MEDS, CLIF
            and the challenges also go by its name, spellings and codes, so they rarely need an entry.
        vital: Whether it is a vital sign.
        counts_as: The lab that its results become once they are converted. It then needs a stated unit.
        tube: The tube that it is run on. None for a measure that needs no blood, such as urine output.
        comes_with: The default panel that reports it unasked, as the basic panel does the anion gap.
        presence_only: Whether its values are ignored, and it is read only to know that blood was taken.
        panel: The order that the lab is part of.
    """

    name: str
    units: Mapping[str, float]
    plausible: tuple[float, float]
    typical: tuple[float, float] | None = None
    spellings: str = ""
    loinc: str = ""
    ids: Mapping[str, str] = field(default_factory=dict)
    vital: bool = False
    counts_as: str | None = None
    tube: str | None = None
    comes_with: str | None = None
    presence_only: bool = False
    panel: str | None = None
    normal: tuple[float, float] | None = None
    normal_female: tuple[float, float] | None = None
    action: tuple[float | None, float | None] = (None, None)
    critical: tuple[float | None, float | None] = (None, None)
    sharp_fall: float | None = None
    sharp_fall_share: float | None = None
    sharp_rise: float | None = None

    @property
    def unit(self) -> str:
        """The unit that a cohort holds; "" for a measure without one."""
        return next(iter(self.units), "")

    @property
    def needs_blood(self) -> bool:
        """Whether it is a blood test."""
        return self.tube is not None

    @property
    def decimals(self) -> int:
        """The decimals that a lab's values and limits are rounded to, when they come in another unit."""
        exponent = size_exponent(self.normal[1] - self.normal[0]) if self.normal else 0
        return 2 - min(exponent, 0)

    @property
    def all_names(self) -> list[str]:
        """Its name, its other spellings and its LOINC codes."""
        return _listed(f"{self.name}, {self.spellings}, {self.loinc}")

    def ids_in(self, database: str) -> list[str]:
        """List its ids in a database."""
        return _listed(self.ids.get(database, ""))

    def factor(self, unit: str) -> float | None:
        """Return what turns a value in `unit` into the cohort's unit, or None if `unit` is not known."""
        return {_plain_unit(known): factor for known, factor in self.units.items()}.get(_plain_unit(unit))


# Most tests are run on serum or plasma, so an unknown one is taken to need that tube.
_OTHER_BLOOD_TEST = Measure("other blood test", {}, (-np.inf, np.inf), tube=CHEMISTRY, presence_only=True)


class MeasureTable:
    """The measures that a source is read for. A result names its measure by an int8 index into the table.

    Every table starts with the measure `OTHER_BLOOD_TEST`.

    Attributes:
        names: The measures' names.
        is_lab: (measures + 1,) whether each is a lab of the catalogue, or counts as one. The last entry is
            False, so that the index -1, which stands for an unknown test, can be looked up too.
        is_vital: The same for vital signs.
        is_other: The same for the rest, which no policy decides.
        needs_blood: The same for blood tests, whether they are labs or not.
        presence_only: The same for the measures whose values are ignored.
        valued: The same for those whose values are used, and not only their times.
    """

    def __init__(self, measures: Iterable[Measure]) -> None:
        self._measures = (_OTHER_BLOOD_TEST, *(each for each in measures if each is not _OTHER_BLOOD_TEST))
        self.names = tuple(measure.name for measure in self)
        self.is_lab = np.array([bool(measure.panel or measure.counts_as) for measure in self] + [False])
        self.is_vital = np.array([measure.vital for measure in self] + [False])
        self.is_other = np.append(~(self.is_lab | self.is_vital)[:-1], False)
        self.needs_blood = np.array([measure.needs_blood for measure in self] + [False])
        self.presence_only = np.array([measure.presence_only for measure in self] + [False])
        self.valued = np.append(~self.presence_only[:-1], False)
        self._by_spelling: dict[str, int] = {}
        self._by_id: dict[tuple[str, str], int] = {}
        for index, measure in enumerate(self):
            for spelling in measure.all_names:
                self._by_spelling[plain_name(spelling)] = index
            for database in measure.ids:
                self._by_id |= {(database, code): index for code in measure.ids_in(database)}

    def __iter__(self) -> Iterator[Measure]:
        return iter(self._measures)

    def __getitem__(self, key: int | str) -> Measure:
        return self._measures[self.names.index(key) if isinstance(key, str) else key]

    def find(self, name: str, *databases: str) -> int:
        """Return the index of the measure with this id in one of `databases`, or else so spelled; or -1."""
        for database in databases:
            if (database, name) in self._by_id:
                return self._by_id[database, name]
        if re.match(r"(?i)\s*ca\s*(2\+|\+\+|²⁺)", name):
            return -1  # ionised calcium
        without_specimen = self._by_spelling.get(plain_name(_SPECIMEN.sub("", name)), -1)
        return self._by_spelling.get(plain_name(name), without_specimen)

    def ids(self, database: str, wanted: np.ndarray) -> dict[str, int]:
        """Map a database's ids to their measures' indices, for the measures that the mask `wanted` picks."""
        return {code: index for (of, code), index in self._by_id.items() if of == database and wanted[index]}


def size_exponent(width: float) -> int:
    """Return the power of ten by which a lab's roundings scale, from the width of its normal range.

    It is 0 for widths from 0.1 up to 10,000, as the built-in labs have. A troponin's 0.04 gives -1.
    """
    exponent = math.floor(math.log10(width) + 1e-4)
    return min(exponent + 1, 0) + max(exponent - 3, 0)


def plain_name(name: str) -> str:
    """Strip a name of its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _listed(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",") if entry.strip()]


@lru_cache(4096)
def _plain_unit(unit: str) -> str:
    unit = re.sub(r"10([³⁹])", r"10^\1", unit)
    unit = re.sub(
        r"[\s^*()\[\]{}._/]|^\s*[x\u00d7]|cells|per", "", unicodedata.normalize("NFKC", unit).lower()
    )
    unit = unit.replace("\u03bc", "u").replace("micro", "u").replace("mc", "u").replace("10e", "10")
    unit = re.sub(r"mm3|cu?mm|mmcu", "ul", re.sub(r"^gm", "g", unit))
    return re.sub(r"(?<=g)(%|100ml)$", "dl", re.sub(r"^([mu])m$", r"\1moll", unit)).replace("mval", "meq")
