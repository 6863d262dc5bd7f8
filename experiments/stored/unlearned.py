"""Which of a run's labs its models never saw in real data."""

from pathlib import Path

import numpy as np
import pandas as pd

from ...cohorts import Cohort
from ...cohorts.cohort import SYNTHETIC
from ...common.errors import DrawlessError
from ...common.paths import RunPaths
from ...common.store import reading
from ...predictors import predictor_kind
from ...predictors.base import MIN_RESULTS
from ...predictors.models.neural import NeuralPredictor
from ...predictors.on_other_labs import is_on_other_labs
from ..config import Config, run_config

MAX_CHAIN = 20
"""How many runs to follow back, where each starts from or evaluates another."""


def unlearned_in_new_run(config: Config, train: Cohort) -> tuple[str, ...]:
    """Find the labs that a new run's models will not have seen in real data.

    Args:
        config: The new run's config.
        train: Its training episodes, on its labs.

    Returns:
        The labs, in the run's order. None of a synthetic run's are listed, as it has its own notice.
    """
    if train.synthetic:
        return ()
    counts = np.count_nonzero(~np.isnan(train.draws.values), axis=0)
    scarce = [lab for lab, count in zip(train.catalogue.names, counts, strict=True) if count < MIN_RESULTS]
    return _not_inherited(scarce, config, depth=0)


def unlearned_in_stored_run(path: Path, config: Config, depth: int = 0) -> tuple[str, ...]:
    """Give the unlearned labs that a run recorded, or for format 1 work them out from its tables."""
    provenance = config.provenance
    assert provenance, "a stored config has its provenance"
    if provenance.format > 1 or provenance.trained_on == SYNTHETIC:
        return provenance.unlearned_labs
    if provenance.evaluates:
        learned = _learned(provenance.evaluates, depth + 1)
        return tuple(lab for lab in provenance.labs if lab not in learned)
    table = RunPaths(path).table("labs")
    with reading(table):
        labs = pd.read_csv(table)
        plentiful = set(labs["lab"][(labs["split"] == "train") & (labs["results"] >= MIN_RESULTS)])
    return _not_inherited([lab for lab in provenance.labs if lab not in plentiful], config, depth)


def inherits_weights(config: Config, predictor: str, earlier: Config) -> bool:
    """Tell whether a predictor is fine-tuned from the earlier run's, and is not fitted afresh.

    It must be a network with the same name. Unless it takes any labs, it must have been fitted on the
    labs that the new run has, which that of a portable run need not be.
    """
    kind = predictor_kind(config.predictors[predictor].kind)
    if predictor not in earlier.predictors or not issubclass(kind, NeuralPredictor):
        return False
    assert config.start_from and earlier.provenance, "the config starts from that stored run"
    saved = RunPaths(config.start_from).predictor(earlier.seed, predictor)
    return kind.takes_any_labs or not (earlier.provenance.portable or is_on_other_labs(saved))


def _not_inherited(scarce: list[str], config: Config, depth: int) -> tuple[str, ...]:
    """Keep the `scarce` labs that the run's predictors do not all know from the run they start from."""
    if not (scarce and config.start_from):
        return tuple(scarce)
    inherited = _learned(config.start_from, depth + 1, heir=config)
    return tuple(lab for lab in scarce if lab not in inherited)


def _learned(path: str, depth: int, heir: Config | None = None) -> set[str]:
    """Find the labs that a stored run learned from real data, and passes on to every predictor of `heir`.

    In doubt there are none: the run may be gone, or a chain of moved folders may lead in a circle.
    """
    if depth > MAX_CHAIN:
        return set()
    try:
        config = run_config(path)
        unlearned = unlearned_in_stored_run(Path(path), config, depth)
    except DrawlessError:
        return set()
    assert config.provenance, "a stored config has its provenance"
    if config.provenance.trained_on == SYNTHETIC or (heir and _any_starts_afresh(heir, config)):
        return set()
    return {*config.provenance.labs, *config.learn_labs} - set(unlearned)


def _any_starts_afresh(config: Config, earlier: Config) -> bool:
    """Tell whether any predictor inherits no weights."""
    names = [name for name, spec in config.predictors.items() if not spec.base]
    return not all(inherits_weights(config, name, earlier) for name in names)
