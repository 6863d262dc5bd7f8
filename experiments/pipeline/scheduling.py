"""Running a run's jobs: in this process, on the local cores or on a Dask cluster."""

import os
import signal
import threading
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path

import loky
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ...common.errors import DrawlessError
from ...common.threads import one_thread
from ...predictors import Fitting, predictor_kind
from ...predictors.registry import GIVEN_CLASSES
from ..stored.folder import RunFolder
from .job import Job
from .jobs import all_jobs, final_jobs
from .scores import prepared_audit
from .writing import move_into_place, training_log

# Jobs seed torch's global generator, so a worker with several threads must take them one at a time.
_ONE_AT_A_TIME = threading.Lock()
# Each worker holds the cohort, at about 0.1 GB for a million results.
_MAX_LOCAL_WORKERS, _MAX_HELD_RESULTS = 8, 60_000_000
_WORKER_ENVIRONMENT = {
    # Torch's oneDNN keeps a kernel for each size of batch, and a rollout meets hundreds of sizes. Those
    # kernels pin the freed memory between them, so a worker would double in size, and gain no speed.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "16",
    "LRU_CACHE_CAPACITY": "16",
    # Loky takes any growth of 300 MB after the first job for a leak, but later jobs do need more.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}


def run_jobs(run: RunFolder, progress: bool) -> None:
    """Do each job that is still needed. The first failure stops the rest."""
    jobs, unfinished = all_jobs(run.config), _unfinished(run)
    done = set(jobs) - unfinished
    waiting = {job: set(job.needs(run.config)) for job in jobs if job in unfinished}
    stamp = run.paths.config.stat().st_mtime_ns
    classes = _classes_to_send(run)
    running: dict[Future[None], Job] = {}
    with ExitStack() as stack:
        stack.callback(_open_run.cache_clear)
        stack.callback(prepared_audit.cache_clear)
        executor, capacity = stack.enter_context(_executor(run, len(waiting)))
        bar = stack.enter_context(tqdm(total=len(jobs), initial=len(done), unit="job", disable=not progress))
        while waiting or running:
            ready = [job for job, needs in waiting.items() if needs <= done]
            for job in ready[: capacity - len(running)]:
                bar.set_postfix_str(job.name)
                del waiting[job]
                running[executor.submit(run_job, run.path.resolve(), stamp, job, classes)] = job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                future.result()
                done.add(job)
                bar.update()


def _classes_to_send(run: RunFolder) -> dict[str, type]:
    """Collect the config's classes that a worker may be unable to import, such as those of a notebook."""
    kinds: dict[str, type] = {spec.kind: predictor_kind(spec.kind) for spec in run.config.predictors.values()}
    kinds |= {spec.kind: run.config.policy_kind(name) for name, spec in run.config.policies.items()}
    return {
        name: kind for name, kind in kinds.items() if kind.__module__ == "__main__" or name in GIVEN_CLASSES
    }


def _unfinished(run: RunFolder) -> set[Job]:
    """Find the final jobs that are not done, and those of the jobs they need that are not done either."""
    unfinished: set[Job] = set()
    wanted = final_jobs(run.config)
    while wanted:
        if (job := wanted.pop()) not in unfinished and not job.target(run).is_dir():
            unfinished.add(job)
            wanted += job.needs(run.config)
    return unfinished


def run_job(path: Path, stamp: int, job: Job, classes: dict[str, type]) -> None:
    """Do one job, on one thread so that its result does not depend on where it runs.

    Args:
        path: The run folder.
        stamp: When its config was written, which tells apart two runs at one path.
        job: The job. Its folder appears whole or not at all.
        classes: The config's classes that cannot be imported, by their kind.
    """
    with _ONE_AT_A_TIME, one_thread(), threadpool_limits(1):
        GIVEN_CLASSES.update(classes)
        run = _open_run(path, stamp)
        target = job.target(run)
        # A cluster repeats a job whose worker was lost, even if it had finished.
        if target.is_dir():
            return
        with run.staging() as folder:
            with training_log(run.paths.tensorboard / job.name, folder) as log:
                seed = zlib.crc32(f"{job.seed} {getattr(job, 'fold', None)}".encode())
                try:
                    job.work(run, folder, Fitting(seed, run.config.device, log))
                except DrawlessError as error:
                    raise DrawlessError(f"{job.name}: {error}") from error
            # A worker that was given up for lost may have finished after all.
            if not target.is_dir():
                move_into_place(folder, target)


@lru_cache(1)
def _open_run(path: Path, stamp: int) -> RunFolder:
    """Open a run once in each worker, so that it reads the cohort once for all of the run's jobs."""
    return RunFolder(path)


class _InProcessExecutor(Executor):
    def submit(self, fn, /, *args, **kwargs):  # noqa: ANN001, ANN002, ANN003, ANN202
        future = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def default_workers(cores: int, results: int) -> int:
    """Choose how many local workers to start, from the cores and the cohort's number of results."""
    return max(1, min(cores, _MAX_LOCAL_WORKERS, _MAX_HELD_RESULTS // max(results, 1)))


@contextmanager
def _executor(run: RunFolder, jobs: int) -> Iterator[tuple[Executor, int]]:
    """Yield an executor, and how many jobs to hand it at once."""
    workers = min(run.config.workers or default_workers(loky.cpu_count(), run.provenance.results), jobs)
    if run.config.cluster:
        with _cluster(run.config.cluster) as executor:
            yield executor, jobs
    elif workers <= 1:
        yield _InProcessExecutor(), 1
    else:
        pool = loky.ProcessPoolExecutor(
            workers, initializer=_follow_parent, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
        )
        try:
            yield pool, workers
        except BrokenExecutor as error:
            advice = "try --resume --set workers=1"
            raise DrawlessError(f"a worker died, perhaps out of memory: {advice}") from error
        finally:
            pool.shutdown(kill_workers=True)


def _follow_parent(parent: int) -> None:
    """Make a worker leave Ctrl-C to its parent, and end when that is killed.

    It is told the parent's id, since the parent may be gone by the time that the worker has started.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # On Windows a launcher may stand between the two, and an orphan keeps its parent's id.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise DrawlessError("a cluster needs Dask: install Drawless with its `cluster` extra") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DrawlessError(f"no Dask scheduler answers at {address}") from error
    try:
        with client:
            yield client.get_executor(pure=False)
    except KilledWorker as error:
        raise DrawlessError("a job keeps killing its workers: give them more memory, and --resume") from error
    except CancelledError as error:
        raise DrawlessError(f"the scheduler at {address} was lost: start one, and --resume") from error
