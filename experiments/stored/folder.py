"""A run folder, and the data that its jobs work on."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import safetensors.numpy

from ...agents import Guarded, Guards, Policy, load_policy
from ...agents.registry import guarded
from ...cohorts import Catalogue, Cohort, DataSettings, Split, fingerprint, split
from ...cohorts.load import load_as_stored
from ...cohorts.stand_in import with_stand_ins
from ...common.errors import DrawlessError
from ...common.paths import RunPaths, lasting_run
from ...common.store import reading
from ...envs import Layout, Replay, Rules
from ...envs.loading import saved_layout, with_ranges
from ...predictors import Predictor, load_predictor
from ...predictors.on_other_labs import OnOtherLabs, load_on_labs
from ...predictors.registry import saved_catalogue
from ..config import Provenance, Savings, run_config
from .digests import outcomes_digest
from .unlearned import unlearned_in_stored_run

PARTS: tuple[Split, ...] = ("train", "stopping", "calibration", "test")
"""The parts of the split. Each patient is in exactly one."""
# Format 1 was read by other rules for ties and ages, so its fingerprint may not come out again.
_FORMAT_1_TOLERANCE = 0.02


def left_out_file(left_out: np.ndarray) -> bytes:
    """Return the content of the file that has one bit for each of the source's whole stays, in order."""
    return safetensors.numpy.save({"left_out": np.packbits(left_out)})


def guards_with_unlearned(
    guards: Guards | None, unlearned: Iterable[str], predictor: Predictor, policy: Policy
) -> Guards | None:
    """Make a policy that reads the forecast check `unlearned` labs, and those that its predictor lacks."""
    labs = [*unlearned, *predictor.unknown_labs] if isinstance(predictor, OnOtherLabs) else [*unlearned]
    if not (labs and policy.reads_forecast):
        return guards
    if not guards:
        return Guards.only(dict.fromkeys(labs))
    return guards.model_copy(update={"always_check": tuple(dict.fromkeys([*guards.always_check, *labs]))})


class OpenModel(NamedTuple):
    """A run's predictor and one of its policies, on the same labs.

    Attributes:
        predictor: The predictor, whose `catalogue` has the labs.
        policy: The policy at a tuned setting. It is `Guarded` if it has guards or a lab is unlearned.
        rules: The rules that the two were tuned under.
        unlearned_labs: The labs that the run never saw in real data, which the policy always checks if it
            reads the forecast.
        savings: The prices and tubes of the labs' panels.
    """

    predictor: Predictor
    policy: Policy
    rules: Rules
    unlearned_labs: tuple[str, ...]
    savings: Savings


class RunFolder:
    """A run on disk, finished or not: its config, its models and the data that its jobs work on.

    Attributes:
        path: The folder.
        name: `pretrained`, or else the folder's absolute path. Messages and other runs call it by this.
        paths: Where each thing is in it.
        config: The run's config, with the meaning that it had when it was written.
    """

    def __init__(self, run: str | Path) -> None:
        self.paths = RunPaths(run)
        self.path, self.name = self.paths.root, lasting_run(run)
        self.config = run_config(self.path)
        self._parts: dict[Split, Cohort] = {}

    @property
    def provenance(self) -> Provenance:
        """What the run recorded of its software, data and patients."""
        assert self.config.provenance, "run_config has checked this"
        return self.config.provenance

    @property
    def complete(self) -> bool:
        """Whether the run has finished."""
        return self.paths.leaderboard.is_file()

    @property
    def fitted_on(self) -> tuple[str, ...]:
        """The names of the sources that the run's predictors were last trained on."""
        return self.provenance.fitted_on or self.config.data.names

    @cached_property
    def unlearned_labs(self) -> tuple[str, ...]:
        """The run's labs that its models never saw in real data. Empty for a synthetic run."""
        return unlearned_in_stored_run(self.path, self.config)

    def unlearned_among(self, labs: Iterable[str]) -> tuple[str, ...]:
        """Find those of some labs that the run's models never saw in real data."""
        learned = {*self.provenance.labs, *self.config.learn_labs} - {*self.unlearned_labs}
        return tuple(lab for lab in labs if lab not in learned)

    @cached_property
    def catalogue(self) -> Catalogue:
        """The run's labs and limits. Once it has models they are those stored, whatever today's defaults."""
        folders = [self.paths.predictor(self.config.seed, name) for name in self.config.predictors]
        fitted = [folder for folder in folders if folder.is_dir()]
        if not fitted:
            return self.config.data.catalogue().select(self.provenance.labs)
        stored = saved_catalogue(fitted[0])
        return with_ranges(stored, self.config.data) if self.provenance.evaluates else stored

    @cached_property
    def savings(self) -> Savings:
        """The price and the tubes of each of the run's panels."""
        return self.config.savings.for_labs(self.catalogue, self.config.data.panels)

    def require_complete(self) -> None:
        """Refuse a run that has not finished."""
        if not self.complete:
            raise DrawlessError(f"{self.path} is not a finished run: run it again with --resume")

    def require_models(self) -> None:
        """Refuse the run unless each of its predictors and policies loads."""
        for seed, (name, spec) in product(self.config.seed_range, self.config.predictors.items()):
            folder = self.paths.predictor(seed, name)
            load_predictor(folder)
            for policy in spec.policies:
                load_policy(self.paths.policy(seed, name, policy), saved_layout(folder))

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty folder to write in, whose content the caller moves into place once it is whole."""
        folder = self.paths.staging / uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def is_as_it_was(self, cohort: Cohort) -> bool:
        """Tell whether `cohort`, loaded from the run's own path, is still the data that the run had."""
        provenance = self.provenance
        if fingerprint(cohort) == provenance.fingerprint:
            return True
        is_near = abs(cohort.results - provenance.results) <= _FORMAT_1_TOLERANCE * provenance.results
        return provenance.format == 1 and is_near

    def left_out(self, stays: int) -> np.ndarray:
        """Tell for each of the source's stays whether it is left out, as a model has seen its patient."""
        if not self.provenance.fitted_patients_left_out:
            return np.zeros(stays, bool)
        with reading(self.paths.left_out):
            bits = safetensors.numpy.load(self.paths.left_out.read_bytes())["left_out"]
            return np.unpackbits(bits, count=stays).astype(bool)

    def whole_stays(self, outcomes: bool = False) -> Cohort:
        """Load the run's stays, with any lab that stands in, and without the patients who are left out."""
        data, provenance = self.config.data, self.provenance
        cohort = load_as_stored(data, outcomes=outcomes)
        is_changed = not self.is_as_it_was(cohort)
        if provenance.outcomes and outcomes == self.config.reads_outcomes and not self.complete:
            is_changed |= outcomes_digest(cohort) != provenance.outcomes
        if is_changed:
            raise DrawlessError(f"{data.path} has changed since {self.path} was started")
        if provenance.stand_in:
            cohort = with_stand_ins(cohort, provenance.labs)
        left_out = self.left_out(len(cohort))
        return cohort.select(~left_out) if left_out.any() else cohort

    def episodes(self, part: Split) -> Cohort:
        """Return the episodes of a part of the split, on the run's labs and before any cap on draws."""
        if not self._parts:
            episodes = self.whole_stays().with_labs(self.catalogue).episodes()
            self._parts = {name: split(episodes, name) for name in PARTS}
            if self.provenance.split == "all":
                self._parts["all"] = episodes
        return self._parts[part]

    def load_predictor(self, seed: int, name: str, fold: int | None = None) -> Predictor:
        """Load one of the run's predictors, or with `fold` its copy that was fitted without that fold."""
        folder = self.paths.predictor(seed, name, fold)
        return load_predictor(folder, self.config.device, catalogue=self.catalogue)

    def open_model(
        self,
        predictor: str,
        policy: str,
        data: DataSettings | None = None,
        labs: Iterable[str] | None = None,
        tuned_for: str = "reduction",
        seed: int | None = None,
    ) -> OpenModel:
        """Open one of the run's predictors with one of its policies, on the CPU.

        Only a portable run takes `data` and `labs`. Any other keeps its own labs, limits and panels.

        Args:
            predictor: The predictor's name.
            policy: The policy's name.
            data: The settings whose `add_labs`, `panels` and `ranges` define the labs.
            labs: Which of those labs to decide. By default it is all, but Hct only where it is added.
            tuned_for: Which of the policy's settings to use.
            seed: Which of the run's seeds to load, by default its first.
        """
        seed = self.config.seed if seed is None else seed
        catalogue, savings = self.catalogue, self.savings
        if self.provenance.portable:
            data = data or DataSettings()
            catalogue = data.catalogue()
            usual = (lab for lab in catalogue.names if lab != "Hct" or lab in data.add_labs)
            catalogue = catalogue.select(labs or usual)
            savings = self.config.savings.for_labs(catalogue, data.panels)
        folder, unlearned = self.paths.predictor(seed, predictor), self.unlearned_among(catalogue.names)
        model, rules = load_on_labs(folder, catalogue), Rules.load(folder)
        opened = load_policy(self.paths.policy(seed, predictor, policy), Layout(catalogue, rules), tuned_for)
        if self.provenance.portable:
            opened.use_savings(savings)
        inner, guards = (opened.inner, opened.guards) if isinstance(opened, Guarded) else (opened, None)
        opened = guarded(inner, guards_with_unlearned(guards, unlearned, model, inner))
        return OpenModel(model, opened, rules, unlearned, savings)

    def replay(self, seed: int, name: str, part: Split) -> Replay:
        """Join one of the run's predictors to a part of its patients, under the stored rules."""
        rules = Rules.load(self.paths.predictor(seed, name))
        return Replay(self.episodes(part), self.load_predictor(seed, name), rules)
