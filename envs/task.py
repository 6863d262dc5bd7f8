"""What a task pays, and the options that every task has."""

from typing import Any, Literal

from pydantic import Field, field_validator

from ..common.settings import Settings
from .guards import Guards


class Task(Settings):
    """What an environment pays, and its options. Unlike `Rules`, they are not stored with a predictor.

    Attributes:
        pays: Whether the reward is the saving, minus the harm, or both.
        actions: Whether an action checks labs, panels or the whole draw. By default, as the rules say.
        multi_discrete: Whether the action is `MultiDiscrete`, with a 0 or 1 for each of those.
        observation: A "raw" one leaves out the predictor's outputs.
        guards: The labs that these claim are checked whatever the action. True stands for the defaults.
        delay: The hours from a draw until its checked results are known.
        allowance: What a stay may spend after its first draw, or None for no limit.
        unit: What the allowance counts.
        refill: What is added to the allowance at each full 24 hours from the first draw.
        cost_limit: The mean `cost` of a stay that an agent should keep within. Nothing enforces it.
    """

    pays: Literal["both", "harm", "saving"] = "both"
    actions: Literal["draws", "labs", "panels"] | None = None
    multi_discrete: bool = False
    observation: Literal["full", "raw"] = "full"
    guards: Guards | None = None
    delay: float = Field(default=0, ge=0, le=72)
    allowance: float | None = Field(default=None, ge=0)
    unit: Literal["draws", "panels", "millilitres"] = "draws"
    refill: float = Field(default=0, ge=0)
    cost_limit: float | None = Field(default=None, ge=0)

    @field_validator("guards", mode="before")
    @classmethod
    def _from_switch(cls, given: Any) -> Any:
        if isinstance(given, bool):
            return Guards() if given else None
        return given

    def model_post_init(self, context: object, /) -> None:
        """Refuse the settings of an allowance that is not there."""
        if self.allowance is None and (self.refill or self.unit != "draws"):
            raise ValueError(f"give the allowance too, in {self.unit}")
