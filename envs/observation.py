"""The parts of an observation, by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..common.errors import DrawlessError

LAB_FIELDS = (
    "necessity",
    "p_abnormal",
    "p_transition",
    "p_critical",
    "p_change",
    "error",
    "value",
    "last",
    "last_abnormal",
    "last_critical",
    "seen",
    "since",
    "ordered",
    "p_action",
)
RAW_FIELDS = ("last", "last_abnormal", "last_critical", "seen", "since", "ordered")
"""The blocks of a raw observation, which are those that no predictor gives."""
STAY_FIELDS = ("days", "gap", "sex", "age")
LIMIT = 100.0


@dataclass(frozen=True, eq=False)
class Observation:
    """A batch of observations, by field. A policy scores labs from it.

    The fields from `necessity` to `p_action`, and `free` and `true_gain`, are (stays, labs). Those from
    `days` to `age` are (stays,). All but `free` are float32, with 1 for true, and clipped to [-100, 100].
    A width is that of the lab's normal range. A single observation's fields have no `stays` axis.

    Attributes:
        necessity: The predictor's reason to check the lab.
        p_abnormal: The chance of an abnormal result. Above 0.5, the call is "abnormal".
        p_transition: The chance of a change between normal and abnormal.
        p_critical: The chance of a critical result, or 0 if the predictor gives none.
        p_change: The chance of a sharp change, likewise.
        error: The expected error of the predicted value in widths, likewise.
        value: The predicted value, in widths from the middle of the normal range.
        last: The last seen value on that scale, or about 0 if there is none.
        last_abnormal: Whether that value was abnormal.
        last_critical: Whether it was critical.
        seen: Whether the lab has been seen at all.
        since: Days since it was last seen, or else since the first draw.
        ordered: Whether it is ordered for the coming draw.
        p_action: The chance of passing an action limit, or 0 if the predictor gives none.
        days: Days from the first draw to the coming one.
        gap: Days from the previous draw to the coming one.
        sex: 1 for male, -1 for female and 0 for unknown.
        age: In centuries, and 0.65 where it is unknown.
        flat: (stays, size) the observations as the environment gave them.
        free: The labs that a policy has a choice about: those ordered, less any that a guard has claimed.
        true_gain: What omitting each lab would really earn. Only a policy that `sees_truth` is given it.
        left: (stays,) what is left of the allowance, or None if the task has none.
        other_tubes: By the usual name of a tube, (stays,) whether a blood test that no policy decides needs
            it in the coming draw. Only a policy that `sees_other_tests` is given it. None is no such test.
        arrived: (stays, labs) the results that have become known since the previous draw. A rollout gives
            it where results are delayed.
    """

    necessity: np.ndarray
    p_abnormal: np.ndarray
    p_transition: np.ndarray
    p_critical: np.ndarray
    p_change: np.ndarray
    error: np.ndarray
    value: np.ndarray
    last: np.ndarray
    last_abnormal: np.ndarray
    last_critical: np.ndarray
    seen: np.ndarray
    since: np.ndarray
    ordered: np.ndarray
    p_action: np.ndarray
    days: np.ndarray
    gap: np.ndarray
    sex: np.ndarray
    age: np.ndarray
    flat: np.ndarray
    free: np.ndarray
    true_gain: np.ndarray | None = None
    left: np.ndarray | None = None
    other_tubes: Mapping[str, np.ndarray] | None = None
    arrived: np.ndarray | None = None

    @classmethod
    def of(cls, flat: np.ndarray, raw: bool = False) -> Self:
        """Name the parts of flat observations. The fields are views, not copies.

        Args:
            flat: One (size,) observation, or (stays, size) of them.
            raw: Whether they come from `observation="raw"`. The predictor's fields are then 0.
        """
        names = RAW_FIELDS if raw else LAB_FIELDS
        size = flat.shape[-1] - len(STAY_FIELDS)
        has_left = size % len(names) == 1
        if has_left:
            size -= 1
        elif size % len(names) and not raw:
            # Format 1 has no last block, and at most 12 labs, so its size fits neither of today's layouts.
            names = LAB_FIELDS[:-1]
        labs, spare = divmod(size, len(names))
        if spare or labs < 1:
            raise DrawlessError(f"no observation has {flat.shape[-1]} entries with raw={raw}")

        fields: dict[str, Any] = {
            name: flat[..., block * labs : (block + 1) * labs] for block, name in enumerate(names)
        }
        for name in LAB_FIELDS:
            if name not in fields:
                fields[name] = np.zeros_like(fields["last"])
        fields |= {name: flat[..., column] for column, name in enumerate(STAY_FIELDS, size)}
        return cls(**fields, flat=flat, free=fields["ordered"] > 0, left=flat[..., -1] if has_left else None)

    @property
    def sex_index(self) -> np.ndarray:
        """The (stays,) position of each patient's sex in `SEXES`."""
        return np.where(self.sex == 0, 2, self.sex < 0)

    @property
    def fresh(self) -> np.ndarray:
        """The (stays, labs) mask of the labs that were seen at the previous draw, or have `arrived` since."""
        if self.arrived is not None:
            return self.arrived
        return (self.since <= self.gap[..., None]) & (self.seen > 0)
