"""The multi-task LSTM of Yu, Li, Bernstam and Jiang (Int J Med Inform 144:104282, 2020)."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from ...cohorts import RACES, SEXES, VITALS, Cohort
from ...common.settings import Settings
from ..base import Memory, Prediction
from ..record import PredictorInput, Record, TrainingBatch
from ..training import Training
from .backbone import Backbone, LstmBackbone
from .neural import NeuralPredictor, apply_linear, masked_mean, mean_and_spread

_VITAL_UNITS, _EMBEDDING = 40, 4


class LstmOptions(Settings):
    """The config keys of the `lstm` predictor."""

    inputs: tuple[Literal["time", "demographics", "vitals"], ...] = ("time", "demographics")
    """What it reads besides the labs. The default is the paper's best variant."""
    corruption: float = Field(default=0.05, ge=0, lt=1)
    units: int = Field(default=60, ge=1)
    head_units: int = Field(default=128, ge=1)
    max_vital_hours: int = Field(default=200, ge=1)
    training: Training = Training(
        learning_rate=3e-3, batch_size=64, weight_decay=0.25, averaging=0.25, patience=6
    )


class SkipLstm(Backbone):
    """Two layers, of which the second reads the first one's input beside its output."""

    def __init__(self, features: int, units: int) -> None:
        super().__init__()
        self.first, self.second = LstmBackbone(features, units), LstmBackbone(features + units, units)
        self.units, self.state_shapes = units, self.first.state_shapes + self.second.state_shapes

    def forward(self, inputs: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Map (draws, stays, features) to (draws, stays, units) and both layers' next states."""
        middle, first = self.first(inputs, state[:2])
        outputs, second = self.second(torch.cat([middle, inputs], -1), state[2:])
        return outputs, first + second


class Demographics(nn.Module):
    """Learned embeddings of sex and race."""

    width = 2 * _EMBEDDING

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(len(SEXES) + len(RACES), _EMBEDDING)
        # From zero, a group that training never saw stays neutral instead of random.
        nn.init.zeros_(self.table.weight)

    def forward(self, known: PredictorInput) -> Tensor:
        """Look up both embeddings, side by side as (..., width)."""
        indices = torch.from_numpy(np.stack([known.sex, known.race + len(SEXES)], -1, dtype=np.int64))
        return self.table(indices.to(self.table.weight.device)).flatten(-2)


class Heads(nn.Module):
    """Four separate two-layer perceptrons, run as one product: (rows, features) to (4, rows, labs)."""

    def __init__(self, features: int, units: int, labs: int) -> None:
        super().__init__()
        self.inner = nn.Linear(features, 4 * units)
        self.outer = nn.Parameter(torch.empty(4, labs, units).uniform_(-1, 1) / units**0.5)
        self.bias = nn.Parameter(torch.zeros(4, labs, 1))

    def forward(self, features: Tensor) -> Tensor:
        """Apply the four perceptrons to every row."""
        hidden = apply_linear(self.inner, features).relu_().T.unflatten(0, (4, -1))
        return torch.baddbmm(self.bias, self.outer, hidden).mT.contiguous()


class LstmNetwork(nn.Module):
    """The paper's network: an LSTM over the labs, optionally one over vital signs, and four heads."""

    def __init__(self, labs: int, vitals: int, backbone: Backbone, options: LstmOptions) -> None:
        super().__init__()
        time_inputs = 1 if "time" in options.inputs else 0
        self.labs = backbone
        self.vitals = SkipLstm(vitals + time_inputs, _VITAL_UNITS) if vitals else None
        self.demographics = Demographics() if "demographics" in options.inputs else None
        width = backbone.units
        if self.vitals:
            width += _VITAL_UNITS
        if self.demographics:
            width += Demographics.width
        self.heads = Heads(width, options.head_units, labs)

    def forward(
        self, labs: Tensor, vitals: Tensor, known: PredictorInput, state: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Compute the (4, draws, stays, labs) outputs, and the next state of the labs' LSTM.

        The outputs are the logits of necessity, abnormality and transition, and the scaled value.
        """
        history, state = self.labs(labs, state)
        parts = [history, vitals]
        if self.demographics:
            parts.append(self.demographics(known))
        return self.heads(torch.cat(parts, -1).flatten(0, 1)).unflatten(1, labs.shape[:2]), state


class Lstm(NeuralPredictor[LstmNetwork]):
    """The paper's predictor. It reads the previous draw, and not the coming one's time or orders."""

    Options = LstmOptions
    shape_options = ("inputs", "units", "head_units")

    def measure(self, record: Record) -> dict[str, np.ndarray]:
        """Measure the mean and spread of each lab, and of each vital sign if those are read."""
        mean, spread = mean_and_spread(record.values, record.ordered)
        arrays = {"mean": mean, "spread": spread}
        if "vitals" in self.options.inputs and len(record.cohort.vitals.hours):
            vitals = record.cohort.vitals.with_columns(VITALS).values
            arrays["vital_mean"], arrays["vital_spread"] = mean_and_spread(vitals, ~np.isnan(vitals))
        return arrays

    def build(self) -> LstmNetwork:
        """Make the network, with an LSTM for vital signs only if training had any."""
        labs, vitals = len(self.catalogue), len(self.arrays.get("vital_mean", ()))
        backbone = self.make_backbone(labs + 1 if "time" in self.options.inputs else labs)
        return LstmNetwork(labs, vitals, backbone, self.options)

    def backbone(self, features: int) -> nn.Module:
        """Make the paper's two LSTM layers. A subclass that writes only this keeps the heads and the loss."""
        return SkipLstm(features, self.options.units)

    def visible(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Hide each result with the chance `corruption`."""
        return rng.random(shape, np.float32) >= self.options.corruption

    def losses(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """Compute the paper's loss: a necessity p weighs each error by -log p, and costs -log(1 - p)."""
        record, known, rows = batch.record, batch.known, batch.rows
        vitals = self._vitals(record.cohort, batch.stays, rows - 1)
        (necessity, abnormal, transition, scaled), _ = self.network(self._inputs(known), vitals, known, [])
        was_abnormal, adjacent, moved = (
            flags.take(rows, axis=0) for flags in (record.abnormal, record.adjacent, record.transition)
        )
        predicted = self._unscaled(scaled.detach().cpu().numpy())
        either_abnormal = was_abnormal | self.catalogue.abnormal(predicted, known.sex)
        mean, spread = self.arrays["mean"], self.arrays["spread"]
        to_widths = self.tensor(either_abnormal * spread / self.catalogue.width[known.sex])
        miss = (scaled - self.tensor((batch.values - mean) / spread)) * to_widths

        def cross_entropy(logits: Tensor, truth: np.ndarray) -> Tensor:
            return binary_cross_entropy_with_logits(logits, self.tensor(truth).float(), reduction="none")

        ordered, omit_weight = self.tensor(known.ordered).float(), softplus(-necessity)
        return {
            "necessity": masked_mean(softplus(necessity), ordered),
            "abnormality": masked_mean(omit_weight * cross_entropy(abnormal, was_abnormal), ordered),
            "transition": masked_mean(omit_weight * cross_entropy(transition, moved), self.tensor(adjacent)),
            "value": masked_mean(omit_weight * miss.square(), ordered),
        }

    @torch.no_grad()
    def context(self, episodes: Cohort) -> np.ndarray | None:
        """Sum up the vital signs before each draw, if the network reads them."""
        if not self.network.vitals:
            return None
        offsets, context = episodes.draws.offsets, []
        for stays in np.array_split(np.arange(len(episodes)), math.ceil(len(episodes) / 256)):
            owner = np.repeat(np.arange(len(stays)), np.diff(offsets[stays[0] : stays[-1] + 2]))
            draws = np.arange(*offsets[[stays[0], stays[-1] + 1]])
            context.append(self._vitals(episodes, stays, draws, owner).cpu().numpy())
        return np.concatenate(context)

    def memory(self, stays: int) -> Memory:
        """Start the backbone's state."""
        return self.network.labs.start(stays, self.device)

    @torch.no_grad()
    def step(
        self, known: PredictorInput, memory: Memory, interval: bool = False
    ) -> tuple[Prediction, Memory]:
        """Predict the necessity, P(abnormal), the value and P(transition). It gives no interval."""
        known = known.at(None)
        outputs, memory = self.network(self._inputs(known), self.tensor(known.context), known, memory)
        outputs[:3].sigmoid_()
        necessity, p_abnormal, p_transition, scaled = outputs[:, 0].cpu().numpy()
        return Prediction(necessity, p_abnormal, self._unscaled(scaled), p_transition), memory

    def _unscaled(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self.arrays["spread"] + self.arrays["mean"]

    def _inputs(self, known: PredictorInput) -> Tensor:
        labs = (known.last - self.arrays["mean"]) / self.arrays["spread"] * known.fresh
        return self._timed(labs, known.previous_gap)

    def _timed(self, values: np.ndarray, gaps: np.ndarray) -> Tensor:
        if "time" in self.options.inputs:
            values = np.concatenate([values, np.log1p(gaps[..., None])], -1, dtype=np.float32)
        return self.tensor(values)

    def _vitals(
        self, cohort: Cohort, stays: np.ndarray, draws: np.ndarray, owner: np.ndarray | None = None
    ) -> Tensor:
        """(..., units) the vitals LSTM's output at the draw before each of `draws` (...).

        `owner` is each draw's position in `stays`; by default, its position on the last axis.
        """
        if not self.network.vitals:
            return torch.zeros(*draws.shape, 0, device=self.device)
        owner = np.broadcast_to(np.arange(len(stays)), draws.shape) if owner is None else owner
        starts = cohort.vitals.offsets[stays]
        lengths = np.minimum(cohort.vitals.offsets[stays + 1] - starts, self.options.max_vital_hours)
        vitals = cohort.vitals.spans(starts, lengths).with_columns(VITALS)
        previous = np.maximum(draws - 1, cohort.draws.offsets[stays][owner])
        reached = vitals.rows_until(owner, cohort.draws.hours[previous])

        hour = np.arange(len(vitals.hours)) - vitals.offsets[vitals.stay]
        values = np.zeros((lengths.max() + 1, len(stays), len(VITALS)), np.float32)
        gaps = np.zeros(values.shape[:2], np.float32)
        scaled = (vitals.values - self.arrays["vital_mean"]) / self.arrays["vital_spread"]
        # Each sequence opens with a blank hour, whose output stands for "no vitals yet".
        values[hour + 1, vitals.stay] = np.nan_to_num(scaled)
        gaps[hour + 1, vitals.stay] = np.diff(vitals.hours, prepend=0) * (hour > 0)
        needed = reached.max() + 1
        outputs, _ = self.network.vitals(self._timed(values[:needed], gaps[:needed]), [])
        return outputs[self.tensor(reached), self.tensor(owner.copy())]
