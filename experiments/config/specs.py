"""The predictors and policies that a config names, with every default filled in."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import Field, create_model

from ...agents import POLICIES, Policy, policy_kind
from ...common.errors import DrawlessError
from ...common.overrides import Model, Raw, merged, validated
from ...common.settings import Settings, unknown
from ...predictors import PREDICTORS, Reward, predictor_kind
from ...predictors.registry import kind_of

# A name becomes a folder's name and a spreadsheet's cell.
_NAME = re.compile(r"[A-Za-z0-9][\w.+-]{0,63}")
# The pairs of a predictor and a policy are compared with each other, so the work grows with their square.
MAX_PAIRS = 200


class Spec(Settings):
    """A policy or predictor as a config names it: its `kind`, and beside that the options of that kind."""

    kind: str

    def options(self, model: type[Model]) -> Model:
        """Pick out the keys that belong to `model`, the `Options` class of the spec's kind."""
        return model.model_validate(self.model_dump(include=set(model.model_fields)))


class PredictorSpec(Spec):
    """A predictor's spec, with the policies that play on it and the reward that they play for."""

    base: str | None = None
    """Another predictor of the config, whose weights this variant shares."""
    policies: tuple[str, ...] = Field(default=("threshold",), min_length=1)
    guarded: tuple[str, ...] = ()
    """The policies that run under the guards."""
    reward: Reward = Reward()
    train_frontier: bool = False
    """Also play its policies on the training patients, to show any overfitting."""


def resolve_specs(
    predictors: Raw, policies: Raw, reward: Reward, training: Raw, actions: str
) -> tuple[dict[str, PredictorSpec], dict[str, Spec]]:
    """Turn a config's `predictors` and `policies` sections into specs, by name.

    A predictor's `sweep` becomes one variant for each reward weight. Only the policies that some predictor
    uses are returned, but all are validated.
    """
    given_policies = _by_name(policies, "policies", POLICIES)
    removed = {_class_name(str(name)) for name, raw in policies.items() if raw is False}
    policy_specs: dict[str, Spec] = {}
    specs: dict[str, PredictorSpec] = {}

    def add_policy(given: str) -> str:
        name, raw = _name_and_kind(given, given_policies.get(_class_name(given), {}), POLICIES)
        spec = _policy_spec(name, raw)
        if actions not in (modes := policy_kind(spec.kind).action_modes):
            raise DrawlessError(f"policy '{name}' needs `actions: {modes[0]}`")
        if policy_specs.setdefault(name, spec) != spec:
            raise DrawlessError(f"two policies are named '{name}': give one another name, with `kind`")
        return name

    def add_predictor(name: str, raw: Raw) -> None:
        sweep = raw.pop("sweep", None) or {}
        listed = _as_list(raw.get("policies", ["threshold"]))
        inherited = _inherited(name, raw, specs, reward, training)
        names = [add_policy(policy) for policy in listed if _class_name(policy) not in removed]
        raw = merged(inherited, raw) | {"policies": list(dict.fromkeys(names))}
        kinds = {policy: policy_kind(policy_specs[policy].kind) for policy in names}
        options = predictor_kind(str(raw["kind"])).Options
        raw["guarded"] = _guarded(name, raw, kinds, removed)
        specs[name] = spec = validated(_with_options(PredictorSpec, options), raw, f"predictors.{name}")
        if sum(len(each.policies) for each in specs.values()) > MAX_PAIRS:
            raise DrawlessError(f"a run takes at most {MAX_PAIRS} pairs of a predictor and a policy")
        _require_same_fit(name, spec, specs)
        if not isinstance(sweep, dict) or not all(isinstance(each, list) for each in sweep.values()):
            raise DrawlessError(f"predictors.{name}.sweep: give lists of weights, such as critical: [10, 50]")
        for term, weights in sweep.items():
            for weight in weights:
                variant = merged(spec.model_dump(), {"base": spec.base or name, "reward": {term: weight}})
                add_predictor(*_name_and_kind(f"{name}-{term}-{weight}", variant, PREDICTORS))

    given = _by_name(predictors, "predictors", PREDICTORS)
    for name in sorted(given, key=lambda name: bool(given[name].get("base"))):
        add_predictor(name, given[name])
    if not specs:
        raise DrawlessError("predictors: name at least one")
    for name in given_policies.keys() - policy_specs.keys():
        _policy_spec(name, given_policies[name])
    return {name: specs[name] for name in given} | specs, policy_specs


def resolve_policies(policies: Raw, names: Sequence[str]) -> dict[str, Spec]:
    """Make the specs of the named policies from a config's `policies` section. All of that is validated."""
    given = _by_name(policies, "policies", POLICIES)
    specs = {name: _policy_spec(name, raw) for name, raw in given.items()}
    for name in names:
        require_name(name)
    return {name: specs.get(name) or _policy_spec(*_name_and_kind(name, {}, POLICIES)) for name in names}


def require_name(name: str) -> None:
    """Refuse a name that cannot be a folder's."""
    if not _NAME.fullmatch(name):
        raise DrawlessError(f"'{name}' cannot be a name: use up to 64 letters, digits, '-', '_' and '.'")


def with_classes_named(given: Any) -> Any:
    """Replace each class in a section of a config, as a key or as a value, by the name of its kind."""
    if isinstance(given, type):
        return kind_of(given, PREDICTORS | POLICIES)
    if isinstance(given, dict):
        return {with_classes_named(key): with_classes_named(value) for key, value in given.items()}
    if isinstance(given, list | tuple):
        return [with_classes_named(item) for item in given]
    return given


def _by_name(table: Any, where: str, kinds: Mapping[str, str]) -> dict[str, Raw]:
    """Key a section by its specs' names. `false` removes a spec that an extended config has."""
    if not isinstance(table, dict) or not all(isinstance(raw or {}, dict) for raw in table.values()):
        raise DrawlessError(f"{where}: give each name its keys, as in `{next(iter(kinds))}: {{}}`")
    keyed = [_name_and_kind(str(name), raw or {}, kinds) for name, raw in table.items() if raw is not False]
    if len(dict(keyed)) < len(keyed):
        raise DrawlessError(f"{where}: two classes have one name; give one another name, with `kind`")
    return dict(keyed)


def _as_list(given: Any) -> list[str]:
    return [str(name) for name in (given if isinstance(given, list | tuple) else [given])]


def _class_name(name: str) -> str:
    return name.rpartition(":")[2]


def _defaults(options: type[Settings]) -> Raw:
    """Spell out a kind's defaults, so that giving one key of a section keeps them for the others."""
    return options.model_construct().model_dump()


def _policy_spec(name: str, raw: Raw) -> Spec:
    options = policy_kind(str(raw["kind"])).Options
    return validated(_with_options(Spec, options), merged(_defaults(options), raw), f"policies.{name}")


def _name_and_kind(given: str, raw: Raw, kinds: Mapping[str, str]) -> tuple[str, Raw]:
    """Return a spec's name, and its keys with `kind` filled in.

    An import path is named after its class, and `lstm-labs` is of the kind `lstm`.
    """
    kind = next((kind for kind in kinds if given.startswith(f"{kind}-")), given)
    name = _class_name(given)
    require_name(name)
    if raw.get("kind") == name:
        # Options may stand under a class's bare name, while a list of policies gives its import path.
        return name, raw | {"kind": given}
    return name, ({} if raw.get("base") else {"kind": kind}) | raw


def _inherited(name: str, raw: Raw, specs: dict[str, PredictorSpec], reward: Reward, training: Raw) -> Raw:
    """Return what a predictor has where its own keys do not say."""
    if base := raw.get("base"):
        bases = [other for other, spec in specs.items() if not spec.base]
        if base not in bases:
            raise DrawlessError(f"predictors.{name}: {unknown('base', str(base), bases)}")
        return specs[base].model_dump(exclude={"policies", "guarded", "train_frontier"})
    defaults = _defaults(predictor_kind(str(raw["kind"])).Options) | {"reward": reward.model_dump()}
    return merged(defaults, {"training": training} if "training" in defaults else {})


def _guarded(name: str, raw: Raw, policies: dict[str, type[Policy]], removed: set[str]) -> list[str]:
    """Name a predictor's guarded policies: by default the agents, and those that act on expected costs."""
    given = raw.get("guarded")
    if isinstance(given, bool):
        return list(policies) if given else []
    if given is None:
        by_cost = ("threshold", "one-step") if predictor_kind(raw["kind"]).forecasts_costs else ()
        kinds = tuple(map(policy_kind, by_cost))
        return [policy for policy, kind in policies.items() if kind.learns_by_playing or kind in kinds]
    listed = [_class_name(policy) for policy in _as_list(given) if _class_name(policy) not in removed]
    for policy in listed:
        if policy not in policies:
            raise DrawlessError(f"predictors.{name}.guarded: {unknown('policy', policy, list(policies))}")
    return listed


def _require_same_fit(name: str, spec: PredictorSpec, specs: dict[str, PredictorSpec]) -> None:
    kind, base = predictor_kind(spec.kind), specs[spec.base or name]
    for key in ("kind", *kind.Options.model_fields):
        if key not in kind.free_options and getattr(spec, key) != getattr(base, key, None):
            reason = f"it shares the weights of '{spec.base}', so its {key} cannot differ"
            raise DrawlessError(f"predictors.{name}: {reason}")


@cache
def _with_options(base: Any, options: Any) -> Any:
    """Make the class of a spec that also has the fields of a kind's `Options`."""
    return base if options is Settings else create_model(base.__name__, __base__=(options, base))
