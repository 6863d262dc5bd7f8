"""Panels, the orders that a laboratory runs and bills whole: their usual names, and a hospital's own."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import NonNegativeFloat, model_validator

from ..common.settings import Settings, unknown
from .catalogue import Catalogue
from .labs import KNOWN_LABS
from .measures import MeasureTable, plain_name
from .names import Name, Names

MAX_PANELS = 16


class UsualPanel(NamedTuple):
    """A panel that is known by name.

    Attributes:
        price: A round figure in US dollars, for illustration.
        names: Its other names, separated by commas. Letter case and punctuation do not matter.
        parts: The default panels that it joins, if it is not a default panel itself.
    """

    price: float
    names: str = ""
    parts: tuple[str, ...] = ()


USUAL_PANELS = {
    "basic": UsualPanel(
        8.5,
        "BMP, basic metabolic panel, basic panel, U&E, U&Es, U and E, urea and electrolytes, UEC, EUC, "
        "chem 7, chem 8",
    ),
    "calcium": UsualPanel(5),
    "magnesium": UsualPanel(6.5),
    "phosphate": UsualPanel(4.5),
    "blood count": UsualPanel(6.5, "CBC, FBC, FBE, complete blood count, full blood count, hemogram"),
    "coagulation": UsualPanel(10, "coag, coags, coagulation panel, coagulation screen, clotting screen"),
    "liver": UsualPanel(8, "LFT, LFTs, liver panel, liver function tests, hepatic function panel"),
    "lactate": UsualPanel(11.5),
    "comprehensive": UsualPanel(10.5, "CMP, comprehensive metabolic panel, chem 14", ("basic", "liver")),
}

_BY_SPELLING = {
    plain_name(spelling): name
    for name, panel in USUAL_PANELS.items()
    for spelling in (name, *filter(None, panel.names.split(",")))
}
# Each is reported with the other, and a cohort mostly holds only one of them.
_TWINS = {"Hgb": "Hct", "Hct": "Hgb"}


class Panel(Settings):
    """An entry of `data.panels`. A plain list stands for its `labs`.

    Attributes:
        labs: Its labs, or default panels whose labs it takes over. A usual panel may leave them out.
        tube: The tube that it is run on. By default that is the tube of its first lab.
        price: What one order costs.
    """

    labs: Names | None = None
    tube: Name | None = None
    price: NonNegativeFloat | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _from_list(cls, given: Any, validate: Any) -> Any:
        return validate({"labs": given} if isinstance(given, list | tuple | str | None) else given)


def panel_key(name: str) -> str:
    """Return what all the names of one panel have in common, such as "blood count" for CBC and FBC."""
    return _BY_SPELLING.get(plain_name(name), plain_name(name))


def default_labs_of(panel: str, measures: Iterable[Any]) -> list[str]:
    """List those of some labs or measures that are in a panel, or in its parts, under any of its names."""
    key = panel_key(panel)
    keys = {key, *(USUAL_PANELS[key].parts if key in USUAL_PANELS else ())}
    return [measure.name for measure in measures if measure.panel and panel_key(measure.panel) in keys]


def labs_in_panel(name: str, catalogue: Catalogue) -> list[str]:
    """List the labs that an order for a panel asks for. The list is empty if `name` is no panel's.

    Args:
        name: Any name of the panel.
        catalogue: A run's labs. If it has that panel, its labs are the answer. Otherwise they are the
            panel's usual ones, whether the run has them or not.
    """
    for panel in catalogue.panels:
        if panel_key(panel) == panel_key(name):
            return list(catalogue.labs_of(panel))
    # Glucose and Hct come with their panels, and matter only to a run that decides them.
    usual = default_labs_of(name, KNOWN_LABS)
    return [lab for lab in usual if lab in catalogue.names or not KNOWN_LABS[lab].comes_with]


def labs_named(name: str, measures: MeasureTable, catalogue: Catalogue) -> list[str]:
    """List the blood test that `name` spells, or else the labs of the panel. Empty if it is neither."""
    index = measures.find(name)
    if measures.is_lab[index] or measures.needs_blood[index]:
        return [measures[index].counts_as or measures[index].name]
    return labs_in_panel(name, catalogue)


def panel_of_each_lab(measures: MeasureTable, panels: Mapping[str, Panel]) -> dict[str, str]:
    """Name each lab's panel, once a hospital's `panels` have taken their labs from the default ones.

    A lab that is not listed keeps its default panel. If that panel was defined anew without it, it becomes
    an order of its own.

    Raises:
        ValueError: A panel names an unknown lab, a lab is in two panels, or there are too many.
    """
    names: dict[str, str] = {}
    listed: dict[str, str] = {}
    for name, panel in panels.items():
        if (first := names.setdefault(panel_key(name), name)) != name:
            raise ValueError(f"panels: '{first}' and '{name}' are the same panel; keep one")
        for lab in _labs_listed(name, panel, measures):
            if listed.setdefault(lab, name) != name:
                raise ValueError(
                    f"panels: {lab} is in both '{listed[lab]}' and '{name}'; list it in the one that is "
                    "ordered most often"
                )
    listed = {_TWINS[lab]: name for lab, name in listed.items() if lab in _TWINS} | listed

    assigned = {}
    for measure in measures:
        if measure.name in listed:
            assigned[measure.name] = listed[measure.name]
        elif measure.panel and panel_key(measure.panel) in map(panel_key, panels):
            assigned[measure.name] = {"Ca": "calcium", "Hct": "Hgb"}.get(measure.name, measure.name)
        elif measure.panel:
            assigned[measure.name] = names.setdefault(panel_key(measure.panel), measure.panel)
    if (count := len(set(assigned.values()))) > MAX_PANELS:
        raise ValueError(f"the labs are in {count} panels, and {MAX_PANELS} is the most; join some of them")
    return assigned


def _labs_listed(name: str, panel: Panel, measures: MeasureTable) -> list[str]:
    """Spell out the labs of an entry of `data.panels`."""
    if not panel.labs:
        if labs := default_labs_of(name, measures):
            return labs
        raise ValueError(
            f"panels: '{name}' has no lab; list its labs, and add any new one to `data.add_labs`"
        )
    labs = []
    for entry in panel.labs:
        index = measures.find(entry)
        if measures.is_lab[index]:
            labs.append(measures[index].counts_as or measures[index].name)
        elif of_panel := default_labs_of(entry, measures):
            labs += of_panel
        elif measures.needs_blood[index] or default_labs_of(entry, KNOWN_LABS):
            raise ValueError(f"panels: '{name}' lists '{entry}', which must first be in `data.add_labs`")
        else:
            known = [measure.name for measure in measures if measure.panel]
            raise ValueError(f"panels: '{name}' lists an {unknown('lab', entry, known)}")
    return labs
