"""Twins: the copies of one patient that several sources hold under different ids.

Two sources rarely record a stay alike. One may round times to the hour, lack a lab, add a gas analyser's
results or stop after two days. So a short run of equal results only proposes a pair of stays and the time
between their clocks, and all their other results then decide.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from .catalogue import SEXES
from .cohort import Cohort
from .digests import SPAN_BITS, bits_of, spans
from .identity import LAST_EXACT_AGE
from .series import TimeSeries
from .split import Split, in_split

# A source may group a needle's tubes differently, so each of these is run on one tube.
_PROPOSING_LABS = (("HCO3", "BUN", "Cr"), ("Na", "K", "BUN", "Cr"), ("Plt", "WBC"), ("Plt",), ("BUN", "Cr"))
_PROPOSING_BITS = 20
# A run of results that more stays of a source have than this is a common one, and proposes nothing.
_MOST_STAYS = 5
# Both of two times may have been rounded to the hour.
_SAME_DRAW_HOURS = 2.5
# Of the results that both stays have at the same time, the share that must be equal.
_AGREEMENT = 0.7
_PERSON_BITS, _SAME_AGE_YEARS = 6, 2
_PAIRS_AT_ONCE = 20_000
_KEPT_FIRST: tuple[Split, ...] = ("test", "calibration", "stopping", "train")


def twin_stays(first: Cohort, second: Cohort) -> pd.DataFrame:
    """Find the stays of two cohorts that are the same stay, by the labs that both have.

    Returns:
        One row a pair, with the stays' positions as `first` and `second`.
    """
    labs = tuple(lab for lab in first.draws.names if lab in second.draws.names)
    ours, theirs = first.draws.with_columns(labs), second.draws.with_columns(labs)
    # So long a run is proof enough, also where the times disagree, as with dates alone.
    certain = _sharing_a_span(ours, theirs, labs, SPAN_BITS)
    groups = [labs, *_PROPOSING_LABS]
    proposed = pd.concat(_sharing_a_span(ours, theirs, group, _PROPOSING_BITS) for group in groups)
    proposed = proposed.drop_duplicates(["first", "second"])
    index = _ResultIndex.of(theirs)
    found = [certain]
    for start in range(0, len(proposed), _PAIRS_AT_ONCE):
        pairs = proposed.iloc[start : start + _PAIRS_AT_ONCE]
        bits = _bits_of_results(ours, index, pairs) + _bits_of_person(first.stays, second.stays, pairs)
        found.append(pairs.loc[bits >= SPAN_BITS])
    return pd.concat(found).loc[:, ["first", "second"]].drop_duplicates(ignore_index=True)


def surplus_copies(sources: Mapping[str, Cohort]) -> pd.DataFrame:
    """Choose the copies to leave out, so that no patient is in two sources.

    The copy that stays is the one in the part of the split that fitting must see least: test, then
    calibration, stopping and train. Within a part, it is that of the earlier source.

    Returns:
        One row for each patient to leave out: their `source` and `patient_id`, and the `split_id` that
        places the copy which stays.
    """
    # It is slow to import, and only a list of sources needs it.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    stays = pd.concat([_ranked(cohort, name) for name, cohort in sources.items()], ignore_index=True)
    patient = stays.groupby(["source", "patient_id"], sort=False).ngroup().to_numpy()
    first_stay = dict(zip(sources, np.cumsum([0, *map(len, sources.values())]), strict=False))
    links = []
    for one, other in combinations(sources, 2):
        pairs = twin_stays(sources[one], sources[other]).to_numpy(np.intp)
        links.append(patient[pairs + np.array([first_stay[one], first_stay[other]])])
    ends = np.concatenate(links).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(stays), len(stays)))
    person = connected_components(graph, directed=False)[1][patient]

    in_order = stays.assign(person=person).sort_values("rank", kind="stable")
    kept = in_order.groupby("person")[["rank", "source", "split_id"]].transform("first")
    is_surplus = (in_order["rank"] != kept["rank"]) | (in_order["source"] != kept["source"])
    surplus = in_order.assign(split_id=kept["split_id"]).loc[is_surplus]
    return surplus.loc[:, ["source", "patient_id", "split_id"]].drop_duplicates(ignore_index=True)


def _ranked(cohort: Cohort, name: str) -> pd.DataFrame:
    ids = cohort.stays["patient_id"]
    rank = np.argmax([in_split(cohort, part) for part in _KEPT_FIRST], axis=0)
    split_id = cohort.stays.get("split_id", ids)
    return pd.DataFrame({"source": name, "patient_id": ids, "split_id": split_id, "rank": rank})


def _sharing_a_span(ours: TimeSeries, theirs: TimeSeries, labs: tuple[str, ...], bits: int) -> pd.DataFrame:
    """List the stays `first` and `second` that share a rare span, and how many hours `later` it is there."""
    tables = []
    for draws, role in ((ours, "first"), (theirs, "second")):
        found = spans(draws, labs, bits)
        table = pd.DataFrame({role: found.stay, "digest": found.digest, f"{role}_hours": found.hours})
        table = table.drop_duplicates([role, "digest"])
        digest = pd.factorize(table["digest"])[0]
        tables.append(table.loc[np.bincount(digest)[digest] <= _MOST_STAYS])
    pairs = tables[0].merge(tables[1], on="digest")
    return pairs.assign(later=pairs["second_hours"] - pairs["first_hours"])


class _ResultIndex(NamedTuple):
    """A cohort's results, sorted for search. The real part says what a result is, and the imaginary when."""

    by_lab: np.ndarray
    by_value: np.ndarray

    @classmethod
    def of(cls, draws: TimeSeries) -> "_ResultIndex":
        row, lab = np.nonzero(~np.isnan(draws.values))
        keys = _keys(draws.stay[row], lab, draws.values[row, lab])
        return cls(*(np.sort(key + 1j * draws.hours[row]) for key in keys))


def _keys(stay: np.ndarray, lab: np.ndarray, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number each stay's lab, and each value of it, within the 53 bits that a float holds exactly."""
    by_lab = stay.astype(np.int64) * 2**7 + lab
    hundredths = np.round(value.astype(float) * 100).astype(np.int64)
    return by_lab, by_lab * 2**20 + hundredths % 2**20


def _bits_of_person(ours: pd.DataFrame, theirs: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Tell (pairs,) how much sex and age speak for the stays being one. It is negative where they differ."""
    one, other = ours.iloc[pairs["first"]], theirs.iloc[pairs["second"]]
    sexes = np.column_stack([one["sex"], other["sex"]])
    ages = np.column_stack([one["age"], other["age"]]).clip(max=LAST_EXACT_AGE)
    is_known = (sexes != SEXES.index("unknown")).all(axis=1) & (ages >= 0).all(axis=1)
    is_alike = (sexes[:, 0] == sexes[:, 1]) & (np.ptp(ages, axis=1) <= _SAME_AGE_YEARS)
    return np.where(is_alike, _PERSON_BITS, -_PERSON_BITS) * is_known


def _bits_of_results(ours: TimeSeries, theirs: _ResultIndex, pairs: pd.DataFrame) -> np.ndarray:
    """Tell (pairs,) how much their equal results speak for the stays being one; 0 if many others differ."""
    draws = ours.select(pairs["first"].to_numpy())
    lab, row = np.nonzero(~np.isnan(draws.values.T))
    pair, value = draws.stay[row], draws.values[row, lab]
    hours = draws.hours[row] + pairs["later"].to_numpy()[pair]

    def is_among(results: np.ndarray, key: np.ndarray) -> np.ndarray:
        earliest, latest = (key + 1j * (hours + side * _SAME_DRAW_HOURS) for side in (-1, 1))
        return np.searchsorted(results, latest) > np.searchsorted(results, earliest)

    by_lab, by_value = _keys(pairs["second"].to_numpy()[pair], lab, value)
    is_compared, is_equal = is_among(theirs.by_lab, by_lab), is_among(theirs.by_value, by_value)
    # A steady lab agrees again and again, which tells no more than its first result did.
    is_new = ~pd.DataFrame({"pair": pair, "key": by_value, "equal": is_equal}).duplicated().to_numpy()
    bits = np.array([bits_of(name) for name in draws.names])[lab]
    evidence, equal, compared = (
        np.bincount(pair, weights, len(pairs))
        for weights in (bits * (is_equal & is_new), is_equal, is_compared)
    )
    return np.where(equal >= _AGREEMENT * compared, evidence, 0)
