"""What a patient's next draw orders, from the names of labs and panels."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...cohorts.cohort import may_start_episode
from ...cohorts.draws import DAY
from ...cohorts.measures import CHEMISTRY, OTHER_BLOOD_TEST
from ...cohorts.panels import labs_named, panel_key
from ...common.errors import DrawlessError
from .stay import Stay, lab_named

_SEPARATOR = re.compile(r"[,;|\n]|\s[+/]\s")
_LONGEST_NAME = 60


class Orders(NamedTuple):
    """What a draw orders.

    Attributes:
        labs: The labs and other tests, with the panels spelled out. An unknown test is as it was written.
        likely: Where no orders were given, the other blood tests of the last day, which may well come again.
    """

    labs: list[str]
    likely: list[str]


def split_names(names: Iterable[str]) -> list[str]:
    """List the names in a text such as "CBC, BMP", or those of a list, without blank ones."""
    given = _SEPARATOR.split(names) if isinstance(names, str) else names
    return list(filter(None, map(str.strip, given)))


def require_known(names: list[str], stay: Stay) -> None:
    """Refuse an order that is empty, or has a name which is no lab's and no panel's."""
    if not names:
        raise DrawlessError("name at least one lab or panel, as in K,CBC")
    for name in names:
        if not labs_named(name, stay.measures, stay.catalogue):
            lab_named(name, stay.measures)


def next_orders(stay: Stay, names: list[str] | None, *, own_labs_only: bool) -> Orders:
    """Spell out what a stay's next draw orders.

    Args:
        stay: The patient's results so far.
        names: The labs and panels that are ordered. None, or no name, stands for all of the run's labs.
        own_labs_only: Whether None leaves out the labs that the patient has never had, as long as that
            leaves half of them.
    """
    if names:
        return Orders(list(dict.fromkeys(lab for name in names for lab in _spelled_out(name, stay))), [])
    labs = stay.catalogue.names
    is_listed = np.isin(np.arange(len(labs)), stay.run_results.labs)
    is_listed |= np.isin(labs, [stay.run_lab(result.lab) for result in stay.unusable])
    if own_labs_only and may_start_episode(np.where(is_listed, 0, np.nan)[None], labs)[0]:
        labs = np.array(labs)[is_listed].tolist()
    return Orders(list(labs), _other_tests_of_last_day(stay))


def _spelled_out(name: str, stay: Stay) -> list[str]:
    if labs := labs_named(name, stay.measures, stay.catalogue):
        return labs
    # A blank may part two orders, as in "CBC BMP", or the words of one.
    by_word = [labs_named(word, stay.measures, stay.catalogue) for word in re.split(r"[\s+/]+", name)]
    if all(by_word):
        return [lab for labs in by_word for lab in labs]
    return [name[:_LONGEST_NAME]]


def _other_tests_of_last_day(stay: Stay) -> list[str]:
    """Name the blood tests of the stay's last 24 hours that none of the run's panels reports."""
    seconds, measure, _ = stay.entries.where(stay.measures.needs_blood[stay.entries.labs])
    last_result = stay.run_results.seconds.max(initial=-np.inf)
    names = [stay.measures.names[index] for index in np.unique(measure[seconds > last_result - DAY])]
    return [name for name in names if panel_of(name, stay) not in stay.catalogue.panels]


def panel_of(test: str, stay: Stay) -> str:
    """Name the panel that reports a test, in the run's spelling. Any other test is an order of its own."""
    limits, measures = stay.labs.limits, stay.measures
    if stay.run_lab(test) in stay.catalogue.names:
        return stay.catalogue[stay.run_lab(test)].panel
    panel = limits[test].panel if test in limits.names else None
    if test in measures.names:
        panel = panel or measures[test].comes_with
    if not panel:
        return test
    return next((own for own in stay.catalogue.panels if panel_key(own) == panel_key(panel)), panel)


def tube_of(test: str, stay: Stay) -> str:
    """Name the tube that a test is usually run on. An unknown test counts as any other blood test."""
    measures = stay.measures
    return measures[test if test in measures.names else OTHER_BLOOD_TEST].tube or CHEMISTRY
