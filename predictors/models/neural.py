"""What the predictors that are networks share: fitting, fine-tuning and saving."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from ...cohorts import Cohort
from ..base import Predictor
from ..record import Record, TrainingBatch
from ..training import Fitting, train
from .backbone import Backbone, LstmBackbone, UserBackbone

Net = TypeVar("Net", bound=nn.Module)
_NETWORK = "network."


class NeuralPredictor(Predictor, Generic[Net]):
    """A predictor that is a torch network. Fitting, fine-tuning, saving and loading are written for it.

    A subclass writes `measure`, `build`, `visible`, `losses` and `step`, and `memory` if the network is
    recurrent. Its `Options` need a `training` key of the type `Training`. To try another recurrent network
    under the forecaster's head or the paper's loss, subclass `Forecaster` or `Lstm` and write `backbone`.

    Attributes:
        network: What `build` returned. It is there once the predictor is fitted or loaded.
    """

    network: Net

    @abstractmethod
    def measure(self, record: Record) -> dict[str, np.ndarray]:
        """Measure whatever scales the network needs, such as each lab's mean.

        Args:
            record: The training episodes.

        Returns:
            Arrays by name, which become `arrays` and are saved with the weights.
        """

    @abstractmethod
    def build(self) -> Net:
        """Make the untrained network, both to train and to load into. `arrays` is there by now."""

    @abstractmethod
    def visible(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray | bool:
        """Choose the results that a training batch sees, so that the network learns to do without some.

        Args:
            shape: The batch's (draws, stays, labs).
            rng: The fit's generator.

        Returns:
            A mask of that shape, or True to show every result.
        """

    @abstractmethod
    def losses(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """Compute a batch's losses, whose sum training minimises.

        Args:
            batch: The network's input is `batch.known`, and its targets are `batch.values` where a lab is
                ordered.

        Returns:
            Scalar tensors, by the names under which they are logged.
        """

    def backbone(self, features: int) -> nn.Module:
        """Make the recurrent part of the network, which reads `features` numbers for each draw.

        Returns:
            A module that is called as `torch.nn.GRU` is: from (draws, stays, features) and a state, or None
            for new stays, to (draws, stays, units) and the next state. A state is a tensor, or a tuple of
            them, with the stays on the second axis. The default is one LSTM layer of `options.units`.
        """
        return LstmBackbone(features, self.options.units)

    def make_backbone(self, features: int) -> Backbone:
        """Make the module of `backbone`, with a state that `memory` and `step` can pass on."""
        module = self.backbone(features)
        return module if isinstance(module, Backbone) else UserBackbone(module, features)

    def fit(self, train: Cohort, stopping: Cohort, fitting: Fitting) -> None:
        """Measure the scales and build the network, or load both from `start_from`, and then `learn`."""
        rng = fitting.generator()
        record = Record(train)
        if fitting.start_from:
            self.load(fitting.start_from)
        else:
            self.arrays = self.measure(record)
            self.network = self.build().to(self.device)
        self.learn(record, Record(stopping), rng, fitting)

    def learn(self, record: Record, stopping: Record, rng: np.random.Generator, fitting: Fitting) -> None:
        """Run the training loop on the built network. Extend this to train in several stages."""
        settings = self.options.training
        held_out = list(self.batches(stopping, 4 * settings.batch_size, rng))
        epoch = partial(self.batches, record, settings.batch_size, rng)
        train(self.network, self.losses, epoch, held_out, settings, fitting.log)

    def batches(self, record: Record, size: int, rng: np.random.Generator) -> Iterator[TrainingBatch]:
        """Yield one shuffled epoch of batches of about `size` stays, which see only the `visible` results."""
        for stays, rows in record.shuffled_groups(size, rng):
            yield record.batch(stays, rows, self.visible((*rows.shape, len(self.catalogue)), rng))

    def tensor(self, array: np.ndarray) -> Tensor:
        """Turn an array into a tensor on the predictor's device. On the CPU, the two share their memory."""
        return torch.from_numpy(array).to(self.device)

    def zeros(self, stays: int, *widths: int) -> list[Tensor]:
        """Make a (stays, width) tensor of zeros for each width, as `memory` needs for an LSTM."""
        return [torch.zeros(stays, width, device=self.device) for width in widths]

    def save(self, folder: Path) -> None:
        """Write `arrays` and the network's weights."""
        self.arrays |= self.weights()
        super().save(folder)

    def load(self, folder: Path) -> None:
        """Read `arrays`, build the network and give it its saved weights, in eval mode."""
        super().load(folder)
        self.restore(self.arrays)

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Take `arrays`, and build the network with the weights among them."""
        self.arrays = arrays
        self.network = self.build()
        self.take_weights(arrays)

    def weights(self) -> dict[str, np.ndarray]:
        """Give the network's weights, by the names that they are stored under."""
        return {_NETWORK + name: weight.cpu().numpy() for name, weight in self.network.state_dict().items()}

    def take_weights(self, arrays: dict[str, np.ndarray]) -> None:
        """Give the network the weights among `arrays`, and leave it on the device in eval mode."""
        names = [name for name in arrays if name.startswith(_NETWORK)]
        weights = {name.removeprefix(_NETWORK): torch.from_numpy(arrays[name]) for name in names}
        self.network.load_state_dict(weights)
        self.network.to(self.device).eval()


def apply_linear(layer: nn.Linear, rows: Tensor) -> Tensor:
    """Apply a linear layer to (rows, features), by the faster of two routes.

    Torch hands a convolution to oneDNN, which on some CPUs is twice as fast as its matrix product. That
    pays for many rows without gradients. The dilation changes nothing but to make torch choose oneDNN.
    """
    if torch.is_grad_enabled() or len(rows) < 512 or not rows.is_cpu:
        return layer(rows)
    image = rows[None, :, None].permute(0, 3, 1, 2)
    return conv2d(image, layer.weight[..., None, None], layer.bias, dilation=2)[0, :, :, 0].T


def masked_mean(losses: Tensor, mask: Tensor) -> Tensor:
    """Average the losses where the mask is set, or give 0 if it is set nowhere."""
    return (losses * mask).sum() / mask.sum().clamp(min=1)


def mean_and_spread(values: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each column's mean and standard deviation over its `present` rows, or else give 0 and 1."""
    columns = [values[present[:, column], column] for column in range(values.shape[1])]
    mean = [column.mean(dtype=float) if len(column) else 0 for column in columns]
    spread = [column.std(dtype=float) if len(column) else 0 for column in columns]
    return np.array(mean, np.float32), np.where(np.array(spread) > 1e-6, spread, 1).astype(np.float32)
