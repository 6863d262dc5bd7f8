"""Who is who: ids that are spellings of one another, and facts that show two people behind one id."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from .catalogue import SEXES
from .demographics import UNCLEAR_AGE
from .draws import YEAR

VARIANTS = (
    "some ids differ only by letter case, spaces or leading zeros, but their rows differ in {fact}; "
    "give different people clearly different ids"
)
"""The refusal of ids that look like one patient's and are not."""

_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:\.0*)?")
# How far apart a patient's stays may lie, where their times do not say.
_YEARS_BETWEEN_STAYS = 10
# De-identified sources write every later age as one.
LAST_EXACT_AGE = 89


def id_key(name: str) -> str:
    """Reduce an id to what survives a spreadsheet: no letter case, outer spaces, leading zeros or `.0`."""
    if name.isascii() and name.isdigit():
        return name.lstrip("0") or "0"
    key = unicodedata.normalize("NFKC", name).strip().casefold()
    number = _WHOLE_NUMBER.fullmatch(key) if len(key) <= 100 else None
    return number[1] if number else key


def id_variants(names: Iterable[str]) -> dict[str, str]:
    """Map each of the distinct ids that shares its `id_key` with another to one spelling for them all.

    An id without a variant is not in the result. It keeps its spelling, and so its place in the split.
    """
    spellings = defaultdict(list)
    for name in names:
        spellings[id_key(name)].append(name)
    variants = {}
    for group in spellings.values():
        if len(group) > 1:
            variants |= dict.fromkeys(group, min(group, key=_damage))
    return variants


def _damage(name: str) -> tuple[bool, int, str]:
    """Orders spellings with the probable original first: zeros get lost, and spaces and `.0` get added."""
    return name != name.strip() or "." in name, -len(name), name


def several_people(facts: pd.DataFrame, *, dated: bool) -> str | None:
    """Find a fact in which the rows of one supposed person clearly differ.

    Args:
        facts: `person, stay, start, end, sex, age` and perhaps `birth_date`, as numbers, times in seconds.
        dated: Whether the times of different stays can be compared.

    Returns:
        "sex", "birth date" or "age"; None if every person's rows agree. An age may grow with the time that
        passes, and by a birthday.
    """
    facts = facts.loc[facts["person"].duplicated(keep=False)]
    known = facts.assign(
        sex=facts["sex"].where(facts["sex"] != SEXES.index("unknown")),
        age=facts["age"].where(facts["age"] != UNCLEAR_AGE).clip(upper=LAST_EXACT_AGE),
    )
    numbers = known.reindex(columns=["stay", "start", "end", "sex", "age", "birth_date"]).astype(float)
    people = numbers.groupby(known["person"].to_numpy())
    lowest, highest = pd.DataFrame(people.min()), pd.DataFrame(people.max())
    for fact in ("sex", "birth_date"):
        if np.any(highest[fact] > lowest[fact]):
            return fact.replace("_", " ")
    passed = np.nan_to_num(np.asarray(highest["end"] - lowest["start"], float)) / YEAR
    if not dated:
        passed += np.where(highest["stay"] > lowest["stay"], _YEARS_BETWEEN_STAYS, 0)
    aged = np.asarray(highest["age"] - lowest["age"], float)
    return "age" if np.any(aged > passed + 1) else None
