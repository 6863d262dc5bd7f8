"""A running summary of each lab's seen results, which the forecaster and the boosted trees read."""

import numpy as np

from ...cohorts import Catalogue
from ..base import Memory
from ..record import PredictorInput, Record
from .neural import mean_and_spread

LAB_FEATURES, STAY_FEATURES = 12, 4
FORMAT_1_LAB_FEATURES = 9
# In a stay of weeks the means over all results say little, so there are moving means over about so many.
_RECENT_RESULTS, _RECENT_MOVES = 2.5, 3
_RESOLUTIONS = (1.0, 0.1, 0.01)
# By chance a tenth of finer results lie on a step. Where sources differ the coarsest step must win, or the
# network would learn the gaps between their values.
_ROUNDED_SHARE = 0.3
# A lab that can be below zero is shifted up by this many times its largest result, before its log is taken.
_SHIFT_FACTOR = 5


def measure_scales(record: Record) -> dict[str, np.ndarray]:
    """Measure the step that each lab's results are rounded to, and the spread of their logs and log moves."""
    return _scales(record.catalogue, record.values, record.ordered, record.adjacent)


def unmeasured_scales(catalogue: Catalogue) -> dict[str, np.ndarray]:
    """Give the scales of labs of which there is no result. They allow for any move."""
    nothing = np.zeros((1, len(catalogue)), bool)
    return _scales(catalogue, catalogue.middle[:1], nothing, nothing)


def _scales(
    catalogue: Catalogue, values: np.ndarray, ordered: np.ndarray, adjacent: np.ndarray
) -> dict[str, np.ndarray]:
    resolution, shift = np.zeros((2, len(catalogue)), np.float32)
    for column, lab in enumerate(catalogue):
        results = values[ordered[:, column], column]
        steps = [step * float(catalogue.size[column]) for step in _RESOLUTIONS]
        resolution[column] = _resolution(results, [step for step in steps if step <= np.ptp(lab.normal)])
        if lab.plausible[0] < 0:
            shift[column] = _SHIFT_FACTOR * np.abs([*lab.normal, *results]).max()
    logs = np.log(values + (resolution + shift))
    mean, spread = mean_and_spread(logs, ordered)
    _, move = mean_and_spread(np.diff(logs, axis=0), adjacent[1:])
    return {"resolution": resolution, "shift": shift, "mean": mean, "spread": spread, "move": move}


def is_between_steps(values: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    """Tell whether each value is no multiple of `step`."""
    steps = values / step
    return np.abs(steps - np.rint(steps)) >= 0.01


def _resolution(values: np.ndarray, steps: list[float]) -> float:
    for step in steps:
        if np.count_nonzero(~is_between_steps(values, step)) > _ROUNDED_SHARE * len(values):
            return step
    return steps[-1]


def random_visibility(shape: tuple[int, ...], max_share: float, rng: np.random.Generator) -> np.ndarray:
    """Pick the (draws, stays, labs) results that training sees.

    Each lab of a stay loses its own random share of results, up to `max_share`. The first draw is always
    seen.
    """
    visible = rng.random(shape, np.float32) >= rng.uniform(0, max_share, shape[1:])
    visible[0] = True
    return visible


class History:
    """Features that sum up each lab's seen results so far.

    Results are encoded on a log scale whose unit is the lab's usual move between draws.

    Args:
        scales: What `measure_scales` gave.
        coming: Whether the features tell the coming draw's time and orders.
        format_1: Whether to give the features that the models of format 1 read.

    Attributes:
        shift: (labs,) what is added to a lab that can be below zero, and 0 for the others.
        offset: (labs,) all that is added to a result before its log is taken.
    """

    def __init__(self, scales: dict[str, np.ndarray], coming: bool = True, format_1: bool = False) -> None:
        self.resolution, self.mean, self.move = scales["resolution"], scales["mean"], scales["move"]
        # Format 1 stored no shift.
        self.shift = scales.get("shift", np.zeros_like(self.resolution))
        self.offset = self.resolution + self.shift
        self.to_level = self.move / scales["spread"]
        self.coming, self.format_1 = coming, format_1

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Put (..., labs) results on the log scale."""
        return (np.log(np.maximum(values + self.offset, 1e-6)) - self.mean) / self.move

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """Take (..., labs) encoded results back to the labs' own units."""
        return np.exp(encoded * self.move + self.mean) - self.offset

    def memory(self, stays: int) -> Memory:
        """Make the summary of stays of which nothing has been seen."""
        return list(np.zeros((10, stays, len(self.mean)), np.float32))

    def step(self, known: PredictorInput, memory: Memory) -> tuple[np.ndarray, np.ndarray, Memory]:
        """Add the previous draw to the summary, and compute the features for the coming one.

        Returns:
            The (features, stays, labs) and the (stays, features) features, and the next memory. Its first
                array is the encoded last seen value.
        """
        before, count, total, travelled, change, span, waited, earlier_change, recent, recent_move = memory
        encoded, fresh = self.encode(known.last), known.fresh.astype(np.float32)
        seen_again = fresh * np.minimum(count, 1)
        move = encoded - before
        distance = np.abs(move)
        recent_move = recent_move + seen_again / count.clip(1, _RECENT_MOVES) * (distance - recent_move)
        count = count + fresh
        recent = recent + fresh / count.clip(1, _RECENT_RESULTS) * (encoded - recent)
        total = total + fresh * encoded
        travelled = travelled + seen_again * distance
        earlier_change = earlier_change + seen_again * (change - earlier_change)
        change = change + seen_again * (move - change)
        span = span + seen_again * (waited - span)
        waited = _duration(known.since)

        share, last = 1 / np.maximum(count, 1), encoded * known.seen
        by_lab = np.empty((LAB_FEATURES, *encoded.shape), np.float32)
        by_lab[0] = encoded * self.to_level
        by_lab[1] = np.arcsinh(change)
        by_lab[2] = np.arcsinh(total * share - last)
        by_lab[3] = np.sqrt(travelled * share)
        by_lab[4] = 2 * share * known.seen - 1
        by_lab[5] = span
        by_lab[6] = fresh
        by_lab[7] = waited if self.coming else _duration(known.since - known.gap[:, None])
        by_lab[8] = known.ordered if self.coming else 0
        by_lab[9] = np.arcsinh(earlier_change)
        by_lab[10] = np.arcsinh(recent - last)
        by_lab[11] = np.sqrt(recent_move)
        if self.format_1:
            by_lab = by_lab[:FORMAT_1_LAB_FEATURES]
        else:
            # A lab that a stay lacks then counts for nothing, as if the model had no such lab.
            by_lab *= known.seen | known.ordered if self.coming else known.seen
        gap = known.gap if self.coming else known.previous_gap
        hours = known.hours if self.coming else known.hours - known.gap
        age = (known.age - 65) / 20
        by_stay = np.stack([_duration(gap), _duration(hours), _SEX_SIGN.take(known.sex), age], axis=-1)
        memory = [encoded, count, total, travelled, change, span, waited, earlier_change, recent, recent_move]
        return by_lab, by_stay, memory

    def sequence(self, known: PredictorInput) -> tuple[np.ndarray, np.ndarray]:
        """Run `step` over a batch, for (features, draws, stays, labs) and (draws, stays, features)."""
        memory, by_lab, by_stay = self.memory(known.sex.shape[1]), [], []
        for draw in range(len(known.sex)):
            labs, stay, memory = self.step(known.at(draw), memory)
            by_lab.append(labs)
            by_stay.append(stay)
        return np.stack(by_lab, axis=1), np.stack(by_stay)


_SEX_SIGN = np.array([0.5, -0.5, 0], np.float32)


def _duration(hours: np.ndarray) -> np.ndarray:
    """Near 0 for a usual gap. Beyond ten days all is alike."""
    return np.log(np.clip(hours, 0, 240) + 1) - np.float32(2.5)
