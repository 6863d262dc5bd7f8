"""One batched replay core, and the single and vector environments of each task that run on it."""

import gymnasium

from .layout import Layout
from .loading import open_replay
from .observation import Observation
from .opening import open_task
from .replay import PendingDraw, Replay, ReplayState
from .rules import Rules
from .single import LabBudget, LabReduction, SafeLabReduction
from .task import Task
from .vector import LabBudgetVector, LabReductionVector, SafeLabReductionVector

for _kind in (LabReduction, LabBudget, SafeLabReduction):
    gymnasium.register(
        _kind.task_id,
        entry_point=f"drawless.envs:{_kind.__name__}",
        vector_entry_point=f"drawless.envs:{_kind.__name__}Vector",
    )

__all__ = [
    "LabBudget",
    "LabBudgetVector",
    "LabReduction",
    "LabReductionVector",
    "Layout",
    "Observation",
    "PendingDraw",
    "Replay",
    "ReplayState",
    "Rules",
    "SafeLabReduction",
    "SafeLabReductionVector",
    "Task",
    "open_replay",
    "open_task",
]
