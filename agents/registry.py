"""The table of policies by kind, and saving and loading them."""

from collections.abc import Mapping
from pathlib import Path

from ..common.errors import DrawlessError
from ..common.settings import unknown
from ..common.store import read_description, reading, save_model
from ..envs import Layout
from ..envs.guards import Guards
from ..predictors.registry import find_kind, kind_of
from .base import Policy
from .guards import Guarded

POLICIES = {
    "threshold": "drawless.agents.baselines.simple:Threshold",
    "check-all": "drawless.agents.baselines.simple:CheckAll",
    "random": "drawless.agents.baselines.simple:Random",
    "two-normals": "drawless.agents.baselines.simple:TwoNormals",
    "retest-interval": "drawless.agents.order_rules.policies:RetestInterval",
    "rules": "drawless.agents.order_rules.policies:OrderRules",
    "flipped": "drawless.agents.baselines.perturbed:Flipped",
    "added-back": "drawless.agents.baselines.perturbed:AddedBack",
    "greedy-last": "drawless.agents.baselines.greedy:GreedyLast",
    "greedy-predicted": "drawless.agents.baselines.greedy:GreedyPredicted",
    "one-step": "drawless.agents.baselines.one_step:OneStep",
    "hindsight": "drawless.agents.baselines.one_step:Hindsight",
    "ppo": "drawless.agents.sb3.agent:Ppo",
    "a2c": "drawless.agents.sb3.agent:A2c",
    "dqn": "drawless.agents.sb3.agent:Dqn",
}


def policy_kind(name: str) -> type[Policy]:
    """Import the class for a policy's `kind`: a key of `POLICIES`, or an import path `module:Class`."""
    return find_kind(name, POLICIES, Policy)


def guarded(policy: Policy, guards: Guards | None) -> Policy:
    """Wrap a policy in the guards, if there are any."""
    return Guarded(policy, guards) if guards else policy


def save_policy(policy: Policy, folder: Path, settings: Mapping[str, float]) -> None:
    """Write a policy into a folder, with its kind, options and guards.

    Args:
        policy: The fitted policy, guarded or not.
        folder: Where to write it. It is created if need be.
        settings: The settings that it was tuned to, by what they were tuned for.
    """
    inner, guards = policy, None
    if isinstance(policy, Guarded):
        inner, guards = policy.inner, policy.guards.model_dump()
    description = {
        "kind": kind_of(type(inner), POLICIES),
        "options": inner.options.model_dump(mode="json"),
        "seed": inner.seed,
        "guards": guards,
        # JSON has no infinity, which is the setting that checks everything.
        "settings": {name: repr(float(setting)) for name, setting in settings.items()},
    }
    save_model(folder, description)
    inner.save(folder)


def saved_settings(folder: Path) -> dict[str, float]:
    """Read the settings of a saved policy, by what they were tuned for."""
    with reading(folder):
        return {name: float(setting) for name, setting in read_description(folder)["settings"].items()}


def load_policy(folder: Path, layout: Layout, tuned_for: str = "reduction") -> Policy:
    """Open a saved policy.

    Args:
        folder: Where `save_policy` wrote it.
        layout: The layout of the environment that it will act in.
        tuned_for: Which of its settings to use: "reduction", "return" or "risk".

    Returns:
        The policy at that setting, with its guards.
    """
    description, settings = read_description(folder), saved_settings(folder)
    if tuned_for not in settings:
        raise DrawlessError(f"{folder.name}: {unknown('tuned_for', tuned_for, list(settings)[:3])}")
    with reading(folder):
        kind = policy_kind(description["kind"])
        policy = kind(layout, kind.Options.model_validate(description["options"]), description["seed"])
        policy.load(folder)
        policy.setting = settings[tuned_for]
        return Guarded(policy, Guards.stored(description["guards"])) if description["guards"] else policy
