"""From a source's files to cleaned stays, split by patient."""

from ..common.errors import DrawlessError
from ..common.settings import Settings, unknown
from .cache import fingerprint
from .catalogue import CATALOGUE, SEXES, Catalogue, Lab
from .cleaning import clean_result
from .cohort import RACES, Cohort, is_dense
from .data_settings import DataSettings
from .draws import build_draws
from .fetch import OPEN_SETS, fetch
from .labs import VITALS
from .load import flow, load_as_stored, load_cohort, load_for_model, load_with_twins
from .readers.export import Rows, read_rows
from .readers.times import read_time
from .series import TimeSeries
from .split import Split, folds, in_split, require_splittable, split
from .summary import describe, summary

__all__ = [
    "CATALOGUE",
    "OPEN_SETS",
    "RACES",
    "SEXES",
    "VITALS",
    "Catalogue",
    "Cohort",
    "DataSettings",
    "DrawlessError",
    "Lab",
    "Rows",
    "Settings",
    "Split",
    "TimeSeries",
    "build_draws",
    "clean_result",
    "describe",
    "fetch",
    "fingerprint",
    "flow",
    "folds",
    "in_split",
    "is_dense",
    "load_as_stored",
    "load_cohort",
    "load_for_model",
    "load_with_twins",
    "read_rows",
    "read_time",
    "require_splittable",
    "split",
    "summary",
    "unknown",
]
