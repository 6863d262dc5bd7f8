"""The digest by which a run tells that its cohort's outcomes have changed."""

from hashlib import blake2b

import numpy as np
import pandas as pd

from ...cohorts import Cohort


def outcomes_digest(cohort: Cohort) -> str:
    """Digest what a cohort's fingerprint leaves out: outcomes, ICU spells, codes, vitals and other labs."""
    digest = blake2b(digest_size=8)
    for table in (cohort.stays, cohort.icu, cohort.codes):
        if table is not None:
            rows = pd.util.hash_pandas_object(table, index=False)  # pyright: ignore[reportAttributeAccessIssue]
            digest.update(rows.to_numpy().tobytes())
    for series in (cohort.vitals, cohort.other_labs):
        digest.update(" ".join(series.names).encode())
        # NaN has many bit patterns.
        for array in (series.offsets, series.hours, np.nan_to_num(series.values, nan=-1)):
            digest.update(np.ascontiguousarray(array).reshape(-1).data)
    return digest.hexdigest()
