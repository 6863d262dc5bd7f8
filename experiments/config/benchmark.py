"""The settings of the benchmark study: its tasks, and the policies that play each."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from pydantic import Field, field_validator

from ...common.errors import DrawlessError
from ...common.overrides import Raw
from ...common.paths import PRETRAINED, lasting_run
from ...common.settings import Settings, unknown
from .specs import Spec, require_name, resolve_policies

FLOOR = "random"
"""The policy whose normalised score is 0 on every task."""
_OTHER_STUDIES_KEYS = ("actions", "max_draws", "reward", "guards", "folds", "start_from", "decisions")
_SET_BY_THE_RUN = {
    "data": "use --data",
    "device": "it is a key of the config itself",
    "observation": "list the policies of the raw one under raw_policies",
    "split": "agents train on the training patients, and are scored on the test patients",
    "cross_fitted": "every stay has a predictor that was not fitted on it",
}


class Entry(NamedTuple):
    """A policy on a task, with the observation that it is given."""

    task: str
    policy: str
    observation: Literal["full", "raw"] = "full"

    @property
    def folder(self) -> str:
        """The name of the folder that it shares with the task's other policies of that observation."""
        return self.task if self.observation == "full" else f"{self.task}+raw"


class TaskSettings(Settings):
    """One task of the `benchmark` section."""

    env: str
    """The environment's id, such as "LabBudget-v0"."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The environment's arguments, such as `{"allowance": 3}`. `run` is `pretrained` unless given."""
    policies: tuple[str, ...] = Field(min_length=1)
    """The report compares the first with each of the others."""
    raw_policies: tuple[str, ...] = ()
    """The policies that play with the raw observation."""
    reference: str
    """The policy whose normalised score is 1."""


class BenchmarkSettings(Settings):
    """The `benchmark` section: agents and tuned heuristics on the environments' tasks."""

    tasks: dict[str, TaskSettings] = Field(default_factory=dict)

    @field_validator("tasks", mode="before")
    @classmethod
    def _without_removed(cls, tasks: Any) -> Any:
        """`false` removes a task that an extended config has."""
        if not isinstance(tasks, dict):
            return tasks
        return {name: task for name, task in tasks.items() if task is not False}

    @property
    def entries(self) -> list[Entry]:
        """Each task's policies, with those of the raw observation last."""
        entries = []
        for name, task in self.tasks.items():
            entries += [Entry(name, policy) for policy in task.policies]
            entries += [Entry(name, policy, "raw") for policy in task.raw_policies]
        return entries


def resolve_benchmark(
    settings: BenchmarkSettings, policies: Raw, changed_keys: Iterable[str]
) -> tuple[BenchmarkSettings, dict[str, Spec]]:
    """Check a benchmark's tasks, and make the specs of the policies that play them.

    Args:
        settings: The `benchmark` section.
        policies: The `policies` section, in which `false` takes a policy out of every task.
        changed_keys: The config's top-level keys that do not have their defaults.
    """
    for key in changed_keys:
        if key in _OTHER_STUDIES_KEYS:
            advice = "an environment's arguments go under benchmark.tasks.NAME.options"
            raise DrawlessError(f"a benchmark takes no `{key}`: {advice}")
    if not settings.tasks:
        raise DrawlessError("benchmark.tasks: name at least one")

    def kept(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in dict.fromkeys(names) if policies.get(name) is not False)

    tasks = {}
    for name, given in settings.tasks.items():
        require_name(name)
        lists = {"policies": kept(given.policies), "raw_policies": kept(given.raw_policies)}
        options = {"run": PRETRAINED} | given.options
        options["run"] = lasting_run(str(options["run"]))
        tasks[name] = task = given.model_copy(update=lists | {"options": options})
        where = f"benchmark.tasks.{name}"
        if task.reference not in task.policies:
            raise DrawlessError(f"{where}: {unknown('reference', task.reference, list(task.policies))}")
        if FLOOR not in task.policies or task.reference == FLOOR:
            raise DrawlessError(f"{where}: scores need the policy `{FLOOR}`, and another as their reference")
        for key in task.options.keys() & _SET_BY_THE_RUN:
            raise DrawlessError(f"{where}.options: `{key}` cannot be given here; {_SET_BY_THE_RUN[key]}")
    settings = settings.model_copy(update={"tasks": tasks})
    return settings, resolve_policies(policies, [entry.policy for entry in settings.entries])
