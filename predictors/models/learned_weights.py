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
_BY_LAB = (
    *("resolution", "shift", "mean", "spread", "move"),
    *("network.embedding.by_lab", "network.view.weight", "network.view.bias", "network.own_by_lab"),
)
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
        if "network.embedding.by_lab" not in arrays:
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

    def laid_over(self, blank: Mapping[str, np.ndarray], catalogue: Catalogue) -> dict[str, np.ndarray]:
        """Lay the arrays out for `catalogue`. A lab that was not learned keeps its part of `blank`."""
        labs = [name for name in self.labs(catalogue) if name in catalogue.names]
        ours = [list(self.units).index(name) for name in labs]
        theirs = [catalogue.names.index(name) for name in labs]
        arrays = {}
        for name, array in blank.items():
            if name not in _BY_LAB:
                arrays[name] = self.arrays[name]
                continue
            by_lab = array.reshape(len(catalogue), -1).copy()
            by_lab[theirs] = self.arrays[name].reshape(len(self.units), by_lab.shape[1])[ours]
            arrays[name] = by_lab.reshape(array.shape)
        return arrays
