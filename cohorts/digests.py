"""Short digests by which a stay is known again without ids.

Ids cannot serve. A digest of a record number is undone by trying every number, and hospitals share numbers.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .catalogue import CATALOGUE
from .cohort import Cohort
from .series import TimeSeries

DIGEST_BYTES = 5
# Roughly how many bits one result tells about whose it is, erring low. Other labs count for the least.
_BITS = {"K": 4, "BUN": 4, "Ca": 4, "PO4": 4, "Hgb": 5, "Hct": 6, "WBC": 6, "Plt": 7}
_LEAST_BITS = 3
SPAN_BITS = 39
"""With this many, hardly any two of a million stays share a span by chance."""
# Besides all labs together, so that a copy which lacks a lab, or has it in other units, is still known.
# Stored digests depend on these tables, so a change to them needs a new format.
_LAB_GROUPS = (
    ("Na", "K", "BUN", "Cr", "Plt", "WBC"),
    ("Na", "K", "Cl", "HCO3", "BUN", "Cr"),
    ("Plt", "WBC"),
    # Some sources have no Na or no HCO3, and mix a gas analyser's results into K.
    ("HCO3", "BUN", "Cr", "Mg", "Plt", "WBC"),
    ("BUN", "Cr", "Ca", "Mg", "PO4", "Plt", "WBC"),
)


class Recognition(NamedTuple):
    """What is known of each stay of a cohort. Each field is (stays,)."""

    matched: np.ndarray
    """Whether the stay has one of the digests."""
    distinctive: np.ndarray
    """Whether it has enough results for any digest at all."""


class Spans(NamedTuple):
    """Runs of draws, each a draw and enough after it to be distinctive. Each field is (spans,)."""

    stay: np.ndarray
    hours: np.ndarray
    """Of the first draw."""
    digest: np.ndarray


def stay_digests(cohort: Cohort) -> np.ndarray:
    """Digest each stay's first, middle and last span of draws, in each group of labs.

    Returns:
        Sorted distinct uint64 numbers, so that nothing shows which belong to one stay.
    """
    kept = [np.zeros(0, np.uint64)]
    for stay, _, digest in _spans_by_group(cohort.draws):
        _, first, count = np.unique(stay, return_index=True, return_counts=True)
        kept += [digest[first], digest[first + count // 2], digest[first + count - 1]]
    return np.unique(np.concatenate(kept))


def recognise(cohort: Cohort, digests: np.ndarray) -> Recognition:
    """Look for `digests` among all spans of each stay, so that a stay may have lost or gained draws."""
    matched, distinctive = np.zeros(len(cohort), bool), np.zeros(len(cohort), bool)
    for stay, _, digest in _spans_by_group(cohort.draws):
        distinctive[stay] = True
        matched[stay[np.isin(digest, digests)]] = True
    return Recognition(matched, distinctive)


def _spans_by_group(draws: TimeSeries) -> Iterator[Spans]:
    for labs in (draws.names, *_LAB_GROUPS):
        yield spans(draws, labs)
    # So that a stay is known whichever labs are added, it is digested as it is without them too.
    built_in = tuple(lab for lab in draws.names if lab in CATALOGUE.names)
    if {"Hgb", "Hct"} <= set(built_in):
        stay, values = draws.stay, draws.values.copy()
        with_hgb = stay[~np.isnan(values[:, draws.names.index("Hgb")])]
        values[np.isin(stay, with_hgb), draws.names.index("Hct")] = np.nan
        yield spans(replace(draws, values=values), built_in)
    elif built_in != draws.names:
        yield spans(draws, built_in)


def bits_of(lab: str) -> int:
    """Tell roughly how many bits one result of a lab tells about whose it is."""
    return _BITS.get(lab, _LEAST_BITS)


def spans(draws: TimeSeries, labs: tuple[str, ...], needed_bits: int = SPAN_BITS) -> Spans:
    """Digest each draw's results of `labs` with the following ones, until they tell `needed_bits`."""
    content, bits = np.zeros(len(draws.hours), np.uint64), np.zeros(len(draws.hours), np.int32)
    for lab in (lab for lab in labs if lab in draws.names):
        values = draws.values[:, draws.names.index(lab)]
        has_result = ~np.isnan(values)
        hundredths = np.round(values[has_result].astype(float) * 100).astype(np.int64).view(np.uint64)
        name = np.uint64(int.from_bytes(lab.encode()[:4], "little") << 32)
        content[has_result] += _mixed(hundredths ^ name)
        bits[has_result] += bits_of(lab)
    row = np.flatnonzero(bits)
    stay, content, bits = draws.stay[row], content[row], bits[row]
    # A draw that only repeats the one before it, as in a table that is filled forward, tells nothing more.
    is_new = np.ones(len(stay), bool)
    is_new[1:] = (content[1:] != content[:-1]) | (stay[1:] != stay[:-1])
    row, stay, content, bits = row[is_new], stay[is_new], content[is_new], bits[is_new]

    digest, gathered = _mixed(content), bits.copy()
    growing = np.flatnonzero(gathered < needed_bits)
    for step in range(1, needed_bits // _LEAST_BITS):
        growing = growing[growing + step < len(stay)]
        growing = growing[stay[growing + step] == stay[growing]]
        digest[growing] = _mixed(digest[growing] + content[growing + step])
        gathered[growing] += bits[growing + step]
        growing = growing[gathered[growing] < needed_bits]
    is_distinctive = gathered >= needed_bits
    shortened = digest[is_distinctive] >> np.uint64(64 - 8 * DIGEST_BYTES)
    return Spans(stay[is_distinctive], draws.hours[row[is_distinctive]], shortened)


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's finaliser, spelled out because stored digests must outlive any library's hash."""
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))
