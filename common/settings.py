"""The base of every typed section of a config."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Settings(BaseModel):
    """Immutable settings that refuse an unknown key and suggest the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", str(key), list(cls.model_fields)))
        return given


def unknown(kind: str, name: str, known: list[str]) -> str:
    """Say that `name` is not one of `known`, and what was probably meant."""
    by_lower_case = {option.lower(): option for option in known}
    near = get_close_matches(name.lower(), by_lower_case, n=1)
    advice = f"did you mean '{by_lower_case[near[0]]}'?" if near else f"choose from {', '.join(known)}"
    return f"unknown {kind} '{name}'; {advice}"
