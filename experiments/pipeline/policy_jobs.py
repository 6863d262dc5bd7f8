"""The jobs that fit, tune and judge a policy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from ...agents import Policy, PolicyTrainingData, load_policy, save_policy
from ...agents.baselines.simple import Threshold
from ...agents.registry import guarded, saved_settings
from ...cohorts import Cohort
from ...common.paths import RISK_FILE
from ...envs import Replay
from ...predictors import CrossFitted, Fitting
from ..config import Config, advising_predictor
from ..evaluation.counts import play_settings, trace_decisions
from ..evaluation.cross_validation import cross_validate
from ..evaluation.tuning import Judged, TunedSettings, TuningData, tune
from ..stored.folder import PARTS, RunFolder, guards_with_unlearned
from .job import Job
from .model_jobs import FitAuditorJob, FitPredictorJob
from .scores import write_scores
from .writing import move_into_place


@dataclass(frozen=True)
class PolicyJob(Job):
    """A job on one policy of one predictor."""

    predictor: str
    policy: str

    def _fitted(
        self,
        run: RunFolder,
        train: Cohort,
        stopping: Replay,
        cross_fitted: Callable[[], Replay],
        fitting: Fitting,
    ) -> Policy:
        """Make the policy, fit it on the patients of `PolicyTrainingData`, and give it its guards."""
        config, kind = run.config, run.config.policy_kind(self.policy)
        guards = config.guards if self.policy in config.predictors[self.predictor].guarded else None
        policy = kind(stopping.layout, config.policies[self.policy].options(kind.Options), self.seed)
        guards = guards_with_unlearned(guards, run.unlearned_labs, stopping.predictor, policy)
        with_guards = partial(guarded, guards=guards)
        capped = train.capped(config.max_draws)
        policy.fit(PolicyTrainingData(capped, stopping, cross_fitted, with_guards, run.savings), fitting)
        return with_guards(policy)


def _save(policy: Policy, tuned: TunedSettings, folder: Path) -> None:
    save_policy(policy, folder, tuned.settings)
    if tuned.certificate:
        (folder / RISK_FILE).write_text(tuned.certificate.model_dump_json(indent=1), "utf-8")


@dataclass(frozen=True)
class TunePolicyJob(PolicyJob):
    """Fit a policy, and choose its settings."""

    @property
    def name(self) -> str:
        """Such as "seed-0/lstm/threshold"."""
        return f"seed-{self.seed}/{self.predictor}/{self.policy}"

    def target(self, run: RunFolder) -> Path:
        """Return the policy's folder, inside its predictor's."""
        return run.paths.policy(self.seed, self.predictor, self.policy)

    def needs(self, config: Config) -> list[Job]:
        """Return the predictor's job, and its folds' if the policy trains or is certified on them."""
        is_agent = config.policy_kind(self.policy).learns_by_playing
        left_out = range(config.folds) if is_agent or self._certifies_on_folds(config) else ()
        return [FitPredictorJob(self.seed, self.predictor, fold) for fold in (None, *left_out)]

    def _certifies_on_folds(self, config: Config) -> bool:
        """Tell whether the training patients, replayed by fold models, help to certify the stated risk.

        The policy must learn nothing from them, and no earlier run may have seen them. Folds take time, so
        they are fitted for this only where advice relies on it, and otherwise used where agents need them.
        """
        if config.start_from or config.policy_kind(self.policy) is not Threshold:
            return False

        def weights_of(name: str) -> str:
            return config.predictors[name].base or name

        with_folds = [name for name, policy in config.pairs if config.policy_kind(policy).learns_by_playing]
        if advising := advising_predictor(config):
            with_folds.append(advising)
        return weights_of(self.predictor) in map(weights_of, with_folds)

    def work(self, run: RunFolder, folder: Path, fitting: Fitting) -> None:
        """Fit and guard the policy, tune it on validation patients, and save it with any certificate."""
        config = run.config
        train, stopping = run.episodes("train"), run.replay(self.seed, self.predictor, "stopping")

        def cross_fitted() -> Replay:
            members = [run.load_predictor(self.seed, self.predictor, fold) for fold in range(config.folds)]
            return Replay(train, CrossFitted(members), stopping.rules)

        policy = self._fitted(run, train, stopping, cross_fitted, fitting)
        can_calibrate = run.episodes("calibration").patients > 0
        data = TuningData(
            stopping=stopping,
            calibration=run.replay(self.seed, self.predictor, "calibration") if can_calibrate else None,
            cross_fitted=cross_fitted() if self._certifies_on_folds(config) else None,
            cohort_patients=sum(run.episodes(part).patients for part in PARTS),
        )
        tuned = tune(data, policy, config.target_reduction, config.risk, config.target_metric, run.savings)
        _save(policy, tuned, folder)


@dataclass(frozen=True)
class ScorePolicyJob(PolicyJob):
    """Play a tuned policy on the test patients."""

    @property
    def name(self) -> str:
        """Such as "seed-0/lstm/threshold/test"."""
        return f"seed-{self.seed}/{self.predictor}/{self.policy}/test"

    def target(self, run: RunFolder) -> Path:
        """Return the temporary folder from which the run's tables are gathered."""
        return run.paths.scores(self.seed, self.predictor, self.policy)

    def needs(self, config: Config) -> list[Job]:
        """Return the policy's job, and the auditor's. An evaluation takes its auditor from its source run."""
        jobs: list[Job] = [TunePolicyJob(self.seed, self.predictor, self.policy)]
        if config.audit and not (config.provenance and config.provenance.evaluates):
            jobs.append(FitAuditorJob(config.seed))
        return jobs

    def work(self, run: RunFolder, folder: Path, fitting: Fitting) -> None:
        """Play every saved setting, and write the policy's part of each table."""
        saved = run.paths.policy(self.seed, self.predictor, self.policy)
        replay = run.replay(self.seed, self.predictor, run.provenance.split)
        policy, settings = load_policy(saved, replay.layout), saved_settings(saved)
        to_play = list(settings.values())
        if (step := run.config.threshold_step) and len(set(to_play)) > 1:
            to_play.extend(np.arange(1, 1 / step + 1e-6) * step)
        played = play_settings(replay, policy, np.unique(np.array(to_play, np.float32)), run.savings)
        rows = {name: int(played.settings.searchsorted(np.float32(settings[name]))) for name in settings}
        trace = cache(lambda name: trace_decisions(replay, policy, settings[name]))
        judged = Judged(replay, policy, settings, played, rows, trace)
        write_scores(run, (self.seed, self.predictor, self.policy), judged, folder, fitting.log)


@dataclass(frozen=True)
class CrossValidateJob(ScorePolicyJob):
    """Tune a policy of a fixed predictor on all patients, and judge each at what the others chose.

    It is one job because both parts read the same counts of each stay, which are never stored.
    """

    def needs(self, config: Config) -> list[Job]:
        """Return the predictor's job."""
        return [FitPredictorJob(self.seed, self.predictor)]

    def work(self, run: RunFolder, folder: Path, fitting: Fitting) -> None:
        """Cross-validate, move the tuned policy into place, and write its part of each table."""
        replay = run.replay(self.seed, self.predictor, "all")

        def fit(patients: Replay) -> Policy:
            return self._fitted(run, patients.episodes, patients, lambda: patients, fitting)

        tuned, judged = cross_validate(replay, fit, run.config, run.savings)
        # An interrupted job may have got this far before, with the same result.
        if not (target := run.paths.policy(self.seed, self.predictor, self.policy)).is_dir():
            with run.staging() as staged:
                _save(judged.policy, tuned, staged)
                move_into_place(staged, target)
        write_scores(run, (self.seed, self.predictor, self.policy), judged, folder, fitting.log)
