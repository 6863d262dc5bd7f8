"""The synthetic cohort, put together from its stays, draws and codes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import DrawlessError
from ..catalogue import Catalogue, Lab
from ..cohort import SERIES, SYNTHETIC, Cohort
from ..series import TimeSeries
from .codes import sample_codes
from .draws import LABS, sample_added_labs, sample_causes, sample_draws, sample_other_labs, sample_other_tests
from .stays import sample_stays, sample_vitals

# Patients are made this many at a time, so that scratch memory does not grow with the cohort.
_BATCH = 10_000


def synthetic_cohort(
    patients: int = 2000, seed: int = 0, *, outcomes: bool = True, added: Sequence[Lab] = ()
) -> Cohort:
    """Make up a cohort of whole stays, the same for the same arguments.

    Args:
        patients: How many patients. Some have several stays.
        seed: Another seed gives other patients.
        outcomes: Also make the codes. It changes nothing else.
        added: More labs to make up, from their normal ranges. They leave the first twelve as they are.

    Returns:
        A cohort with twelve labs and those added, vital signs, other labs, ICU times and deaths.
    """
    if patients < 1 or seed < 0:
        raise DrawlessError(
            f"a synthetic cohort needs at least 1 patient and a seed of 0 or more, not {patients} and {seed}"
        )
    firsts = range(0, patients, _BATCH)
    parts = [_batch(first, min(_BATCH, patients - first), seed, outcomes, added) for first in firsts]
    stays = pd.concat([part.stays for part in parts], ignore_index=True)
    stays.insert(1, "stay_id", "S" + (stays.index + 1).astype(str))
    joined: dict[str, Any] = {
        name: TimeSeries.joined([getattr(part, name) for part in parts]) for name in SERIES
    }
    first_stays = np.cumsum([0] + [len(part) for part in parts[:-1]])
    for name in ("icu", "codes") if outcomes else ("icu",):
        tables = zip((getattr(part, name) for part in parts), first_stays, strict=True)
        joined[name] = pd.concat([t.assign(stay=t["stay"] + first) for t, first in tables], ignore_index=True)
    other_tests = sample_other_tests(joined["draws"], np.random.default_rng([seed, 0, 2]))
    return replace(parts[0], stays=stays, other_tests=other_tests, **joined)


def _batch(first: int, patients: int, seed: int, outcomes: bool, added: Sequence[Lab]) -> Cohort:
    rng = np.random.default_rng([seed, first])
    stays = sample_stays(patients, rng)
    causes = sample_causes(stays, rng)
    draws, causes_at_draws, clock = sample_draws(stays, causes, rng)
    vitals = sample_vitals(stays, rng)
    other_labs = sample_other_labs(stays, draws, causes_at_draws, rng)
    # The codes come last, so that leaving them out changes no other random number.
    codes = sample_codes(stays, causes, rng) if outcomes else None
    if added:
        draws = sample_added_labs(stays, draws, added, np.random.default_rng([seed, first, 1]))
        undecided = tuple(name for name in other_labs.names if name not in draws.names)
        other_labs = other_labs.with_columns(undecided)
    table = pd.DataFrame(
        {
            "patient_id": "P" + pd.Index(first + stays.patient + 1).astype(str),
            "sex": stays.sex,
            "race": stays.race,
            "age": stays.age,
            "emergency": stays.emergency.astype(float),
            "died": stays.died.astype(float),
            "start": 0.0,
            "end": stays.end,
            "sepsis_onset": np.nan,
            "icu_transfer": stays.transfer,
            "clock": clock,
            "row_hours": np.int8(0),
        }
    )
    catalogue = Catalogue([*LABS, *added])
    return Cohort(SYNTHETIC, catalogue, table, draws, vitals, other_labs, stays.icu_spells(), codes)
