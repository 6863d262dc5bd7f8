"""The forms in which training shows the forecaster its stays, so that it suits other hospitals too."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...cohorts import SEXES, Catalogue, Cohort
from ...cohorts.stand_in import STAND_INS
from ..record import USUAL_AGE, PredictorInput, Record
from .history import random_visibility
from .signs import random_presence

# Beside one pass over the labs that are decided, an epoch shows this share of the stays with all their labs.
_ALL_LABS_SHARE = 0.25
# Of the stays that have Hct alone, this share is shown with the Hgb that follows from it.
_AS_HGB_SHARE = 0.3


class Lesson(NamedTuple):
    """Episodes to learn from, and the share of them that an epoch takes."""

    record: Record
    share: float = 1


def lessons_of(
    episodes: Cohort,
    decided: Catalogue,
    context: Callable[[Cohort], np.ndarray | None],
    rng: np.random.Generator,
) -> list[Lesson]:
    """Show episodes that hold more labs than are `decided` both with and without those.

    A further lab brings further draws, and stops being an input from outside, so the two forms differ in more
    than a column.

    Args:
        episodes: The stays, on every lab that is to be learned. So are the records.
        decided: The labs that a run decides.
        context: The predictor's `context`.
        rng: The fit's generator.
    """
    with_all_labs = Record(episodes, context(episodes))
    if set(episodes.catalogue.names) <= set(decided.names):
        return [Lesson(with_all_labs)]
    kept = episodes.catalogue.select(name for name in episodes.catalogue.names if name in decided.names)
    usual = _with_hgb_or_hct(episodes, kept, rng).with_labs(kept).episodes()
    with_usual_labs = Record(usual.with_labs(episodes.catalogue), context(usual))
    return [Lesson(with_usual_labs), Lesson(with_all_labs, _ALL_LABS_SHARE)]


def shuffled_groups(
    lessons: list[Lesson], size: int, rng: np.random.Generator
) -> list[tuple[Record, np.ndarray, np.ndarray]]:
    """Deal each lesson's share into groups as `Record.shuffled_groups` does, each after its record."""
    groups = []
    for record, share in lessons:
        dealt = list(record.shuffled_groups(size, rng))
        groups += [(record, stays, rows) for stays, rows in dealt[: math.ceil(share * len(dealt))]]
    return [groups[index] for index in rng.permutation(len(groups))]


def without_some_inputs(known: PredictorInput, dropout: float, rng: np.random.Generator) -> PredictorInput:
    """Take signs from some stays of a batch by `random_presence`, and a fifth as often their sex or age."""
    stays = known.sex.shape[1]
    has_sex, has_age = rng.random((2, stays)) >= dropout / 5
    known = known._replace(
        sex=np.where(has_sex, known.sex, SEXES.index("unknown")), age=np.where(has_age, known.age, USUAL_AGE)
    )
    if not known.context.size:
        return known
    return known._replace(context=known.context * random_presence(stays, dropout, rng))


def _with_hgb_or_hct(episodes: Cohort, decided: Catalogue, rng: np.random.Generator) -> Cohort:
    """Leave each stay with one of the two, as a source is read unless Hct is added."""
    if not {"Hgb", "Hct"} <= set(decided.names):
        return episodes
    draws = episodes.draws
    values, stay = draws.values.copy(), draws.stay
    hgb, hct = (values[:, draws.names.index(name)] for name in ("Hgb", "Hct"))
    has_hgb = np.bincount(stay, ~np.isnan(hgb), len(episodes)) > 0
    is_converted = ~has_hgb & (rng.random(len(episodes)) < _AS_HGB_SHARE)
    hgb[is_converted[stay]] = np.round(hct[is_converted[stay]] * STAND_INS["Hgb"][1], 1)
    hct[(has_hgb | is_converted)[stay]] = np.nan
    return replace(episodes, draws=replace(draws, values=values))


def visibility_by_lab_or_panel(
    shape: tuple[int, ...],
    catalogue: Catalogue,
    max_share: float,
    panel_share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Pick the (draws, stays, labs) results that training sees. `panel_share` of stays lose whole panels."""
    visible = random_visibility(shape, max_share, rng)
    by_panel = rng.random(shape[1]) < panel_share
    visible[:, by_panel] = visible[:, by_panel][..., catalogue.panel_of]
    return visible
