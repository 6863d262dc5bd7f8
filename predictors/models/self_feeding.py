"""The self-feeding model of Yu, Zhang, Bernstam and Jiang (J Biomed Inform 104:103394, 2020)."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import softplus

from ...common.settings import Settings
from ..base import Memory, Prediction
from ..record import PredictorInput, Record, TrainingBatch
from ..training import Fitting, Training
from .backbone import LstmBackbone
from .last_value import beyond_range, logistic
from .lstm import Demographics
from .neural import NeuralPredictor, masked_mean

_WINDOW = 3


class SelfFeedingOptions(Settings):
    """The config keys of the `self-feeding` predictor."""

    units: int = Field(default=50, ge=1)
    masking: float = Field(default=0.1, gt=0, lt=1)
    """The share of results that the imputer learns to fill in."""
    training: Training = Training(learning_rate=4e-3, batch_size=512)


class LstmWithHead(nn.Module):
    """Two LSTM layers and a linear head, which also reads sex and race."""

    def __init__(self, labs: int, units: int) -> None:
        super().__init__()
        self.first, self.second = LstmBackbone(2 * labs, units), LstmBackbone(units, units)
        self.demographics = Demographics()
        self.head = nn.Linear(units + Demographics.width, labs)

    def forward(
        self, inputs: Tensor, known: PredictorInput, state: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Map (draws, stays, 2 * labs) to one number a lab, and both layers' next states."""
        middle, first = self.first(inputs, state[:2])
        outputs, second = self.second(middle, state[2:])
        return self.head(torch.cat([outputs, self.demographics(known)], -1)), first + second


class SelfFeedingNetwork(nn.Module):
    """An imputer of missing results, an LSTM that predicts values, and an LSTM that decides what to check.

    Values are in half-widths from the middle of the normal range, and come with flags for "missing".
    """

    def __init__(self, labs: int, units: int) -> None:
        super().__init__()
        self.imputer = nn.Sequential(nn.Conv1d(2 * labs, 64, _WINDOW), nn.ReLU(), nn.Conv1d(64, labs, 1))
        self.values, self.checks = LstmWithHead(labs, units), LstmWithHead(labs, units)

    def impute(self, draws: Tensor) -> Tensor:
        """Guess (draws, stays, labs) from each draw and the two before it, never from a later one."""
        earlier = draws.new_zeros(_WINDOW - 1, *draws.shape[1:])
        return self.imputer(torch.cat([earlier, draws]).permute(1, 2, 0)).permute(2, 0, 1)


class SelfFeeding(NeuralPredictor[SelfFeedingNetwork]):
    """A predictor whose own prediction stands in for a result that it did not see."""

    Options = SelfFeedingOptions
    shape_options = ("units",)
    _imputing = False

    def measure(self, record: Record) -> dict[str, np.ndarray]:
        """Measure nothing, since values are scaled by their normal ranges."""
        return {}

    def build(self) -> SelfFeedingNetwork:
        """Make the imputer and the two LSTMs."""
        return SelfFeedingNetwork(len(self.catalogue), self.options.units)

    def visible(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray | bool:
        """Hide results only while the imputer learns to fill them in."""
        return rng.random(shape) >= self.options.masking if self._imputing else True

    def learn(self, record: Record, stopping: Record, rng: np.random.Generator, fitting: Fitting) -> None:
        """Train the imputer, freeze it, and then train the rest."""
        self._imputing = True
        super().learn(record, stopping, rng, fitting.under("imputer"))
        self._imputing = False
        self.network.imputer.requires_grad_(False)
        super().learn(record, stopping, rng, fitting)

    def losses(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """Compute the imputer's loss in the first stage, and the paper's three losses in the second."""
        known, network = batch.known, self.network
        draws = self._draws(known)
        values, missing = draws.chunk(2, -1)
        guessed = network.impute(draws)
        if self._imputing:
            previous = np.maximum(batch.rows - 1, 0)
            masked = self.tensor(batch.record.ordered[previous] & ~known.fresh)
            truth = self._centred(batch.record.values[previous], known)
            return {"imputation": masked_mean((guessed - truth).square(), masked)}

        filled = values + missing * guessed
        inputs = torch.cat([filled, missing], -1)
        first, logits = network.values(inputs, known, [])[0], network.checks(inputs, known, [])[0]
        check = logits.sigmoid()
        mixed = torch.cat([torch.lerp(first[:-1], filled[1:], check[:-1]), 1 - check[:-1]], -1)
        second, _ = network.values(torch.cat([inputs[:1], mixed]), known, [])

        truth, ordered = self._centred(batch.values, known), self.tensor(known.ordered)
        error, excess = (second - truth).square(), truth.abs() - 1
        matters = error > torch.where(excess > 0, excess / 3, excess / 2).square()
        real = self.tensor(batch.rows > 0)
        return {
            # Charging for labs that were not ordered would make the rarely ordered ones look needless.
            "cost": 1.5 * masked_mean((softplus(logits) * ordered).sum(-1), real),
            "prediction": 10 * masked_mean(matters * (error + 5 * (1 + error) * (1 - check)), ordered),
            "consistency": 8 * ((first - second).square().sum(-1) * real).sum(0).mean(),
        }

    def memory(self, stays: int) -> Memory:
        """Start the last predicted values, a flag for having any, and the states of the four LSTM layers."""
        return self.zeros(stays, len(self.catalogue), 1, *[self.options.units] * 8)

    @torch.no_grad()
    def step(
        self, known: PredictorInput, memory: Memory, interval: bool = False
    ) -> tuple[Prediction, Memory]:
        """Predict the necessity and the value. P(abnormal) is read off that value."""
        predicted, started, *states = memory
        sequence = known.at(None)
        draws = self._draws(sequence)
        values, missing = draws.chunk(2, -1)
        guessed = torch.lerp(self.network.impute(draws), predicted, started)
        inputs = torch.cat([values + missing * guessed, missing], -1)
        centred, value_state = self.network.values(inputs, sequence, states[:4])
        logits, check_state = self.network.checks(inputs, sequence, states[4:])

        half = self.catalogue.width[known.sex] / 2
        value = self.catalogue.middle[known.sex] + centred[0].cpu().numpy() * half
        p_abnormal = logistic(4 * beyond_range(value, known.sex, self.catalogue) / half)
        prediction = Prediction(logits[0].sigmoid().cpu().numpy(), p_abnormal, value)
        return prediction, [centred[0], torch.ones_like(started), *value_state, *check_state]

    def _centred(self, values: np.ndarray, known: PredictorInput) -> Tensor:
        return self.tensor(2 * (values - self.catalogue.middle[known.sex]) / self.catalogue.width[known.sex])

    def _draws(self, known: PredictorInput) -> Tensor:
        """(draws, stays, 2 * labs) the previous draw's values and flags."""
        fresh = self.tensor(known.fresh).float()
        return torch.cat([self._centred(known.last, known) * fresh, 1 - fresh], -1)
