"""The `risk` section of a config."""

from typing import Self

from pydantic import Field, model_validator

from ...common.settings import Settings


class Risk(Settings):
    """The highest error rates that the user accepts, and how sure a run must be. None sets no limit."""

    wrong_calls: float | None = Field(default=0.03, gt=0, lt=1)
    new_criticals_hidden: float | None = Field(default=0.1, gt=0, lt=1)
    changes_hidden: float | None = Field(default=None, gt=0, lt=1)
    important_hidden: float | None = Field(default=None, gt=0, lt=1)
    confidence: float = Field(default=0.95, ge=0.5, lt=1)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.limits:
            raise ValueError("set at least one limit, such as `important_hidden: 0.05`")
        return self

    @property
    def limits(self) -> dict[str, float]:
        """The limits that are set, by name."""
        return self.model_dump(exclude={"confidence"}, exclude_none=True)
