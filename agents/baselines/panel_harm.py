"""Weighing each panel's expected harm against what omitting it really saves."""

import numpy as np
from pydantic import Field

from ...cohorts import Catalogue
from ...cohorts.savings import Savings, tubes_serving_as
from ...common.settings import Settings
from ...envs import Observation

# Neither may be zero, since each divides the other.
_LEAST_HARM, _LEAST_PRICE = 1e-9, 1e-3


class HarmWeights(Settings):
    """How much it matters to hide each kind of important result."""

    action_limit: float = Field(default=5, ge=0, le=1e6)
    sharp_change: float = Field(default=5, ge=0, le=1e6)
    critical: float = Field(default=25, ge=0, le=1e6)

    def expected(self, observation: Observation) -> dict[str, np.ndarray]:
        """Compute the (stays, labs) expected harm of omitting each lab, by its kind."""
        return {
            "action_limit": self.action_limit * observation.p_action,
            "sharp_change": self.sharp_change * observation.p_change,
            "critical": self.critical * observation.p_critical,
        }


class Bonus(Settings):
    """What it is worth to spare a tube or a needle, as a multiple of the mean price of a panel."""

    tube: float = Field(default=0.1, ge=0, le=1e3)
    needle: float = Field(default=0.5, ge=0, le=1e3)


class PanelScale:
    """The prices, tubes and bonuses that a panel's harm is weighed against.

    Args:
        catalogue: The labs and their panels.
        savings: The prices and tubes. A panel that they do not name has the default ones.
        bonus: What a tube and a needle are worth.

    Attributes:
        prices: (panels,) as multiples of the mean of the given prices, so that no currency changes a setting.
        in_tube: (tubes, panels) whether the panel is run on the tube.
    """

    def __init__(self, catalogue: Catalogue, savings: Savings, bonus: Bonus) -> None:
        self.catalogue, self.bonus = catalogue, bonus
        own = savings.for_labs(catalogue)
        prices = np.array([own.prices[panel] for panel in catalogue.panels], np.float32)
        mean_price = float(np.mean(list(savings.prices.values()))) or 1
        self.prices = np.maximum(prices / mean_price, _LEAST_PRICE)
        self._panels_in = {name: tube.panels for name, tube in own.tubes.items()}
        self.in_tube = np.array([np.isin(catalogue.panels, panels) for panels in self._panels_in.values()])
        self._in_panel = catalogue.in_panel.astype(np.float32)

    def break_even(self, harm: np.ndarray, observation: Observation) -> np.ndarray:
        """Find the harm for each unit of price above which the best choice of panels omits each lab.

        Args:
            harm: (stays, labs) the expected harm of omitting each lab.
            observation: Says which labs are ordered and free, and which tubes other tests need.

        Returns:
            (stays, labs) scores, alike within a panel, and infinite where a guard has claimed the panel.
        """
        is_ordered = observation.ordered @ self._in_panel > 0
        is_claimed = (observation.ordered - observation.free) @ self._in_panel > 0
        panel_harm = np.maximum((harm * observation.ordered) @ self._in_panel, _LEAST_HARM)
        ratio = panel_harm / self.prices

        tube_needed, needle_needed = self._needed_anyway(observation)
        for on_tube, needed in zip(self.in_tube, tube_needed, strict=True):
            can_spare = ~needed & ~(is_claimed & on_tube).any(axis=1)
            ratio = _with_bonus(ratio, panel_harm, is_ordered & on_tube, self.bonus.tube * can_spare)
        can_spare = ~needle_needed & ~is_claimed.any(axis=1)
        ratio = _with_bonus(ratio, panel_harm, is_ordered, self.bonus.needle * can_spare)
        return np.where(is_claimed, np.inf, ratio).astype(np.float32).take(self.catalogue.panel_of, axis=1)

    def _needed_anyway(self, observation: Observation) -> tuple[np.ndarray, np.ndarray]:
        """Tell which (tubes, stays) tubes and (stays,) needles the undecided tests keep in."""
        tubes, stays = list(self._panels_in), len(observation.free)
        tube_needed, needle_needed = np.zeros((len(tubes), stays), bool), np.zeros(stays, bool)
        for usual_tube, needed in (observation.other_tubes or {}).items():
            needle_needed |= needed
            for tube in tubes_serving_as(usual_tube, self._panels_in, self.catalogue):
                tube_needed[tubes.index(tube)] |= needed
        return tube_needed, needle_needed


def _with_bonus(ratio: np.ndarray, harm: np.ndarray, members: np.ndarray, bonus: np.ndarray) -> np.ndarray:
    """Lower the break-even ratios of a group of panels, by a bonus that is earned only if all are omitted.

    The whole group goes once the bonus covers the losses of those members that would not go on their own.

    Args:
        ratio: (stays, panels) harm over worth, where the worth includes any share of an earlier bonus.
        harm: (stays, panels) the expected harm.
        members: (stays, panels) the ordered panels of the group.
        bonus: (stays,) in units of price, and 0 where it cannot be earned.
    """
    if not bonus.any():
        return ratio
    worst_first = np.argsort(-ratio, axis=1)
    harms, worths = (
        np.take_along_axis(each * members, worst_first, axis=1).cumsum(axis=1)
        for each in (harm, harm / ratio)
    )
    whole_group = (harms / np.maximum(worths + bonus[:, None], _LEAST_PRICE)).max(axis=1, keepdims=True)
    return np.where(members & (bonus[:, None] > 0), np.minimum(ratio, whole_group), ratio)
