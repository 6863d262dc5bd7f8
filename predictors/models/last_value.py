"""The simplest rival: the next result is the last seen one, and matters the nearer that lies to a bound."""

import numpy as np
import torch

from ...cohorts import Catalogue, Cohort
from ..base import Memory, Prediction, Predictor
from ..record import PredictorInput, Record
from ..training import Fitting
from .history import measure_scales
from .neural import mean_and_spread


def logistic(x: np.ndarray) -> np.ndarray:
    """Apply the logistic function. Torch's is used, since importing SciPy would slow every command."""
    return torch.sigmoid(torch.from_numpy(x)).numpy()


def beyond_range(values: np.ndarray, sex: np.ndarray, catalogue: Catalogue) -> np.ndarray:
    """Measure how far values lie outside the normal range. Inside it, the distance is negative."""
    return np.maximum(catalogue.low[sex] - values, values - catalogue.high[sex])


class LastValue(Predictor):
    """A predictor that expects the last seen value, and is less sure the nearer that lies to a bound."""

    def fit(self, train: Cohort, stopping: Cohort, fitting: Fitting) -> None:
        """Choose how to measure nearness: in range widths, usual moves, or moves relative to the value."""
        record, held_out, rng = Record(train), Record(stopping), fitting.generator()
        _, move = mean_and_spread(np.diff(record.values, axis=0), record.adjacent[1:])
        scales, zeros = measure_scales(record), np.zeros_like(move)
        batches = [held_out.batch(*group) for group in held_out.shuffled_groups(1024, rng)]

        def wrong_calls(arrays: dict[str, np.ndarray]) -> float:
            """Among the fifth of the held-out results that it would omit first."""
            self.arrays, ranks, wrong = arrays, [], []
            for batch in batches:
                prediction, ordered = self.step(batch.known, [])[0], batch.known.ordered
                ranks.append(prediction.necessity[ordered])
                wrong.append(((prediction.p_abnormal > 0.5) != held_out.abnormal[batch.rows])[ordered])
            order = np.argsort(np.concatenate(ranks), kind="stable")
            return np.concatenate(wrong)[order[: len(order) // 5]].sum()

        candidates = [
            {"fixed": self.catalogue.width[0], "relative": zeros},
            {"fixed": move, "relative": zeros},
            {"fixed": (scales["resolution"] + scales["shift"]) * scales["move"], "relative": scales["move"]},
        ]
        self.arrays = min(candidates, key=wrong_calls)

    def step(
        self, known: PredictorInput, memory: Memory, interval: bool = False
    ) -> tuple[Prediction, Memory]:
        """Repeat the last seen value, with a necessity that falls with its distance from the nearer bound."""
        scale = self.arrays["fixed"] + self.arrays["relative"] * known.last
        distance = beyond_range(known.last, known.sex, self.catalogue) / scale * known.seen
        return Prediction(1 / (1 + np.abs(distance)), logistic(2 * distance), known.last), memory
