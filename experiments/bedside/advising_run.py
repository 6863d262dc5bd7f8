"""A finished run, opened for advice: which of its policies decides, at which setting, and on which labs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...agents import Guarded
from ...cohorts import DataSettings, Lab
from ...cohorts.data_settings import LAB_KEYS
from ...cohorts.labs import KNOWN_LABS
from ...common.errors import DrawlessError
from ...common.overrides import changed, validated
from ...common.settings import unknown
from ...common.wording import listed
from ...predictors import predictor_kind
from ..config import Config
from ..stored.folder import RunFolder
from .judge import Judge
from .setting import resolve_setting
from .stay import Labs

# These are yardsticks for a run: they decide by chance, or by the results themselves.
_NO_ADVICE = ("random", "flipped", "added-back", "hindsight")


class AdvisingRun:
    """A run's forecaster with one of its policies. The arguments are those of `Advisor`.

    Attributes:
        provenance: What the run recorded of its software, data and patients.
        data: The settings that define its labs.
        policy: The name of the policy in use.
        policies: The names of all that can advise.
        promise: The setting in use.
    """

    def __init__(
        self, run: str | Path, setting: str | float, policy: str | None, data: Mapping[str, Any]
    ) -> None:
        self._folder = folder = RunFolder(run)
        config, self.provenance = folder.config, folder.provenance
        self._predictor, self.policy = _forecaster(folder, policy)
        self.policies = _advising_policies(config, self._predictor)
        self.promise = resolve_setting(folder, self._predictor, self.policy, setting)
        self.data = _lab_settings(folder, data)

        own = self.data.catalogue()
        addable = (Lab.from_measure(lab) for lab in KNOWN_LABS if lab.panel and lab.name not in own.names)
        self._known_labs, self._measures = [*own, *addable], self.data.measures()
        self._opened: dict[bool, tuple[Labs, Judge]] = {}

    def labs_for(self, measured: set[str]) -> Labs:
        """Give the labs that advice goes by, for a patient who has results of the `measured`.

        They are the run's own, but `pretrained` judges Hct in place of an Hgb that the patient lacks.
        """
        has_only_hct = "Hct" in measured and "Hgb" not in measured and "Hct" not in self.data.add_labs
        return self._open(by_hct=self.provenance.portable and has_only_hct)[0]

    def judge_of(self, labs: Labs) -> Judge:
        """Give the forecaster and policy for a stay's labs, which may be from another advisor."""
        own_labs, judge = self._open(by_hct=self.provenance.portable and "Hgb" not in labs.catalogue.names)
        if own_labs.catalogue != labs.catalogue:
            raise DrawlessError("the stay was made for a run with other labs or ranges")
        return judge

    def _open(self, *, by_hct: bool) -> tuple[Labs, Judge]:
        if by_hct in self._opened:
            return self._opened[by_hct]
        names = [lab for lab in self.data.catalogue().names if lab != "Hgb"] if by_hct else None
        model = self._folder.open_model(self._predictor, self.policy, self.data, names)
        config = self._folder.config
        inner = model.policy.inner if isinstance(model.policy, Guarded) else model.policy
        # A policy that competed without guards gets the run's here, since advice is about a real patient.
        guards = config.guards
        if self.policy in config.predictors[self._predictor].guarded:
            if not isinstance(model.policy, Guarded):
                raise DrawlessError(f"{self._folder.name} is damaged: '{self.policy}' has lost its guards")
            guards = model.policy.guards
        if self.provenance.format == 1:
            guards = guards.model_copy(update={"beyond_action": True, "moving": True})
        judge = Judge(
            model.predictor,
            inner,
            guards,
            model.rules,
            self.promise,
            model.unlearned_labs,
            config.data.adults,
        )
        self._opened[by_hct] = Labs(model.predictor.catalogue, self._known_labs, self._measures), judge
        return self._opened[by_hct]


def _lab_settings(run: RunFolder, changes: Mapping[str, Any]) -> DataSettings:
    """Give the run's settings of its data, with the user's own labs, panels and ranges if it takes them."""
    for key in changes:
        if not run.provenance.portable or key.partition(".")[0] not in LAB_KEYS:
            raise DrawlessError(f"data.{key} cannot be set here: it is fixed by the run or the command")
    if not run.provenance.portable:
        return run.config.data
    settings = validated(DataSettings, changed({}, changes), "data")
    settings.require_sound_ranges()
    return settings


def _forecaster(run: RunFolder, policy: str | None) -> tuple[str, str]:
    """Name the predictor that advises and its policy, or say why the run cannot give advice."""
    if source := run.provenance.evaluates:
        raise DrawlessError(f"{run.name} only evaluates another run; give that one, {source}")
    config = run.config
    names = sorted(config.predictors, key=lambda name: name != "forecaster")
    forecasters = [name for name in names if predictor_kind(config.predictors[name].kind).forecasts_costs]
    for name in forecasters:
        if (chosen := policy or _usual_policy(config, name)) in _advising_policies(config, name):
            run.require_complete()
            return name, chosen
    if not (choices := [each for name in forecasters for each in _advising_policies(config, name)]):
        raise DrawlessError(f"{run.name} has no forecaster with a policy that can advise; try `pretrained`")
    choices = list(dict.fromkeys(choices))
    if not policy:
        raise DrawlessError(
            f"{run.name} has no guarded threshold policy; give --policy {listed(choices, 'or')}"
        )
    if policy in config.policies and config.policies[policy].kind in _NO_ADVICE:
        raise DrawlessError(f"'{policy}' is only a yardstick; advice takes {listed(choices, 'or')}")
    raise DrawlessError(f"{run.name}: {unknown('policy', policy, choices)}")


def _advising_policies(config: Config, predictor: str) -> tuple[str, ...]:
    names = config.predictors[predictor].policies
    return tuple(name for name in names if config.policies[name].kind not in _NO_ADVICE)


def _usual_policy(config: Config, predictor: str) -> str | None:
    guarded = config.predictors[predictor].guarded
    if "one-step" in guarded and getattr(config.policies["one-step"], "objective", None) == "harm":
        return "one-step"
    return "threshold" if "threshold" in guarded else None
