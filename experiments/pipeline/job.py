"""An independent piece of a run. It writes one folder, which appears whole or not at all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from ...predictors import Fitting
from ..config import Config
from ..stored.folder import RunFolder


@dataclass(frozen=True)
class Job(ABC):
    """A piece of a run's work, which any worker can do once the jobs that it needs are done."""

    seed: int

    @property
    @abstractmethod
    def name(self) -> str:
        """The job's name in messages, and the path of its TensorBoard events."""

    @abstractmethod
    def target(self, run: RunFolder) -> Path:
        """Return the folder that the job makes. The job is done if that folder exists."""

    def needs(self, config: Config) -> list["Job"]:
        """Return the jobs that must be done before this one."""
        return []

    @abstractmethod
    def work(self, run: RunFolder, folder: Path, fitting: Fitting) -> None:
        """Do the job, writing into `folder`, which then becomes the target."""
