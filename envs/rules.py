"""The rules of one environment, which are saved beside its predictor."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from ..common.settings import Settings
from ..common.store import reading
from ..predictors import Reward

_FILE = "rules.json"


class Rules(Settings):
    """The rules of an environment.

    Attributes:
        reward: The reward's weights.
        actions: Whether an action checks single labs, whole panels or the whole draw.
        max_draws: An episode is truncated after this many draws, counting the first.
    """

    reward: Reward = Reward()
    actions: Literal["draws", "labs", "panels"] = "labs"
    max_draws: int | None = Field(default=None, ge=2)

    def save(self, folder: Path) -> None:
        """Write the rules into a predictor's folder."""
        (folder / _FILE).write_text(self.model_dump_json(indent=1), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the rules from a predictor's folder. A penalty that did not exist then weighs nothing."""
        with reading(folder / _FILE):
            saved = json.loads((folder / _FILE).read_bytes())
            return cls.model_validate(saved | {"reward": Reward.stored(saved["reward"])})
