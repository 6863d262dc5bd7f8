"""Gradient-boosted trees, one classifier a lab, on the same history and signs that the forecaster reads."""

from pathlib import Path

import lightgbm
import numpy as np
from pydantic import Field

from ...cohorts import Cohort
from ...common.settings import Settings
from ..base import Memory, Prediction, Predictor
from ..record import PredictorInput, Record
from ..reward import p_wrong_call
from ..training import Fitting
from .history import History, measure_scales, random_visibility
from .last_value import beyond_range
from .signs import Input, signs_before_draws

_Examples = tuple[np.ndarray, np.ndarray, np.ndarray]


class TreeOptions(Settings):
    """The config keys of the `boosted-trees` predictor."""

    leaves: tuple[int, ...] = Field(default=(6, 20), min_length=1)
    """Each lab takes the size with the best held-out loss."""
    learning_rate: float = Field(default=0.06, gt=0)
    rounds: int = Field(default=600, ge=1)
    """At most; boosting stops early."""
    hidden_share: float = Field(default=0.7, ge=0, le=1)
    """As for the forecaster."""
    inputs: tuple[Input, ...] = ("vitals", "other_labs", "clock")
    """As for the forecaster."""
    max_draws: int = Field(default=500_000, ge=1)
    """Of a larger cohort it learns from a random sample of about this many draws."""


class BoostedTrees(Predictor):
    """One LightGBM classifier a lab. Its necessity is P(wrong call), and its value the last seen one."""

    Options = TreeOptions
    boosters: list[lightgbm.Booster]

    def fit(self, train: Cohort, stopping: Cohort, fitting: Fitting) -> None:
        """Boost each lab's classifier on histories from which random results are hidden."""
        rng = fitting.generator()
        self.arrays = measure_scales(Record(train))
        self.history = History(self.arrays)
        to_train, to_stop = (
            self._examples(Record(part, self.context(part)), rng) for part in (train, stopping)
        )
        self.boosters = [self._boost(to_train, to_stop, lab, fitting) for lab in range(len(self.catalogue))]

    def context(self, episodes: Cohort) -> np.ndarray | None:
        """Sum up the vital signs, other labs and time of day before each draw. Format 1 read none."""
        return None if self.history.format_1 else signs_before_draws(episodes, self.options.inputs)

    def memory(self, stays: int) -> Memory:
        """Start the running summary of each lab's results."""
        return self.history.memory(stays)

    def step(
        self, known: PredictorInput, memory: Memory, interval: bool = False
    ) -> tuple[Prediction, Memory]:
        """Predict P(abnormal) for the ordered labs. The others get 0.5, which saves their trees' time."""
        by_lab, by_stay, memory = self.history.step(known, memory)
        features = self._features(by_lab, by_stay, known)
        p_abnormal = np.full(known.last.shape, 0.5, np.float32)
        for lab, booster in enumerate(self.boosters):
            if (ordered := known.ordered[:, lab]).any():
                p_abnormal[ordered, lab] = np.asarray(booster.predict(features[ordered], num_threads=1))
        return Prediction(p_wrong_call(p_abnormal), p_abnormal, known.last), memory

    def save(self, folder: Path) -> None:
        """Write the scales, and each lab's trees as LightGBM's text."""
        super().save(folder)
        for lab, booster in enumerate(self.boosters):
            (folder / f"trees-{lab}.txt").write_text(booster.model_to_string(), "utf-8")

    def load(self, folder: Path) -> None:
        """Read the scales and the trees, and refuse a tree file that is cut short."""
        super().load(folder)
        self.history = History(self.arrays, format_1="shift" not in self.arrays)
        texts = [(folder / f"trees-{lab}.txt").read_text("utf-8") for lab in range(len(self.catalogue))]
        # LightGBM aborts the whole process on a model that is cut short.
        if not all("end of trees" in text for text in texts):
            raise ValueError("a tree file is cut short")
        self.boosters = [lightgbm.Booster(model_str=text) for text in texts]

    def _features(self, by_lab: np.ndarray, by_stay: np.ndarray, known: PredictorInput) -> np.ndarray:
        distances = beyond_range(known.last, known.sex, self.catalogue)
        return np.concatenate([*by_lab, distances, by_stay, known.context], -1)

    def _examples(self, record: Record, rng: np.random.Generator) -> _Examples:
        """(draws, features), and the (draws, labs) that were ordered and that were abnormal."""
        features, rows = [], []
        for stays, group_rows in record.shuffled_groups(1024, rng):
            shape = (*group_rows.shape, len(self.catalogue))
            batch = record.batch(stays, group_rows, random_visibility(shape, self.options.hidden_share, rng))
            real = batch.rows > 0
            features.append(self._features(*self.history.sequence(batch.known), batch.known)[real])
            rows.append(batch.rows[real])
            if sum(map(len, rows)) >= self.options.max_draws:
                break
        rows = np.concatenate(rows)
        return np.concatenate(features), record.ordered[rows], record.abnormal[rows]

    def _boost(self, train: _Examples, stopping: _Examples, lab: int, fitting: Fitting) -> lightgbm.Booster:
        def dataset(features: np.ndarray, ordered: np.ndarray, abnormal: np.ndarray) -> lightgbm.Dataset:
            # Two blank rows, one of each class, let a lab that a small cohort never orders train too.
            blank = np.zeros((2, features.shape[1]), np.float32)
            picked = ordered[:, lab]
            return lightgbm.Dataset(np.vstack([features[picked], blank]), np.r_[abnormal[picked, lab], 0, 1])

        common = {
            "objective": "binary",
            "learning_rate": self.options.learning_rate,
            "min_data_in_leaf": 40,
            "feature_fraction": 0.5,
            "lambda_l2": 5,
            "max_bin": 127,
            "early_stopping_round": 25,
            "seed": fitting.seed,
            "num_threads": 1,
            "force_col_wise": True,
            "verbosity": -1,
        }
        training_set, held_out = dataset(*train), dataset(*stopping)
        fits = [
            lightgbm.train(common | {"num_leaves": leaves}, training_set, self.options.rounds, [held_out])
            for leaves in self.options.leaves
        ]
        losses = [fit.best_score["valid_0"]["binary_logloss"] for fit in fits]
        fitting.log(f"held_out/{self.catalogue.names[lab]}", min(losses), 0)
        return fits[int(np.argmin(losses))]
