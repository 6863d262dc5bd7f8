"""The cohorts of several sources as one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..common.errors import DrawlessError
from .catalogue import Catalogue
from .cohort import SERIES, Cohort
from .other_tests import OtherTest, OtherTests
from .series import TimeSeries


def pooled(sources: Mapping[str, Cohort], catalogue: Catalogue) -> Cohort:
    """Put cohorts end to end, on the union of their labs.

    Args:
        sources: The cohorts, by their short names.
        catalogue: The limits of every lab that any of them has, in the order for the columns.

    Returns:
        A cohort whose ids are `NAME/ID`. It has ICU times and codes only if every source has.
    """
    cohorts = list(sources.values())
    if len({cohort.synthetic for cohort in cohorts}) > 1:
        raise DrawlessError("made-up patients cannot be pooled with real ones")
    labs = [lab for lab in catalogue.names if any(lab in cohort.catalogue.names for cohort in cohorts)]
    draws, vitals, other_labs = (
        TimeSeries.joined([getattr(each, name) for each in cohorts]) for name in SERIES
    )
    inventories = [cohort.inventory for cohort in cohorts if cohort.inventory is not None]
    return Cohort(
        format=" + ".join(dict.fromkeys(cohort.format for cohort in cohorts)),
        catalogue=catalogue.select(labs),
        stays=pd.concat([_named(each.stays, name) for name, each in sources.items()], ignore_index=True),
        draws=draws.with_columns(tuple(labs)),
        vitals=vitals,
        other_labs=other_labs,
        icu=_joined_tables([cohort.icu for cohort in cohorts], cohorts),
        codes=_joined_tables([cohort.codes for cohort in cohorts], cohorts),
        dropped=dict(sum((Counter(cohort.dropped) for cohort in cohorts), Counter())),
        unread=tuple(dict.fromkeys(name for cohort in cohorts for name in cohort.unread)),
        inventory=pd.concat(inventories, ignore_index=True) if inventories else None,
        doubted=tuple(f"{name}: {why}" for name, cohort in sources.items() for why in cohort.doubted),
        times_of_day=all(cohort.times_of_day for cohort in cohorts),
        other_tests=_joined_tests([cohort.undecided for cohort in cohorts]),
        stays_without_labs=sum(cohort.stays_without_labs for cohort in cohorts),
    )


def _named(stays: pd.DataFrame, name: str) -> pd.DataFrame:
    return stays.assign(
        patient_id=f"{name}/" + stays["patient_id"],
        stay_id=f"{name}/" + stays["stay_id"],
        source=name,
        source_patient_id=stays["patient_id"],
        source_stay_id=stays["stay_id"],
        split_id=stays.get("split_id", stays["patient_id"]),
    )


def _joined_tables(tables: Sequence[pd.DataFrame | None], cohorts: Sequence[Cohort]) -> pd.DataFrame | None:
    parts, first_stay = [], 0
    for table, cohort in zip(tables, cohorts, strict=True):
        # A stay without rows would be taken for one that had no ICU time, or no diagnosis.
        if table is None:
            return None
        parts.append(table.assign(stay=table["stay"] + first_stay))
        first_stay += len(cohort)
    return pd.concat(parts, ignore_index=True)


def _joined_tests(records: Sequence[OtherTests]) -> OtherTests:
    tests: dict[str, OtherTest] = {}
    for test in (test for record in records for test in record.tests):
        labs = (*tests.get(test.name, test).comes_with, *test.comes_with)
        tests[test.name] = test._replace(comes_with=tuple(dict.fromkeys(labs)))
    taken = TimeSeries.joined([record.taken for record in records])
    return OtherTests(tuple(tests.values()), replace(taken, values=np.equal(taken.values, 1)))
