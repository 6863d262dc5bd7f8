"""An LSTM that forecasts each lab's whole distribution, and from it the expected cost of omitting the lab."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ...cohorts import Cohort
from ...common.settings import Settings
from ..base import MIN_RESULTS, Memory, Prediction
from ..record import PredictorInput, Record, TrainingBatch
from ..reward import MAX_ERROR, PENALTIES, expected_costs, p_wrong_call
from ..training import Fitting, Training
from ..training import train as run_training
from . import signs
from .forecaster_network import Embedding, ForecasterNetwork
from .history import (
    FORMAT_1_LAB_FEATURES,
    STAY_FEATURES,
    History,
    is_between_steps,
    measure_scales,
    unmeasured_scales,
)
from .learned_weights import LearnedWeights
from .lessons import Lesson, lessons_of, shuffled_groups, visibility_by_lab_or_panel, without_some_inputs
from .mixture import Mixture
from .neural import NeuralPredictor

# A result between the steps that a lab is rounded to, as after a change of unit, shows a rounding this fine.
_FINER = 0.1


class ForecasterOptions(Settings):
    """The config keys of the `forecaster` predictor."""

    necessity: Literal["cost", "wrong"] = "cost"
    """The expected penalties for each test saved, or P(wrong call) alone."""
    caution: float = Field(default=1.2, gt=0)
    """Necessity counts sharp changes, action limits and critical results this many times their penalty."""
    coming_draw: bool = True
    """Whether it is told the coming draw's time and orders."""
    inputs: tuple[signs.Input, ...] = ("vitals", "other_labs", "clock")
    """What it reads besides the labs that are decided, wherever the data has it."""
    units: int = Field(default=64, ge=1)
    head_units: int = Field(default=32, ge=1)
    components: int = Field(default=3, ge=1)
    hidden_share: float = Field(default=0.7, ge=0, le=1)
    """Each lab of a training stay hides a random share of its later results, up to this."""
    lab_dropout: float = Field(default=0.02, ge=0, lt=1)
    """How often a training stay lacks a lab altogether, as another hospital's might."""
    input_dropout: float = Field(default=0.2, ge=0, lt=1)
    """How often a training stay lacks one of the `inputs`. Its sex and age are unknown a fifth as often."""
    panel_share: float = Field(default=0.5, ge=0, le=1)
    """The share of training stays that hide whole panels, and not single labs."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    fine_tuning_rate: float = Field(default=0.1, gt=0)
    """With `start_from`, the learning rate is multiplied by this."""
    training: Training = Training(
        learning_rate=4e-3, batch_size=64, weight_decay=0.25, averaging=0.25, patience=8
    )


class Forecaster(NeuralPredictor[ForecasterNetwork]):
    """A predictor of each result's whole distribution, as a mixture around the last seen value.

    Every chance that it gives is read off that mixture, so new ranges or limits need no retraining. Its
    weights are kept by lab, so it loads onto other labs than it was fitted on, unless format 1 stored it. A
    subclass that writes only `backbone` keeps the inputs, the head and the loss.
    """

    Options = ForecasterOptions
    free_options = ("necessity", "caution")
    shape_options = ("units", "head_units", "components")
    forecasts_costs = True
    takes_any_labs = True
    _learned: LearnedWeights | None = None

    @property
    def learned_labs(self) -> tuple[str, ...]:
        """The labs that it has weights for, in `catalogue` or not."""
        return self._learned.labs(self.catalogue) if self._learned else self.catalogue.names

    def measure(self, record: Record) -> dict[str, np.ndarray]:
        """Measure the scales of `History`."""
        return measure_scales(record)

    def build(self) -> ForecasterNetwork:
        """Make the network, and work out the encoded limits and the weights of the necessity."""
        catalogue, options = self.catalogue, self.options
        self.history = History(self.arrays, options.coming_draw, format_1=not self.takes_any_labs)
        resolution, limits = self.history.resolution, catalogue.completed
        lows = np.stack(np.broadcast_arrays(catalogue.low, catalogue.critical_low, limits.action_low))
        highs = np.stack(np.broadcast_arrays(catalogue.high, catalogue.critical_high, limits.action_high))
        self._limits, self._finer_limits = (  # each (2, 3, sexes, labs)
            self._edges(lows - step / 100, highs + step / 100, step)
            for step in (resolution, resolution * _FINER)
        )
        weights = self.reward.weights(catalogue)
        self._cost_weights = {}
        for name, penalty in PENALTIES.items():
            caution = options.caution if penalty.danger else 1
            self._cost_weights[name] = weights[name] / weights["saved"] * penalty.necessity_share * caution

        labs = len(catalogue)
        embedding = Embedding(labs, options.units) if self.takes_any_labs else None
        backbone = self.make_backbone(
            options.units if embedding else labs * FORMAT_1_LAB_FEATURES + STAY_FEATURES
        )
        return ForecasterNetwork(
            labs, embedding, backbone, options.head_units, options.components, options.dropout
        )

    def fit(self, train: Cohort, stopping: Cohort, fitting: Fitting) -> None:
        """Learn every lab of `train`, also beyond `catalogue`, afresh or from the weights of `start_from`."""
        rng, settings = fitting.generator(), self.options.training
        learner = type(self)(self.options, train.catalogue, self.reward, self.device)
        scales = self.measure(Record(train))
        if fitting.start_from:
            learner._open(fitting.start_from, scales)
            learning_rate = settings.learning_rate * self.options.fine_tuning_rate
            settings = settings.model_copy(update={"learning_rate": learning_rate})
        else:
            learner.arrays = scales
            learner.network = learner.build().to(self.device)
        learned_before = learner.learned_labs if fitting.start_from else ()

        to_stop, to_train = (
            lessons_of(part, self.catalogue, learner.context, rng) for part in (stopping, train)
        )
        held_out = list(learner._batches(to_stop, 4 * settings.batch_size, rng))
        epoch = partial(learner._batches, to_train, settings.batch_size, rng)
        run_training(learner.network, learner.losses, epoch, held_out, settings, fitting.log)

        arrays = learner.arrays | learner.weights()
        if learner.takes_any_labs:
            results = np.count_nonzero(~np.isnan(train.draws.values), axis=0)
            plentiful = np.array(train.catalogue.names)[results >= MIN_RESULTS].tolist()
            learned = LearnedWeights.of(arrays, train.catalogue, {*learned_before, *plentiful})
            self._lay_out(learned, unmeasured_scales(self.catalogue))
        else:
            self.takes_any_labs = False
            self.restore(arrays)

    def save(self, folder: Path) -> None:
        """Write the weights of all the labs that it has learned."""
        if self._learned:
            self._learned.write(folder)
        else:
            super().save(folder)

    def load(self, folder: Path) -> None:
        """Read the weights, and lay them out for `catalogue`."""
        self._open(folder, unmeasured_scales(self.catalogue))

    def _open(self, folder: Path, scales: dict[str, np.ndarray]) -> None:
        if learned := LearnedWeights.read(folder):
            self._lay_out(learned, scales)
        else:
            self.takes_any_labs = False
            super().load(folder)

    def _lay_out(self, learned: LearnedWeights, scales: dict[str, np.ndarray]) -> None:
        """Take the weights of the labs in `catalogue`. A lab that was not learned takes its `scales`."""
        self._learned, self.arrays = learned, learned.scales(self.catalogue, scales)
        self.network = self.build()
        self.take_weights(learned.weights(self.catalogue, like=self.weights()))

    def _batches(self, lessons: list[Lesson], size: int, rng: np.random.Generator) -> Iterator[TrainingBatch]:
        """Yield one epoch, in which stays now and then lack a lab or another input."""
        options, labs = self.options, len(self.catalogue)
        for record, stays, rows in shuffled_groups(lessons, size, rng):
            has_lab = rng.random((len(stays), labs)) >= options.lab_dropout
            batch = record.batch(stays, rows, self.visible((*rows.shape, labs), rng) & has_lab)
            known = without_some_inputs(batch.known, options.input_dropout, rng)
            yield batch._replace(known=known._replace(ordered=known.ordered & has_lab))

    def visible(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Hide a random share of the later results of each lab, or of each panel."""
        options = self.options
        return visibility_by_lab_or_panel(
            shape, self.catalogue, options.hidden_share, options.panel_share, rng
        )

    def losses(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """Compute the negative log likelihood of the interval that rounds to each result."""
        known, values, history = batch.known, batch.values, self.history
        ordered = np.flatnonzero(known.ordered)
        features = map(self.tensor, (*history.sequence(known), known.context))
        outputs, _ = self.network(*features, [], self.tensor(ordered))
        is_finer = self._is_finer(values) | self._is_finer(known.last) & known.seen
        half_step = np.where(is_finer, history.resolution * _FINER, history.resolution) / 2
        last, low, high = (
            self.tensor(history.encode(each).take(ordered))
            for each in (known.last, values - half_step, values + half_step)
        )
        return {"likelihood": -Mixture.of(outputs, last).log_mass(low, high).sum() / max(len(ordered), 1)}

    def context(self, episodes: Cohort) -> np.ndarray | None:
        """Sum up the vital signs, other labs and time of day before each draw, as far as it reads them."""
        if not (self.takes_any_labs and self.options.inputs):
            return None
        return signs.signs_before_draws(episodes, self.options.inputs)

    def memory(self, stays: int) -> Memory:
        """Start the backbone's state, followed by the running summary of each lab's results."""
        return [*self.network.lstm.start(stays, self.device), *self.history.memory(stays)]

    @torch.no_grad()
    def step(
        self, known: PredictorInput, memory: Memory, interval: bool = False
    ) -> tuple[Prediction, Memory]:
        """Forecast each lab's distribution, and read every field of the prediction off it."""
        parts = len(self.network.lstm.state_shapes)
        by_lab, by_stay, summary = self.history.step(known, memory[parts:])
        features = map(self.tensor, (by_lab[:, None], by_stay[None], known.context[None]))
        outputs, state = self.network(*features, memory[:parts])
        mixture = Mixture.of(outputs.view(-1, *known.last.shape), self.tensor(summary[0]))
        p_abnormal, p_critical, p_action, p_change = self._chances(mixture, known).cpu().numpy()
        p_transition = np.abs(self.catalogue.abnormal(known.last, known.sex) - p_abnormal)
        middle = mixture.middle()
        value = self._value(middle)
        widths = self.catalogue.width.take(known.sex, axis=0)
        widths_per_move = (value + self.history.offset) * self.history.move / widths
        error = np.minimum(mixture.deviation(middle).cpu().numpy() * widths_per_move, MAX_ERROR)

        low = high = None
        if interval:
            low, high = self._value(mixture.quantile(0.05)), self._value(mixture.quantile(0.95))
        forecast = Prediction(
            np.zeros(0), p_abnormal, value, p_transition, p_critical, p_change, error, low, high, p_action
        )
        return forecast._replace(necessity=sum(self.necessity_terms(forecast).values())), state + summary

    def necessity_terms(self, prediction: Prediction) -> dict[str, np.ndarray]:
        """Give the (stays, labs) parts that the necessity is the sum of, by the name of their penalty."""
        if self.options.necessity == "wrong":
            return {"wrong_call": p_wrong_call(prediction.p_abnormal)}
        return expected_costs(prediction, self._cost_weights)

    def _is_finer(self, values: np.ndarray) -> np.ndarray:
        return is_between_steps(values, self.history.resolution)

    def _value(self, encoded: Tensor) -> np.ndarray:
        return np.maximum(self.history.decode(encoded.cpu().numpy()), 0 - self.history.shift)

    def _chances(self, mixture: Mixture, known: PredictorInput) -> Tensor:
        """Compute the (4, stays, labs) P(abnormal), P(critical), P(action limit) and P(sharp change)."""
        step, limits = self.history.resolution, self._limits.take(known.sex, axis=2)
        if self.takes_any_labs and (is_finer := self._is_finer(known.last) & known.seen).any():
            step = np.where(is_finer, step * _FINER, step)
            limits = np.where(is_finer, self._finer_limits.take(known.sex, axis=2), limits)
        sharp = self._edges(*self.catalogue.sharp_bounds(known.last), step)
        edges = np.concatenate([limits, sharp[:, None]], axis=1)
        below, within = mixture.cdf(self.tensor(edges)[:, :, None])
        chances = (below + (1 - within)).clamp(0, 1)
        chances[2] *= self.tensor(~self.catalogue.completed.beyond_action(known.last))
        chances[3] *= self.tensor(known.seen)
        return chances

    def _edges(self, at_most: np.ndarray, at_least: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Find the (2, ...) encoded edges beyond which a value rounded to `step` is as given or worse."""
        edges = np.stack([np.floor(at_most / step) + 0.5, np.ceil(at_least / step) - 0.5]) * step
        return self.history.encode(np.minimum(edges, 1e9))
