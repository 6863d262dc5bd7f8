"""How observations and actions are laid out as arrays."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ..cohorts import Catalogue
from ..common.errors import DrawlessError
from ..predictors import Prediction, PredictorInput
from .observation import LAB_FIELDS, LIMIT, RAW_FIELDS, STAY_FIELDS, Observation
from .rules import Rules
from .task import Task

_SEX_SIGN = np.array([1, -1, 0], np.float32)


class Layout:
    """The spaces of an environment, and the conversions between their arrays and labs.

    Args:
        catalogue: The labs.
        rules: The reward, and whether actions are by lab, by panel or by draw.
        task: The options that change the spaces. By default, none.

    Attributes:
        labs: The number of labs.
        by_panel: Whether an action checks whole panels, as it also does when it takes a whole draw.
        discrete: Whether an action is one number. Otherwise it has a 0 or 1 for each group of labs.
        raw: Whether observations leave out the predictor's outputs.
        weights: The (labs,) weights of `saved` and of each penalty, whether or not the task pays them.
        predictor_folder: For a stored policy's layout, the predictor that the policy was tuned with.
    """

    predictor_folder: Path | None = None

    def __init__(self, catalogue: Catalogue, rules: Rules, task: Task | None = None) -> None:
        self.catalogue, self.rules, self.task = catalogue, rules, task or Task()
        self.labs, self.by_panel = len(catalogue), rules.actions != "labs"
        self.discrete = self.by_panel and not self.task.multi_discrete
        self.raw = self.task.observation == "raw"
        self.weights = rules.reward.weights(catalogue)

        groups = {"labs": np.eye(self.labs), "panels": catalogue.in_panel, "draws": np.ones((self.labs, 1))}
        self.action_groups = groups[rules.actions].astype(np.float32)
        """(labs, groups) 1 where a lab is in a group that is checked as one: a lab, a panel or the draw."""
        self._group_of = self.action_groups.argmax(axis=1)
        bits = self.action_groups.shape[1] if self.by_panel else 0
        self._bits = 1 << np.arange(bits)
        subsets = (np.arange(2**bits)[:, None] & self._bits) > 0
        self.action_labs = subsets[:, self._group_of] if self.by_panel else np.zeros((1, self.labs), bool)
        """(actions, labs) the labs that each `Discrete` action checks. Actions by lab are never such."""

        has_left = self.task.allowance is not None
        format_1 = self.labs < len(LAB_FIELDS) and not all(lab.action for lab in catalogue)
        self._lab_fields = LAB_FIELDS[:-1] if format_1 and not has_left else LAB_FIELDS
        if self.raw:
            self._lab_fields = RAW_FIELDS
        self.observation_shape = (len(self._lab_fields) * self.labs + len(STAY_FIELDS) + has_left,)
        self._ranges = np.stack([catalogue.middle, 1 / catalogue.width, catalogue.low, catalogue.high])
        self._precision = np.float32(10) ** (4 - np.floor(np.log10(catalogue.width[0])))

    def observation_space(self) -> spaces.Box:
        """Make the space of one flat observation."""
        return spaces.Box(-LIMIT, LIMIT, self.observation_shape, np.float32)

    def action_space(self) -> spaces.Discrete | spaces.MultiBinary | spaces.MultiDiscrete:
        """Make the space of one action: a bit for each group of labs, or a number for each set of groups."""
        if self.task.multi_discrete:
            return spaces.MultiDiscrete([2] * self.action_groups.shape[1])
        return spaces.Discrete(len(self.action_labs)) if self.discrete else spaces.MultiBinary(self.labs)

    def observe(
        self, known: PredictorInput, prediction: Prediction | None, left: np.ndarray | None = None
    ) -> np.ndarray:
        """Lay out what is known and what is predicted as (stays, size) flat observations.

        Args:
            known: What is known before each draw.
            prediction: What the predictor expects. A raw observation needs none.
            left: (stays,) what is left of the allowance, if the task has one.
        """
        middle, per_width, low, high = self._ranges.take(known.sex, axis=1)
        last_abnormal = (known.last < low) | (known.last > high)
        given = {
            "last": (known.last - middle) * per_width,
            "last_abnormal": last_abnormal,
            "last_critical": self.catalogue.critical(known.last),
            "seen": known.seen,
            "since": known.since / 24,
            "ordered": known.ordered,
        }
        if prediction is not None:
            given |= prediction._asdict()
            given["value"] = (prediction.value - middle) * per_width
            if prediction.p_transition is None:
                given["p_transition"] = np.abs(last_abnormal - prediction.p_abnormal)
        flat = np.zeros((len(middle), *self.observation_shape), np.float32)
        for block, name in enumerate(self._lab_fields):
            if given[name] is not None:
                flat[:, block * self.labs : (block + 1) * self.labs] = given[name]
        by_stay = known.hours / 24, known.gap / 24, _SEX_SIGN.take(known.sex), known.age / 100
        for column, field in enumerate(by_stay, len(self._lab_fields) * self.labs):
            flat[:, column] = field
        if left is not None:
            flat[:, -1] = left
        return flat.clip(-LIMIT, LIMIT, out=flat)

    def last_values(self, observation: Observation) -> np.ndarray:
        """Recover the (stays, labs) last seen values in the labs' own units, without the noise of scaling."""
        sex = observation.sex_index
        values = observation.last * self.catalogue.width[sex] + self.catalogue.middle[sex]
        return np.round(values * self._precision) / self._precision

    def checks(self, actions: Any, stays: int) -> np.ndarray:
        """Turn one action a stay into the (stays, labs) mask of checked labs, or refuse the actions."""
        given = np.asarray(actions)
        if given.dtype.kind in "biuf":
            if self.discrete and given.shape == (stays,):
                whole = given.astype(np.intp)
                if ((whole == given) & (whole >= 0) & (whole < len(self.action_labs))).all():
                    return self.action_labs[whole]
            elif not self.discrete and given.shape == (stays, self.action_groups.shape[1]):
                checks = given.astype(bool)
                if (checks == given).all():
                    return checks[:, self._group_of] if self.by_panel else checks
        raise DrawlessError(
            f"each of {stays} environment(s) needs one action of {self.action_space()}, "
            f"but got {np.array2string(given.ravel()[:13])} of shape {given.shape}"
        )

    def actions(self, checks: np.ndarray) -> np.ndarray:
        """Turn a (stays, labs) mask into the actions that check at least those labs."""
        groups = self.groups(checks)
        if self.discrete:
            return groups @ self._bits
        return groups.astype(np.int64 if self.task.multi_discrete else np.int8)

    def groups(self, labs: np.ndarray) -> np.ndarray:
        """Turn a (stays, labs) mask into the (stays, groups) mask of the groups that hold any of them."""
        return labs @ self.action_groups > 0 if self.by_panel else labs

    def with_whole_panels(self, checks: np.ndarray) -> np.ndarray:
        """Widen a (stays, labs) mask of checks to whole panels or draws, if actions are by those."""
        return self.groups(checks).take(self._group_of, axis=-1) if self.by_panel else checks
