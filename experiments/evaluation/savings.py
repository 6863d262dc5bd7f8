"""What omitted labs really save. A panel is billed whole, and a tube or needle serves every test in it."""

from typing import NamedTuple

import numpy as np

from ...cohorts import Cohort
from ...cohorts.savings import Savings, tubes_serving_as


class _Spared(NamedTuple):
    """What each draw does without."""

    panels: np.ndarray
    """(draws, panels)"""
    tubes: np.ndarray
    """(draws, tubes)"""
    all_omitted: np.ndarray
    """(draws,) whether every lab of the draw is omitted."""
    needles: np.ndarray
    """(draws,)"""
    in_tube: np.ndarray
    """(panels, tubes) whether the panel is run on the tube."""


def saved_by_draw(episodes: Cohort, omitted: np.ndarray, savings: Savings) -> dict[str, np.ndarray]:
    """Count what each draw saves.

    Args:
        episodes: The stays, on a run's labs.
        omitted: (draws, labs) which of the ordered labs the policy omitted.
        savings: The prices and tubes of exactly their panels, from `Savings.for_labs`.

    Returns:
        (draws,) arrays by name. `tests` counts omitted labs, and `draws` those draws whose labs were all
        omitted. `panels` and their `money` count if none of the panel's labs was checked. `tubes` and their
        `millilitres` count if no test needed the tube, and `needles` if no blood test at all was left.
    """
    spared = _spared(episodes, omitted, savings)
    return {
        "tests": omitted.sum(axis=1),
        "panels": spared.panels.sum(axis=1),
        "tubes": spared.tubes.sum(axis=1),
        "draws": spared.all_omitted,
        "needles": spared.needles,
        "money": spared.panels @ _prices(episodes, savings),
        "millilitres": spared.tubes @ _volumes(savings),
    }


def saved_by_panel(episodes: Cohort, omitted: np.ndarray, savings: Savings) -> dict[str, np.ndarray]:
    """Divide what `saved_by_draw` counts among the omitted panels, in equal parts where they share it.

    Returns:
        The (draws, panels) `panels`, `needles`, `millilitres` and `money`.
    """
    spared = _spared(episodes, omitted, savings)
    panels = spared.panels.astype(float)
    sharing_needle, sharing_tube = panels.sum(axis=1, keepdims=True), panels @ spared.in_tube
    millilitres_each = spared.tubes * _volumes(savings) / np.maximum(sharing_tube, 1)
    return {
        "panels": panels,
        "needles": panels * spared.needles[:, None] / np.maximum(sharing_needle, 1),
        "millilitres": panels * (millilitres_each @ spared.in_tube.T),
        "money": panels * _prices(episodes, savings),
    }


def _prices(episodes: Cohort, savings: Savings) -> np.ndarray:
    return np.array([savings.prices[panel] for panel in episodes.catalogue.panels])


def _volumes(savings: Savings) -> np.ndarray:
    return np.array([tube.millilitres for tube in savings.tubes.values()])


def _spared(episodes: Cohort, omitted: np.ndarray, savings: Savings) -> _Spared:
    catalogue, tubes = episodes.catalogue, savings.tubes
    panels_in = {name: tube.panels for name, tube in tubes.items()}
    in_panel = catalogue.in_panel.astype(np.float32)
    in_tube = np.array([[panel in tube.panels for tube in tubes.values()] for panel in catalogue.panels])
    ordered = ~np.isnan(episodes.draws.values)
    ordered_by_panel, checked_by_panel = ordered @ in_panel, (ordered & ~omitted) @ in_panel

    other_tests = episodes.undecided
    left = other_tests.ordered_apart(episodes.draws)
    needs_tube = np.zeros((len(other_tests.tests), len(tubes)), np.float32)
    for row, test in enumerate(other_tests.tests):
        needs_tube[row] = np.isin(list(tubes), tubes_serving_as(test.tube, panels_in, catalogue))

    saved_panels = (ordered_by_panel > 0) & (checked_by_panel == 0)
    still_needed = (checked_by_panel @ in_tube > 0) | (left @ needs_tube > 0)
    saved_tubes = (ordered_by_panel @ in_tube > 0) & ~still_needed
    all_omitted = ordered.any(axis=1) & ~checked_by_panel.any(axis=1)
    return _Spared(saved_panels, saved_tubes, all_omitted, all_omitted & ~left.any(axis=1), in_tube)
