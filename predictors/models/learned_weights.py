"""A forecaster's weights, kept by lab so that they can be laid out for any other set of labs."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch

from ...cohorts import Catalogue
from ...common.store import read_weights, save_weights

_LABS_FILE = "labs.json"
_SCALES = ("resolution", "shift", "mean", "spread", "move")
_INPUT_WEIGHTS = "network.embedding.by_lab"
_HEAD_WEIGHTS = ("network.view.weight", "network.view.bias", "network.own_by_lab")
_BY_LAB = (*_SCALES, _INPUT_WEIGHTS, *_HEAD_WEIGHTS)
"""The arrays in which each lab has an equal run of the first axis."""


class LearnedWeights(NamedTuple):
    """The scales and weights of a fitted forecaster.

    Attributes:
        units: The unit of each lab that it has learned, by name, in the order of the arrays.
        arrays: The scales, and under `network.` the weights.
    """

    units: dict[str, str]
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], catalogue: Catalogue, labs: Collection[str]) -> Self:
        """Keep what `labs` need of the arrays, which are laid out for `catalogue`."""
        is_kept = np.array([name in labs for name in catalogue.names], bool)
        kept = dict(arrays)
        for name in _BY_LAB:
            rows_per_lab = len(arrays[name]) // len(catalogue)
            kept[name] = arrays[name][is_kept.repeat(rows_per_lab)]
        return cls({lab.name: lab.unit for lab in catalogue if lab.name in labs}, kept)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Read what `write` wrote. Format 1 kept no weights by lab, and gives None."""
        arrays = {name: tensor.numpy() for name, tensor in read_weights(folder).items()}
        if _INPUT_WEIGHTS not in arrays:
            return None
        return cls(json.loads((folder / _LABS_FILE).read_bytes()), arrays)

    def write(self, folder: Path) -> None:
        """Write the arrays and the labs into an existing folder."""
        save_weights(folder, {name: torch.tensor(array) for name, array in self.arrays.items()})
        (folder / _LABS_FILE).write_text(json.dumps(self.units, indent=1), "utf-8")

    def labs(self, catalogue: Catalogue) -> tuple[str, ...]:
        """Name the learned labs, without any that `catalogue` has in another unit."""
        units = self.units | {lab.name: lab.unit for lab in catalogue}
        return tuple(name for name, unit in self.units.items() if unit == units[name])

    def scales(self, catalogue: Catalogue, otherwise: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Lay the scales out for `catalogue`. A lab that was not learned takes its own from `otherwise`."""
        ours, theirs = self._shared_labs(catalogue)
        scales = {name: self.arrays.get(name, scale) for name, scale in otherwise.items()}
        for name in _SCALES:
            scales[name] = otherwise[name].copy()
            scales[name][theirs] = self.arrays[name][ours]
        return scales

    def weights(self, catalogue: Catalogue, like: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Lay the weights out for `catalogue`, in the shapes of `like`.

        A lab that was not learned has no effect on the others, and its head is the mean of theirs.
        """
        ours, theirs = self._shared_labs(catalogue)
        weights = {name: self.arrays[name] for name in like}
        for name in (_INPUT_WEIGHTS, *_HEAD_WEIGHTS):
            by_lab = np.zeros_like(like[name]).reshape(len(catalogue), -1)
            learned = self.arrays[name].reshape(len(self.units), by_lab.shape[1])
            if name in _HEAD_WEIGHTS and len(learned):
                by_lab[:] = learned.mean(axis=0)
            by_lab[theirs] = learned[ours]
            weights[name] = by_lab.reshape(like[name].shape)
        return weights

    def _shared_labs(self, catalogue: Catalogue) -> tuple[list[int], list[int]]:
        """Find the positions here, and those in `catalogue`, of the learned labs that it has."""
        labs = [name for name in self.labs(catalogue) if name in catalogue.names]
        return [list(self.units).index(name) for name in labs], [catalogue.names.index(name) for name in labs]
