"""Guards: the rules under which a lab is checked whatever a policy says."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field

from ..cohorts import Catalogue
from ..cohorts.savings import Savings
from ..common.settings import Settings
from ..envs import Observation
from ..envs.layout import LIMIT
from ..predictors import Memory
from .base import Policy
from .movement import SLACK_HOURS, RecentResults

_SWITCHES = ("never_seen", "last_critical", "beyond_action", "moving")
_OFF = dict.fromkeys(_SWITCHES, False) | {"stale_hours": None}
_OWN_MEMORY = len(RecentResults._fields)


class Guards(Settings):
    """When a lab is checked whatever the policy says."""

    never_seen: bool = True
    last_critical: bool = True
    stale_hours: float | None = Field(default=48, gt=0, lt=2400)
    """Check a lab that was last seen longer ago than this."""
    beyond_action: bool = True
    """Check a lab whose last seen value is beyond an action limit."""
    moving: bool = True
    """Check a lab that has changed sharply within 48 hours, or whose last three results make a trend."""
    always_check: tuple[str, ...] = ()
    """Labs that are never omitted."""

    @classmethod
    def only(cls, labs: Iterable[str]) -> Self:
        """Make guards that always check these labs, and claim nothing else."""
        return cls.model_validate(_OFF | {"always_check": tuple(labs)})

    @classmethod
    def stored(cls, saved: Mapping[str, Any]) -> Self:
        """Read guards as they were saved. One that did not exist then is off."""
        return cls.model_validate(_OFF | dict(saved))

    def claims(
        self, observation: Observation, recent: RecentResults, catalogue: Catalogue
    ) -> dict[str, np.ndarray]:
        """Mark the (stays, labs) that each guard insists on checking, for the guards that are on."""
        limits, claims = catalogue.completed, {}
        if self.always_check:
            always = np.isin(catalogue.names, self.always_check)
            claims["always_check"] = np.broadcast_to(always, observation.seen.shape)
        if self.never_seen:
            claims["never_seen"] = observation.seen == 0
        if self.last_critical:
            claims["last_critical"] = observation.last_critical > 0
        if self.beyond_action:
            claims["beyond_action"] = limits.beyond_action(recent.values[:, 0])
        if self.moving:
            claims["moving"] = recent.moved_from(limits).any(axis=1)
        if self.beyond_action or self.moving:
            # An observation clips such a value, which could hide a limit or a change from those two guards.
            claims["off_scale"] = np.abs(observation.last) >= LIMIT
        if self.stale_hours:
            claims["stale_hours"] = observation.since > (self.stale_hours + SLACK_HOURS) / 24
        return claims


class Guarded(Policy):
    """Another policy, with every lab that a guard claims checked. It remembers the recent results."""

    def __init__(self, inner: Policy, guards: Guards | None = None) -> None:
        self.inner, self.guards, self.setting = inner, guards or Guards(), inner.setting
        self.sees_truth, self.monotone = inner.sees_truth, inner.monotone
        self.sees_other_tests, self.decides_panels = inner.sees_other_tests, inner.decides_panels
        super().__init__(inner.layout, seed=inner.seed)

    @property
    def learns_from_results(self) -> bool:
        """Whether the inner policy learns."""
        return self.inner.learns_from_results

    def reset(self) -> None:
        """Reset the inner policy too."""
        super().reset()
        self.inner.reset()

    def use_savings(self, savings: Savings) -> None:
        """Pass the prices and tubes on to the inner policy."""
        self.inner.use_savings(savings)

    def memory(self, stays: int) -> Memory:
        """Start the recent results, followed by the inner policy's memory."""
        return [*RecentResults.none(stays, self.layout.labs), *self.inner.memory(stays)]

    def free(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Add the previous draw to the recent results, and mark the ordered labs that no guard claims."""
        recent = RecentResults(*memory[:_OWN_MEMORY])
        if self.guards.beyond_action or self.guards.moving:
            last_values = self.layout.last_values(observation)
            recent = recent.after(last_values, observation.fresh, 24 * observation.gap)
            memory[:_OWN_MEMORY] = recent
        claimed = np.zeros_like(observation.free)
        for claim in self.guards.claims(observation, recent, self.layout.catalogue).values():
            claimed |= claim
        return observation.free & ~self.with_whole_panels(claimed & observation.free)

    def score(self, observation: Observation, memory: Memory) -> np.ndarray:
        """Give the inner policy's scores, with infinity for each lab that is not free."""
        free = self.free(observation, memory)
        inner_memory = memory[_OWN_MEMORY:]
        score = self.inner.score(replace(observation, free=free), inner_memory)
        memory[_OWN_MEMORY:] = inner_memory
        return np.where(free, score, np.inf)

    def decide(self, score: np.ndarray, setting: np.ndarray | float) -> np.ndarray:
        """Decide as the inner policy does."""
        return self.inner.decide(score, setting)
