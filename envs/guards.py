"""Guards: the rules under which a lab is checked whatever a policy says."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field

from ..cohorts import Catalogue
from ..common.settings import Settings
from .movement import SLACK_HOURS, RecentResults
from .observation import LIMIT, Observation

_SWITCHES = ("never_seen", "last_critical", "beyond_action", "moving")
_OFF = dict.fromkeys(_SWITCHES, False) | {"stale_hours": None}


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
