"""Policies, from fixed rules to trained agents, and the closed loop that plays them."""

from ..envs.guards import Guards
from .base import Policy, PolicyTrainingData
from .guards import Guarded
from .registry import POLICIES, load_policy, policy_kind, save_policy

__all__ = [
    "POLICIES",
    "Guarded",
    "Guards",
    "Policy",
    "PolicyTrainingData",
    "load_policy",
    "policy_kind",
    "save_policy",
]
