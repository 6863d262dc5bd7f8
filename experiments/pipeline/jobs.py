"""Which jobs a run has."""

from itertools import product

from ..config import Config
from .benchmark import ScoreEntryJob, TrainEntryJob, benchmark_jobs
from .job import Job
from .model_jobs import FitAuditorJob, FitPredictorJob
from .policy_jobs import CrossValidateJob, ScorePolicyJob, TunePolicyJob


def final_jobs(config: Config) -> list[Job]:
    """List the jobs whose results a finished run must have. Any other is done only if they need it."""
    if config.study == "benchmark":
        return benchmark_jobs(config)
    score = CrossValidateJob if config.cross_validates else ScorePolicyJob
    jobs: list[Job] = [score(seed, *pair) for seed, pair in product(config.seed_range, config.pairs)]
    if config.fit_folds and not (config.is_fixed or (config.provenance and config.provenance.evaluates)):
        jobs += [
            FitPredictorJob(*each)
            for each in product(config.seed_range, config.fit_folds, range(config.folds))
        ]
    return jobs


def all_jobs(config: Config) -> list[Job]:
    """List a run's jobs, each after those that it needs, and the slow kinds early."""
    jobs: dict[Job, None] = {}

    def add(job: Job) -> None:
        for needed in job.needs(config):
            add(needed)
        jobs[job] = None

    for job in final_jobs(config):
        add(job)
    kinds = (
        FitAuditorJob,
        FitPredictorJob,
        TunePolicyJob,
        TrainEntryJob,
        ScorePolicyJob,
        CrossValidateJob,
        ScoreEntryJob,
    )
    return sorted(jobs, key=lambda job: kinds.index(type(job)))
