"""The base class of predictors, and the prediction that they give."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from ..cohorts import Catalogue, Cohort
from ..common.settings import Settings
from ..common.store import read_weights, save_weights
from .record import PredictorInput
from .reward import Reward, expected_costs
from .training import Fitting

MIN_RESULTS = 20
"""A model learns nothing of a lab from fewer results than this among its training patients."""

Memory = list[Any]
"""What a predictor or policy carries from draw to draw: arrays or tensors, each with one row a stay."""


def restart(memory: Memory, stays: np.ndarray, fresh: Memory) -> None:
    """Replace the rows `stays` of a memory, in place, by the `fresh` memory of as many new stays."""
    for part, fresh_part in zip(memory, fresh, strict=True):
        part[stays] = fresh_part


class Prediction(NamedTuple):
    """What a predictor expects of each lab of the coming draw.

    Each field is a (stays, labs) float32 array. The first three are required. Leave another as None if the
    predictor cannot say: an observation then holds 0 for it, or for `p_transition` a chance worked out
    from `p_abnormal`.

    Attributes:
        necessity: How much reason there is to check the lab, on any scale on which higher means more.
        p_abnormal: The chance of a result outside the normal range. Above 0.5, the call is "abnormal".
        value: The predicted result, in the lab's own unit.
        p_transition: The chance of a change from normal to abnormal, or back.
        p_critical: The chance of a critical result.
        p_change: The chance of a sharp change from the last seen value.
        error: The expected absolute error of `value`, in normal-range widths.
        low: The lower end of a 90% interval for the result. It is needed only when `step` is asked for it.
        high: The upper end of that interval.
        p_action: The chance of a result beyond an action limit, where the last seen value was not.
    """

    necessity: np.ndarray
    p_abnormal: np.ndarray
    value: np.ndarray
    p_transition: np.ndarray | None = None
    p_critical: np.ndarray | None = None
    p_change: np.ndarray | None = None
    error: np.ndarray | None = None
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    p_action: np.ndarray | None = None


class Predictor(ABC):
    """A model that steps through a batch of stays, and predicts each coming draw.

    A subclass writes `step`. If it learns, it also writes `fit`, and keeps what it learns in `arrays`,
    which are saved and loaded for it. If it carries anything from one draw to the next, it writes
    `memory`. For a torch network, subclass `NeuralPredictor`.

    Attributes:
        Options: The `Settings` class whose keys a config may give this predictor.
        free_options: The keys that fitting ignores, so that a variant may change them and share the
            weights.
        shape_options: The keys that the shapes of its weights depend on, which `start_from` takes over.
        forecasts_costs: Whether its predictions hold `p_critical`, `p_change` and `error`, and so an
            expected reward.
        takes_any_labs: Whether, once fitted, it loads onto other labs than its own.
        options: Its instance of `Options`.
        catalogue: The labs, in the order of every labs axis, with their ranges and limits.
        reward: The reward's weights in this run.
        device: The torch device to compute on.
        arrays: What it has learned, by name.
    """

    Options: ClassVar[type[Settings]] = Settings
    free_options: ClassVar[tuple[str, ...]] = ()
    shape_options: ClassVar[tuple[str, ...]] = ()
    forecasts_costs = False
    takes_any_labs = False

    def __init__(self, options: Any, catalogue: Catalogue, reward: Reward, device: str = "cpu") -> None:
        self.options, self.catalogue, self.reward, self.device = options, catalogue, reward, device
        self.arrays: dict[str, np.ndarray] = {}

    @property
    def learned_labs(self) -> tuple[str, ...]:
        """The labs that it was fitted on. If it `takes_any_labs`, they may differ from `catalogue`."""
        return self.catalogue.names

    def fit(self, train: Cohort, stopping: Cohort, fitting: Fitting) -> None:  # noqa: B027
        """Learn from the training patients. By default there is nothing to learn.

        Args:
            train: The episodes to learn from. `Record(train)` gives them as flat arrays.
            stopping: Other patients' episodes, with which to stop early or choose among fits.
            fitting: The seed, the device and a function to log with.
        """

    def context(self, episodes: Cohort) -> np.ndarray | None:
        """Compute any features of each draw that no action changes, such as a summary of vital signs.

        Args:
            episodes: The stays that will be replayed. Their lab results are blanked, so that none can
                leak.

        Returns:
            (draws, features), of which `step` gets the coming draw's row as `known.context`. By default,
                None.
        """
        return None

    def memory(self, stays: int) -> Memory:
        """Make the memory with which new stays start. By default it is empty.

        Args:
            stays: How many stays start.

        Returns:
            A list of new arrays or tensors, each with one row a stay.
        """
        return []

    @abstractmethod
    def step(
        self, known: PredictorInput, memory: Memory, interval: bool = False
    ) -> tuple[Prediction, Memory]:
        """Predict the coming draw of each stay.

        Each row must depend on its own stay alone, since stays are batched, forked and restarted freely.
        The arguments must be left unchanged, since the same draw may be predicted again.

        Args:
            known: What is known before the draw. Omitted results are not in it.
            memory: What `memory` or the previous step returned for these stays.
            interval: Whether the prediction's `low` and `high` are wanted.

        Returns:
            The prediction, and the memory for the next draw.
        """

    def necessity_terms(self, prediction: Prediction) -> dict[str, np.ndarray]:
        """Split the necessity by penalty. Advice gives the largest part as its reason to check a lab.

        Args:
            prediction: What `step` returned.

        Returns:
            A (stays, labs) array for each of some keys of `PENALTIES`. By default, the expected costs.
        """
        return expected_costs(prediction, self.reward.weights(self.catalogue))

    def save(self, folder: Path) -> None:
        """Write `arrays` into an existing folder. Extend this and `load` to keep anything else."""
        save_weights(folder, {name: torch.tensor(array) for name, array in self.arrays.items()})

    def load(self, folder: Path) -> None:
        """Read what `save` wrote into the folder."""
        self.arrays = {name: tensor.numpy() for name, tensor in read_weights(folder).items()}
