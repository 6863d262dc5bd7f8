"""Moved to `envs.movement`."""

from ..envs.movement import WINDOW_HOURS, RecentResults

__all__ = ["WINDOW_HOURS", "RecentResults"]
