"""An experiment's config and its sections."""

from ...cohorts.savings import Savings
from .config import BUILT_IN, Config, Provenance, advising_predictor, load_config, resolve, run_config
from .risk import Risk
from .studies import DailySettings, DeteriorationSettings, MortalitySettings, OrdersSettings

__all__ = [
    "BUILT_IN",
    "Config",
    "DailySettings",
    "DeteriorationSettings",
    "MortalitySettings",
    "OrdersSettings",
    "Provenance",
    "Risk",
    "Savings",
    "advising_predictor",
    "load_config",
    "resolve",
    "run_config",
]
