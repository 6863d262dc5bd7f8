"""A saved predictor at work on other labs than those that it was saved with."""

from pathlib import Path
from typing import Any

import numpy as np

from ..cohorts import Catalogue, Cohort
from .base import Memory, Prediction, Predictor
from .record import PredictorInput
from .registry import load_predictor, save_predictor, saved_catalogue
from .reward import Reward

_INNER = "inner"


class OnOtherLabs(Predictor):
    """A predictor whose weights fix its labs, on a catalogue that has more or fewer.

    To the inner predictor, a lab that the catalogue lacks is never ordered. A lab that it does not know is
    forecast as its last seen value, which tells nothing, so policies must always check `unknown_labs`.

    Attributes:
        inner: The predictor, on its own labs with the catalogue's limits.
    """

    inner: Predictor

    def __init__(self, options: Any, catalogue: Catalogue, reward: Reward, device: str = "cpu") -> None:
        # A run offers it the options of the inner predictor's kind, which are saved with that one.
        super().__init__(self.Options(), catalogue, reward, device)

    @property
    def unknown_labs(self) -> tuple[str, ...]:
        """The labs of the catalogue that the inner predictor does not have."""
        return tuple(lab for lab in self.catalogue.names if lab not in self.inner.catalogue.names)

    def wrap(self, folder: Path) -> None:
        """Open the predictor that was saved in `folder` as the inner one."""
        names = self.catalogue.names
        own = Catalogue(
            self.catalogue[lab.name] if lab.name in names else lab for lab in saved_catalogue(folder)
        )
        self.inner = load_predictor(folder, self.device, catalogue=own, reward=self.reward)
        self.forecasts_costs = self.inner.forecasts_costs
        shared = [lab for lab in own.names if lab in names]
        self._inner_columns = np.array([own.names.index(lab) for lab in shared], np.intp)
        self._columns = np.array([names.index(lab) for lab in shared], np.intp)

    def context(self, episodes: Cohort) -> np.ndarray | None:
        """Give the inner predictor's context."""
        return self.inner.context(episodes)

    def memory(self, stays: int) -> Memory:
        """Start the inner predictor's memory."""
        return self.inner.memory(stays)

    def step(
        self, known: PredictorInput, memory: Memory, interval: bool = False
    ) -> tuple[Prediction, Memory]:
        """Predict on the inner predictor's labs, and put each shared lab's prediction in its column."""
        middle = self.inner.catalogue.middle[known.sex]
        never = np.zeros(middle.shape, bool)
        absent = {
            "last": middle,
            "seen": never,
            "fresh": never,
            "ordered": never,
            "since": known.hours[:, None],
        }
        by_lab = {}
        for name, blank in absent.items():
            given = getattr(known, name)
            by_lab[name] = np.broadcast_to(blank, middle.shape).astype(given.dtype)
            by_lab[name][:, self._inner_columns] = given[:, self._columns]
        prediction, memory = self.inner.step(known._replace(**by_lab), memory, interval)

        fields = {}
        for name, field in prediction._asdict().items():
            if field is not None:
                is_value = name in ("value", "low", "high")
                fields[name] = known.last.copy() if is_value else np.full_like(known.last, 0.5)
                fields[name][:, self._columns] = field[:, self._inner_columns]
        return Prediction(**fields), memory

    def save(self, folder: Path) -> None:
        """Write the inner predictor into a folder of its own."""
        save_predictor(self.inner, folder / _INNER)

    def load(self, folder: Path) -> None:
        """Read the inner predictor."""
        self.wrap(folder / _INNER)


def is_on_other_labs(folder: Path) -> bool:
    """Tell whether the predictor that was saved in a folder is an `OnOtherLabs`."""
    return (folder / _INNER).is_dir()


def load_on_labs(folder: Path, catalogue: Catalogue, device: str = "cpu", **changes: Any) -> Predictor:
    """Open a saved predictor of any kind on any labs.

    Args:
        folder: Where `save_predictor` wrote it.
        catalogue: The labs to predict, with their limits.
        device: The torch device to run it on.
        **changes: An `options` or `reward` to use in place of the saved one.
    """
    if saved_catalogue(folder).names != catalogue.names:
        saved = load_predictor(folder, device, **changes)
        if not saved.takes_any_labs:
            predictor = OnOtherLabs(None, catalogue, saved.reward, device)
            predictor.wrap(folder)
            return predictor
    return load_predictor(folder, device, catalogue=catalogue, **changes)
