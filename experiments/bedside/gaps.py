"""Signs that a gap of over a week in a patient's rows is a mistyped date, and not a readmission."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...cohorts.draws import HOUR
from .stay import LabResult, Stay


class GapDoubts(NamedTuple):
    """What speaks against going by the latest of the stays into which a patient's rows were cut.

    Attributes:
        until: The second of the last row if a date may be mistyped, and otherwise None.
        dangers: As unusable results at that row, the last ones before the gap that pass an action limit.
    """

    until: float | None
    dangers: list[LabResult]


def gap_doubts(stay: Stay, rows: pd.DataFrame) -> GapDoubts:
    """Look through a patient's rows of labs with known limits, which lie in several stays.

    Args:
        stay: The patient's latest stay.
        rows: Their `stay_id, seconds, lab, value`, in the table's order.
    """
    last_second = float(rows["seconds"].to_numpy().max())
    times = rows.groupby("stay_id")["seconds"]
    first, last = (np.asarray(times.transform(end), float) for end in ("min", "max"))
    has_single_draw = bool((last - first < HOUR).any())
    # A long table may be sorted by lab first, and any table with the latest row on top.
    steps = np.asarray(rows.groupby("lab")["seconds"].diff(), float)
    is_out_of_order = (steps > 0).any() and (steps < 0).any()

    earlier = rows.loc[last < last_second].dropna(subset="value")
    last_of_each = earlier.loc[earlier["seconds"] == earlier.groupby("lab")["seconds"].transform("max")]
    limits, dangers = stay.labs.limits.completed, []
    for _, seconds, lab, value in last_of_each.itertuples(index=False):
        column = limits.names.index(lab)
        if np.float32(value) < limits.action_low[column] or np.float32(value) > limits.action_high[column]:
            why = (
                f"beyond an action limit at {stay.format_time(seconds)}, before a gap of over a week; "
                "correct the dates, or add a column `stay_id`"
            )
            dangers.append(LabResult(last_second, lab, None, f"'{value:g}' ({why})"))
    return GapDoubts(last_second if has_single_draw or is_out_of_order else None, dangers)
