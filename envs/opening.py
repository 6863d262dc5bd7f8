"""From a task's id and an environment's arguments to a replay."""

from inspect import signature
from typing import Any

from ..common.errors import DrawlessError
from ..common.overrides import merged, validated
from ..common.paths import PRETRAINED
from ..common.settings import Settings, unknown
from ..predictors import Reward
from ..predictors.reward import PENALTIES
from .loading import open_replay
from .replay import Replay
from .rules import Rules
from .task import Task

LAB_REDUCTION, LAB_BUDGET, SAFE_LAB_REDUCTION = "LabReduction-v0", "LabBudget-v0", "SafeLabReduction-v0"
TASKS: dict[str, dict[str, Any]] = {
    LAB_REDUCTION: {},
    LAB_BUDGET: {"pays": "harm", "actions": "draws", "allowance": 2},
    SAFE_LAB_REDUCTION: {"pays": "saving", "actions": "labs", "cost_limit": 0.1},
}
"""Each task's id, and where it differs from `Task()`."""

_TASK_KEYS = {"pays", "actions", "allowance", "unit", "refill", "cost_limit"}
"""What belongs to one task, and so does not carry over from its replay to another task."""

HARMS = {"action_limit": 5.0, "sharp_change": 5.0, "critical": 25.0}
"""The weights of harm in the budget task and the safe one, whatever their run's reward."""
_HARM_ONLY = Reward.model_validate(dict.fromkeys(PENALTIES, 0.0) | HARMS)


def open_task(task: str = LAB_REDUCTION, replay: Replay | None = None, **arguments: Any) -> Replay:
    """Make the replay that an environment runs on, for `score` or for any of the three interfaces.

    Args:
        task: An environment's id, such as "LabBudget-v0".
        replay: A replay that is already open, whose stays and predictor are then used. "LabReduction-v0"
            leaves its task as it is, even if that is one of the other two. Those replace another task's
            reward, actions, allowance and cost limit, and keep its other options, such as `delay`.
        **arguments: The environment's arguments. Those of `Task` go with a ready replay too.

    Raises:
        DrawlessError: If the id or an argument is unknown, or a value is out of range.
    """
    name = task.removeprefix("drawless.envs:")
    if name not in TASKS:
        raise DrawlessError(unknown("task", name, list(TASKS)))
    _require_known(arguments)
    plain = {key: _plain(value) for key, value in arguments.items()}
    options = {key: value for key, value in plain.items() if key in Task.model_fields}
    source = {key: value for key, value in arguments.items() if key not in options}
    defaults = TASKS[name]
    if name == LAB_BUDGET and options.get("unit", "draws") != "draws":
        defaults = defaults | {"actions": "panels", "allowance": None}

    if replay is None:
        chosen = validated(Task, defaults | options)
        if defaults:
            source["reward"] = merged(_HARM_ONLY.model_dump(), plain.get("reward") or {})
            source.setdefault("run", PRETRAINED)
            source.setdefault("cross_fitted", bool(source["run"]) and source.get("split", "train") == "train")
        return open_replay(**source).with_task(chosen)

    if source:
        raise DrawlessError(f"a replay is already complete, so it takes no {', '.join(source)}")
    if defaults and defaults["pays"] != replay.task.pays:
        kept = replay.task.model_dump(exclude=_TASK_KEYS)
        return replay.with_task(validated(Task, kept | defaults | options), _HARM_ONLY)
    return replay.with_task(validated(Task, replay.task.model_dump() | options)) if options else replay


def _plain(value: Any) -> Any:
    return value.model_dump() if isinstance(value, Settings) else value


def _require_known(arguments: dict[str, Any]) -> None:
    known = [*list(signature(open_replay).parameters)[:-1], *Rules.model_fields, *Task.model_fields]
    for key in arguments:
        if key == "frameskip":
            # TorchRL offers it to every environment, and withdraws it on Python's own error.
            raise TypeError("got an unexpected keyword argument 'frameskip'")
        if key not in known:
            raise DrawlessError(unknown("argument", key, list(dict.fromkeys(known))))
