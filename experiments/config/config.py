"""An experiment's config: read from YAML, changed from the command line, and resolved."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, SerializeAsAny

from ...agents import Guards, Policy, policy_kind
from ...cohorts import DataSettings
from ...cohorts.load import lasting_path
from ...cohorts.memory_path import InMemory
from ...cohorts.savings import Savings
from ...common.errors import DrawlessError
from ...common.overrides import Raw, changed, merged, parse_yaml, validated
from ...common.paths import RunPaths, lasting_run
from ...common.settings import Settings, unknown
from ...common.store import reading
from ...envs import Rules
from ...envs.loading import saved_config
from ...predictors import Reward, Training, predictor_kind
from .benchmark import BenchmarkSettings, resolve_benchmark
from .labs import with_added_labs_by_name, with_labs_spelled_out
from .risk import Risk
from .specs import PredictorSpec, Spec, resolve_specs, with_classes_named
from .studies import DeteriorationSettings, MortalitySettings, OrdersSettings

BUILT_IN = Path(__file__).parents[1] / "configs"
MAX_SEEDS = 100
_PAPER_TRAINING = Training(learning_rate=1e-4, batch_size=128, epochs=2000, patience=None).model_dump()
_DEFAULT_PREDICTORS = {"lstm": {}, "forecaster": {}}


class Provenance(Settings):
    """What a run records beside its config: the software, the data and the patients behind it."""

    format: int
    versions: dict[str, str]
    source: str
    """The data's format, or "synthetic"."""
    fingerprint: str
    results: int
    labs: tuple[str, ...]
    trained_on: str
    """The format of the data that the models were fitted on."""
    usual_gap_hours: float | None = None
    """The median time between two draws in that data, among training patients."""
    evaluates: str | None = None
    """The run whose models and settings this folder applies."""
    split: Literal["test", "all"] = "test"
    outcomes: str | None = None
    """A digest of what `fingerprint` leaves out and a job may read: outcomes, vitals, other labs, codes."""
    unlearned_labs: tuple[str, ...] = ()
    """The labs that the models never saw in real data. `RunFolder.unlearned_labs` also knows format 1's."""
    stand_in: str | None = None
    """A sentence that says which lab was worked out from another, such as Hct from Hgb."""
    fitted_patients_left_out: int = 0
    """How many patients are not judged here, because a model was fitted or tuned on them before."""
    fitted_patients_judged: int = 0
    """How many such patients are judged all the same, as `--split all` asks on a run's own source."""
    fitted_patients_unknown: bool = False
    """Whether some such patients cannot be recognised, because a format 1 run's source is gone."""
    fitted_on: tuple[str, ...] = ()
    """The names of the sources that the models were fitted on, where those are not the folder's `data`."""
    portable: bool = False
    """Whether the run, like `pretrained`, has no source of its own and decides any data's own labs."""


class Config(Settings):
    """An experiment's settings, with every default filled in. docs/configs.md explains each key."""

    study: Literal[
        "reduction", "paper", "stewardship", "benchmark", "mortality", "deterioration", "orders"
    ] = "reduction"
    data: DataSettings = DataSettings()
    seed: int = Field(default=0, ge=0, lt=2**31)
    seeds: int = Field(default=1, ge=1, le=MAX_SEEDS)
    device: str = "cpu"
    workers: int | None = Field(default=None, ge=1)
    cluster: str | None = None
    decisions: bool = False

    actions: Literal["labs", "panels"] = "labs"
    max_draws: int | None = Field(default=None, ge=2)
    reward: Reward = Reward()
    guards: Guards = Guards()
    target_reduction: float = Field(default=0.2, gt=0, lt=1)
    target_metric: Literal["reduction", "panels_avoided", "cost_avoided"] = "reduction"
    risk: Risk = Risk()
    threshold_step: float | None = Field(default=None, ge=0.002, le=1)
    savings: Savings = Savings()
    audit: bool = True
    folds: int = Field(default=2, ge=2, le=20)
    fit_folds: tuple[str, ...] = ()
    start_from: str | None = None
    fine_tune: bool = True
    learn_labs: tuple[str, ...] = ()
    training: dict[str, Any] = Field(default_factory=dict)
    predictors: dict[str, SerializeAsAny[PredictorSpec]] = Field(default_factory=dict)
    policies: dict[str, SerializeAsAny[Spec]] = Field(default_factory=dict)

    benchmark: BenchmarkSettings = BenchmarkSettings()
    mortality: MortalitySettings = MortalitySettings()
    deterioration: DeteriorationSettings = DeteriorationSettings()
    orders: OrdersSettings = OrdersSettings()
    provenance: Provenance | None = None

    @property
    def compares_policies(self) -> bool:
        """Whether the run compares lab policies, and so is not a companion study."""
        return self.study in ("reduction", "paper", "stewardship")

    @property
    def is_fixed(self) -> bool:
        """Whether the predictors are an earlier run's, unchanged, so that all patients can be judged."""
        return not self.fine_tune

    @property
    def cross_validates(self) -> bool:
        """Whether each patient is judged at settings that the others chose, as with fixed predictors."""
        return self.is_fixed and not (self.provenance and self.provenance.evaluates)

    @property
    def reads_outcomes(self) -> bool:
        """Whether a job reads the other labs and the codes."""
        return self.audit or not self.compares_policies

    @property
    def seed_range(self) -> range:
        """The run's seeds."""
        return range(self.seed, self.seed + self.seeds)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The names of each predictor with each of its policies."""
        return [(name, policy) for name, spec in self.predictors.items() for policy in spec.policies]

    def rules(self, predictor: str) -> Rules:
        """Return the rules that a predictor's episodes are played by."""
        return Rules(reward=self.predictors[predictor].reward, actions=self.actions, max_draws=self.max_draws)

    def policy_kind(self, policy: str) -> type[Policy]:
        """Return the class of one of the config's policies."""
        return policy_kind(self.policies[policy].kind)

    def as_raw(self) -> Raw:
        """Return the config as plain values, without the sections of other studies."""
        others = {"benchmark", "mortality", "deterioration", "orders"} - {self.study}
        return self.model_dump(mode="json", exclude=others)

    def as_yaml(self) -> str:
        """Give the text of `config.yaml`, which means the same in YAML 1.1 and 1.2."""
        return yaml.dump(self.as_raw(), Dumper=_Dumper, sort_keys=False, default_flow_style=None)


class _Dumper(yaml.SafeDumper):
    """Also quotes the texts that only YAML 1.2 takes for numbers, such as 0089 and 1e-4."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "'" if data.startswith(tuple("+-.0123456789")) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def load_config(source: str | Path | Mapping[str, Any], changes: Mapping[str, Any] = {}) -> Config:
    """Read a config, with those that it extends, and apply changes to it.

    Args:
        source: A built-in config's name, a YAML file, or a mapping with the same keys.
        changes: Values by dotted key, as for `--set`, such as `{"data.path": "labs.csv"}`.

    Raises:
        DrawlessError: If a key or a value is not valid. The message names it.
    """
    raw = _extended(dict(source), Path()) if isinstance(source, Mapping) else _read(str(source), Path())
    raw.setdefault("predictors", _DEFAULT_PREDICTORS)
    for key, value in changes.items():
        raw = _laid_on(raw, changed({}, {key: value}))
    return resolve(raw | {"provenance": None})


def run_config(run: str | Path) -> Config:
    """Read a stored run's config, with the meaning that it had when it was written."""
    raw, path = saved_config(run), RunPaths(run).config
    with reading(path):
        if raw["provenance"]["format"] == 1:
            raw = _from_format_1(raw)
    try:
        return resolve(raw)
    except DrawlessError as error:
        raise DrawlessError(f"{path}: {error}") from None


def advising_predictor(config: Config) -> str | None:
    """Name the predictor whose guarded threshold policy gives advice, if the config has one."""
    names = [
        name
        for name, spec in config.predictors.items()
        if predictor_kind(spec.kind).forecasts_costs and "threshold" in spec.guarded
    ]
    return "forecaster" if "forecaster" in names else next(iter(names), None)


def _from_format_1(raw: Raw) -> Raw:
    """Turn off what format 1 lacked: the penalty for an action limit, and the two guards beside it."""
    unpenalised = {"reward": {"action_limit": 0}}
    as_it_was = unpenalised | {
        "guards": {"beyond_action": False, "moving": False},
        "predictors": dict.fromkeys(raw.get("predictors") or (), unpenalised),
    }
    return merged(as_it_was, raw)


def resolve(raw: Raw) -> Config:
    """Validate a config's plain values, fill in the defaults and make its paths absolute."""
    raw = dict(raw)
    predictors, policies = raw.pop("predictors", None), raw.pop("policies", None) or {}
    if isinstance(raw.get("savings"), dict) and "prices" in raw["savings"]:
        raw["savings"] = merged({"prices": Savings().prices}, raw["savings"])
    if isinstance(raw.get("start_from"), Path):
        raw["start_from"] = str(raw["start_from"])
    config = validated(Config, raw)
    validated(Training, config.training, "training")

    catalogue = config.data.catalogue()
    config.savings.require_known_panels(catalogue.panels)
    config = config.model_copy(update={"guards": with_labs_spelled_out(config.guards, config.data)})

    paths = {key: _absolute(getattr(config.data, key)) for key in ("path", "patients")}
    start_from = config.start_from and lasting_run(config.start_from)
    update: Raw = {"data": config.data.model_copy(update=paths), "start_from": start_from}
    if config.is_fixed and not start_from:
        raise DrawlessError("`fine_tune: false` needs `start_from`, the run whose predictors are used")
    if config.compares_policies:
        specs = resolve_specs(predictors, policies, config.reward, config.training, config.actions)
        update["predictors"], update["policies"] = specs
        for each in (config, *update["predictors"].values()):
            each.reward.require_known_labs(catalogue)
        for name in set(config.fit_folds) - update["predictors"].keys():
            raise DrawlessError(f"fit_folds: {unknown('predictor', name, list(update['predictors']))}")
    elif config.study == "benchmark":
        changed_keys = config.model_dump(exclude_defaults=True)
        update["benchmark"], update["policies"] = resolve_benchmark(config.benchmark, policies, changed_keys)
    elif config.seeds > 1:
        raise DrawlessError(f"the {config.study} study runs one seed at a time: choose it with --set seed=N")
    return config.model_copy(update=update)


def _absolute(path: str | None) -> str | None:
    return path and lasting_path(path)


def _read(name: str, beside: Path, depth: int = 0) -> Raw:
    built_in = sorted(path.stem for path in BUILT_IN.glob("*.yaml"))
    path = BUILT_IN / f"{name}.yaml" if name in built_in else beside / Path(name).expanduser()
    if not path.is_file():
        raise DrawlessError(f"{name}: no such file" if path.suffix else unknown("config", name, built_in))
    raw = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(raw, dict):
        raise DrawlessError(f"{path} is empty or not a YAML mapping of keys to values")
    return _extended(raw, path.parent, depth)


def _extended(raw: Raw, beside: Path, depth: int = 0) -> Raw:
    if (parent := raw.pop("extends", None)) is None:
        return _laid_on({}, raw)
    if depth >= 10:
        raise DrawlessError(f"extends: '{parent}' ends up extending itself")
    return _laid_on(_read(str(parent), beside, depth + 1), raw)


def _laid_on(base: Raw, over: Raw) -> Raw:
    """Lay one config over another.

    Each shorthand is spelled out first, so that it neither loses nor is lost to a key beside it.
    """
    over = dict(over)
    for section in over.keys() & {"predictors", "policies"}:
        over[section] = with_classes_named(over[section])
    predictors = over.get("predictors")
    if isinstance(over.get("data"), str | Path | InMemory | list | tuple):
        over["data"] = {"path": over["data"]}
    if over.get("training") == "paper":
        over["training"] = _PAPER_TRAINING
    base, over = with_added_labs_by_name(base, over)
    raw = merged(base, over)
    if isinstance(predictors, list) and all(isinstance(name, str) for name in predictors):
        defined = base["predictors"] if isinstance(base.get("predictors"), dict) else {}
        raw["predictors"] = {name: defined.get(name) or {} for name in predictors}
    return raw
