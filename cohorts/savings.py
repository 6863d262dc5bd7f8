"""The prices and tubes that savings are counted in."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import NonNegativeFloat

from ..common.errors import DrawlessError
from ..common.settings import Settings, unknown
from .catalogue import Catalogue
from .labs import default_tube
from .measures import BLOOD_GAS, CHEMISTRY, CITRATE, HAEMATOLOGY
from .panels import USUAL_PANELS, Panel, panel_key

TUBE_MILLILITRES = {CHEMISTRY: 5, HAEMATOLOGY: 4, CITRATE: 3, BLOOD_GAS: 2}
"""What each of the usual tubes holds."""
UNLISTED_PRICE, UNLISTED_MILLILITRES = 6.0, 4.0
"""For a panel or tube of a hospital's own that is given none."""


class Tube(Settings):
    """A blood tube: the panels that are run on it, and how much it holds."""

    panels: tuple[str, ...] = ()
    millilitres: NonNegativeFloat


_PRICES = {name: float(panel.price) for name, panel in USUAL_PANELS.items()}
_USUAL_PANELS_IN = {
    CHEMISTRY: ("basic", "calcium", "magnesium", "phosphate", "liver"),
    HAEMATOLOGY: ("blood count",),
    CITRATE: ("coagulation",),
    BLOOD_GAS: ("lactate",),
}
_TUBES = {
    name: Tube(panels=panels, millilitres=TUBE_MILLILITRES[name]) for name, panels in _USUAL_PANELS_IN.items()
}


class Savings(Settings):
    """The prices and tubes that savings are counted in. The defaults are round figures for illustration.

    Attributes:
        currency: The prices' currency, as the report names it.
        prices: By panel, under any of its names.
        tubes: By the tube's name.
    """

    currency: str = "USD"
    prices: dict[str, NonNegativeFloat] = _PRICES
    tubes: dict[str, Tube] = _TUBES

    def require_known_panels(self, own: Iterable[str]) -> None:
        """Refuse a panel's name that is neither a usual one nor one of a config's `own`."""
        known = list(dict.fromkeys([*USUAL_PANELS, *own]))
        for panel in (*self.prices, *(panel for tube in self.tubes.values() for panel in tube.panels)):
            if panel_key(panel) not in map(panel_key, known):
                raise DrawlessError(f"savings: {unknown('panel', panel, known)}")

    def for_labs(self, catalogue: Catalogue, defined: Mapping[str, Panel] = {}) -> Self:
        """Work out the price and the tubes of each of a catalogue's panels.

        Args:
            catalogue: A run's labs.
            defined: Its `data.panels`. A price there yields only to one here that is not the default.

        Returns:
            Savings that name exactly the catalogue's panels, in its spelling, and the tubes that they need.
        """
        by_key = {panel_key(name): panel for name, panel in defined.items()}
        prices = _PRICES | {key: panel.price for key, panel in by_key.items() if panel.price is not None}
        for name, price in self.prices.items():
            if price != _PRICES.get(name):
                prices[panel_key(name)] = price

        panels_in: dict[str, list[str]] = {}
        unplaced = []
        for panel in catalogue.panels:
            key = panel_key(panel)
            tubes = [name for name, tube in self.tubes.items() if key in map(panel_key, tube.panels)]
            if key in by_key and (own_tube := by_key[key].tube):
                tubes = [own_tube]
            for tube in tubes:
                panels_in.setdefault(tube, []).append(panel)
            if not tubes:
                unplaced.append(panel)
        for panel in unplaced:
            usual = default_tube(catalogue.labs_of(panel)[0])
            for tube in tubes_serving_as(usual, panels_in, catalogue)[:1] or [usual]:
                panels_in.setdefault(tube, []).append(panel)

        volumes = {name: tube.millilitres for name, tube in (_TUBES | self.tubes).items()}
        return type(self)(
            currency=self.currency,
            prices={panel: prices.get(panel_key(panel), UNLISTED_PRICE) for panel in catalogue.panels},
            tubes={
                name: Tube(panels=tuple(panels), millilitres=volumes.get(name, UNLISTED_MILLILITRES))
                for name, panels in panels_in.items()
            },
        )


def tubes_serving_as(usual: str, panels_in: Mapping[str, Iterable[str]], catalogue: Catalogue) -> list[str]:
    """Find the tubes that a test may be run on, whatever a hospital calls them.

    Args:
        usual: The test's default tube.
        panels_in: The panels of each of the hospital's tubes.
        catalogue: The panels' labs.

    Returns:
        The tube of that name if there is one, or else those that hold a lab with the same default tube.
    """
    if usual in panels_in:
        return [usual]
    return [
        tube
        for tube, panels in panels_in.items()
        if any(default_tube(lab) == usual for panel in panels for lab in catalogue.labs_of(panel))
    ]
