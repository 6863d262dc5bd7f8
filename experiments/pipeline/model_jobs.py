"""The jobs that fit the predictors and the auditor."""

from dataclasses import dataclass, replace
from pathlib import Path

from ...cohorts import folds
from ...predictors import Fitting, Predictor, load_predictor, predictor_kind, save_predictor
from ...predictors.on_other_labs import load_on_labs
from ..config import Config
from ..stored.folder import RunFolder
from ..stored.unlearned import inherits_weights
from ..studies.audit import fit_auditor
from .job import Job
from .learned_labs import with_learned_labs


@dataclass(frozen=True)
class FitPredictorJob(Job):
    """Fit a predictor, or take it from its base or an earlier run. With `fold`, that fold is left out."""

    predictor: str
    fold: int | None = None

    @property
    def name(self) -> str:
        """Such as "seed-0/lstm", or "seed-0/lstm/folds/1"."""
        return f"seed-{self.seed}/{self.predictor}" + ("" if self.fold is None else f"/folds/{self.fold}")

    def target(self, run: RunFolder) -> Path:
        """Return the predictor's folder."""
        return run.paths.predictor(self.seed, self.predictor, self.fold)

    def needs(self, config: Config) -> list[Job]:
        """Return the job of the predictor's base, if it is a variant of one."""
        base = config.predictors[self.predictor].base
        return [FitPredictorJob(self.seed, base, self.fold)] if base else []

    def work(self, run: RunFolder, folder: Path, fitting: Fitting) -> None:
        """Make the predictor, and save it with the rules of its episodes."""
        config, spec = run.config, run.config.predictors[self.predictor]
        kind = predictor_kind(spec.kind)
        options = spec.options(kind.Options)
        earlier = RunFolder(config.start_from) if config.start_from else None
        if spec.base:
            base = run.paths.predictor(self.seed, spec.base, self.fold)
            predictor = load_predictor(base, options=options, reward=spec.reward)
        elif earlier and config.is_fixed and self.predictor in earlier.config.predictors:
            predictor = load_on_labs(
                self._folder_in(earlier), run.catalogue, options=options, reward=spec.reward
            )
        else:
            if earlier and inherits_weights(config, self.predictor, earlier.config):
                fitting = replace(fitting, start_from=self._folder_in(earlier))
            predictor = kind(options, run.catalogue, spec.reward, config.device)
            self._fit(predictor, run, fitting)
        save_predictor(predictor, folder)
        config.rules(self.predictor).save(folder)

    def _fit(self, predictor: Predictor, run: RunFolder, fitting: Fitting) -> None:
        """Fit on the training patients, with `learn_labs` if the predictor takes any labs."""
        config, train, stopping = run.config, run.episodes("train"), run.episodes("stopping")
        if self.fold is not None:
            train = train.select(folds(train, config.folds) != self.fold)
        if config.learn_labs and predictor.takes_any_labs:
            train, stopping = with_learned_labs(config, train), with_learned_labs(config, stopping)
        predictor.fit(train.capped(config.max_draws), stopping.capped(config.max_draws), fitting)

    def _folder_in(self, earlier: RunFolder) -> Path:
        """Find the folder of the predictor of the same name in an earlier run."""
        seeds = earlier.config.seed_range
        return earlier.paths.predictor(seeds[self.seed % len(seeds)], self.predictor)


@dataclass(frozen=True)
class FitAuditorJob(Job):
    """Fit the outcome models that the audit uses, once for all seeds."""

    @property
    def name(self) -> str:
        """Always "auditor", since a run has one."""
        return "auditor"

    def target(self, run: RunFolder) -> Path:
        """Return the auditor's folder, which stays empty where the data has no outcomes."""
        return run.paths.auditor

    def work(self, run: RunFolder, folder: Path, fitting: Fitting) -> None:
        """Fit on whole stays with their outcomes, and save the models that could be fitted."""
        if auditor := fit_auditor(run.whole_stays(outcomes=True), fitting):
            auditor.save(folder)
