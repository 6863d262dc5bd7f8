"""The settings of a source, and their checks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_serializer,
    field_validator,
    model_validator,
)

from ..common.errors import DrawlessError
from ..common.overrides import validated
from ..common.settings import Settings, unknown
from . import added_labs
from .added_labs import AddedLab
from .catalogue import Catalogue, Lab
from .cohort import SYNTHETIC, Cohort
from .export_columns import Columns
from .labs import MEASURES
from .measures import Measure, MeasureTable
from .memory_path import InMemory, MemoryPath
from .names import Name
from .panels import Panel, panel_of_each_lab
from .ranges import Ranges
from .source_list import READING_KEYS, SourceList, short_name, with_source_list

LAB_KEYS = {"ranges", "add_labs", "panels"}
"""The keys of `data` that define the labs, and not how a source is read."""


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone '{name}'; write it as in America/Chicago") from None


def _absolute_paths(given: Any) -> Any:
    paths = [given] if isinstance(given, str | Path) else given or ()
    if not (isinstance(paths, list | tuple) and all(isinstance(path, str | Path) for path in paths)):
        raise ValueError("give a list of paths")
    return [str(Path(path).expanduser().resolve()) for path in paths]


class DataSettings(Settings):
    """The `data` section of a config: which source, how to read it and which stays to keep."""

    path: str | None = None
    """A folder, archive or table, or from Python a DataFrame or a `Cohort`. None is the synthetic cohort.

    A list of them, or of mappings with a `path` each, is pooled: see `SourceList`.
    """
    synthetic_patients: int = Field(default=2000, ge=1, le=1_000_000)
    adults: bool = True
    """Leave out stays whose age is given and is not clearly 18 or more."""
    emergency_only: bool = False
    """Leave out admissions that are known not to be emergencies."""
    icu_only: bool = False
    """Keep only what was measured in an ICU."""
    without_patients_of: Annotated[tuple[str, ...], BeforeValidator(_absolute_paths)] = ()
    """Other sources, such as those kept for validation. Patients who are in them too are left out."""
    ranges: dict[str, Ranges] = Field(default_factory=dict)
    """By lab."""
    add_labs: Annotated[dict[str, AddedLab], BeforeValidator(added_labs.by_name)] = Field(default={})
    """More labs to decide, by name. It may be written as a list, such as `[INR, Glucose]`."""
    panels: dict[Name, Panel] = Field(default_factory=dict)
    """A hospital's own panels, by name. They take their labs from the default ones."""
    patients: str | None = None
    """A second table, with one row a patient or stay."""
    columns: Columns = Columns()
    labs: dict[Annotated[str, BeforeValidator(str)], str | None] = Field(default_factory=dict)
    """For your name or code of a lab: ours, or None to leave it out."""
    units: dict[str, str] = Field(default_factory=dict)
    """By lab, the unit of the values that come without one, or with one that is not known."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February. Needed only where no date shows it."""
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """The hospital's, such as America/Chicago. It gives the time of day where a source writes UTC."""

    @field_validator("path", "patients", mode="wrap")
    @classmethod
    def _path_as_text(cls, given: Any, as_text: Callable[[Any], str | None]) -> str | None:
        if isinstance(given, InMemory | MemoryPath | SourceList):
            return MemoryPath(given) if isinstance(given, InMemory) else given
        return as_text(str(given) if isinstance(given, Path) else given)

    @field_serializer("path", mode="wrap")
    def _path_as_given(self, path: str | None, as_text: Callable[[Any], Any]) -> Any:
        if not isinstance(path, SourceList):
            return as_text(path)
        entries = []
        for entry, own in zip(path.entries, self.sources().values(), strict=True):
            # As plain values, whatever they were given as.
            entries.append(entry | own.model_dump(include=set(entry) & set(READING_KEYS), exclude_unset=True))
        return entries

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, given: Any) -> Any:
        """Read a list as several sources, and give a cohort the labs that it was loaded with."""
        if isinstance(given, list | tuple):
            given = {"path": given}
        if isinstance(given, dict) and isinstance(given.get("path"), list | tuple):
            given = with_source_list(given)
        if not (isinstance(given, dict) and isinstance(cohort := given.get("path"), Cohort)):
            return given
        usual = cls(**cohort.lab_settings).catalogue().labs
        if not given.keys() & LAB_KEYS and any(lab not in usual for lab in cohort.catalogue):
            raise ValueError("the cohort's labs were changed by hand: give the changes under `data.ranges`")
        return cohort.lab_settings | given

    @model_validator(mode="after")
    def _names_and_bounds_hold(self) -> Self:
        measures = self.measures()
        for name in (*self.labs.values(), *self.units):
            if name is not None and measures.find(name) < 0:
                raise ValueError(unknown("lab", name, list(measures.names)))
        for name, unit in self.units.items():
            _require_unit(name, unit, measures[measures.find(name)])
        labs = list(panel_of_each_lab(measures, self.panels))
        for name, ranges in self.ranges.items():
            if name not in labs:
                raise ValueError(unknown_lab(name, labs))
            _require_unit(name, ranges.unit, measures[name])
            ranges.applied_to(Lab.from_measure(measures[name]), measures)
        self.sources()
        return self

    @property
    def names(self) -> tuple[str, ...]:
        """The short name of each source, which shows no folder above it."""
        if isinstance(self.path, SourceList):
            return self.path.names
        return (short_name(self.path) or "the given data",) if self.path else (SYNTHETIC,)

    def sources(self) -> dict[str, Self]:
        """Return by its name the settings that read each source of a list alone. Empty without a list."""
        sources = {}
        for entry in self.path.entries if isinstance(self.path, SourceList) else ():
            own = {key: entry[key] for key in ("path", *READING_KEYS) if key in entry}
            shared = self.without_labs(entry.get("undecided", ()))
            sources[entry["name"]] = validated(type(self), dict(shared) | own, f"data: {entry['name']}")
        return sources

    def without_labs(self, added: Collection[str]) -> Self:
        """Return settings that read the same but for some `added` labs. They lack the hospital's panels."""
        add_labs = {lab: each for lab, each in self.add_labs.items() if lab not in added}
        # Hct is a lab wherever there is no Hgb.
        ranges = {lab: each for lab, each in self.ranges.items() if lab not in added or lab == "Hct"}
        return self.model_copy(update={"add_labs": add_labs, "ranges": ranges, "panels": {}})

    def require_sound_ranges(self) -> None:
        """Refuse ranges that are implausible for their lab, or out of order.

        This is no part of validation, since a stored run must open with the ranges that it has.
        """
        for name, definition in self.add_labs.items():
            if fault := next(added_labs.faults(name, definition), None):
                raise DrawlessError(f"data.add_labs.{name}: {fault}")
        for name, ranges in self.ranges.items():
            if fault := next(ranges.faults(name, self.measures()), None):
                raise DrawlessError(f"data.ranges.{name}: {fault}")

    def for_labs(self, labs: Collection[str], defined: Mapping[str, AddedLab] = {}) -> Self:
        """Return the settings that read a model's `labs`, and for a model of Hct alone, Hct even beside Hgb.

        Args:
            labs: The model's labs.
            defined: The `add_labs` of the model's run. They apply where these settings give no definition.
        """
        # A model of both has added Hct already, or has learned each from the sources whose own it is.
        needed = defined if "Hgb" in labs else {"Hct": AddedLab(), **defined}
        inherited = {lab: each for lab, each in needed.items() if lab in labs}
        own = {lab: each for lab, each in self.add_labs.items() if each != AddedLab() or lab not in inherited}
        if inherited | own == self.add_labs:
            return self
        return validated(type(self), dict(self) | {"add_labs": inherited | own}, "data")

    def measures(self) -> MeasureTable:
        """Return the measures to read. Readers, cleaning and `catalogue` all take them from here."""
        return added_labs.with_added_labs(MEASURES, self.add_labs) if self.add_labs else MEASURES

    def catalogue(self) -> Catalogue:
        """Return every lab of `measures`, with the hospital's own ranges and panels."""
        measures = self.measures()
        panels = panel_of_each_lab(measures, self.panels)
        labs = (Lab.from_measure(replace(measures[name], panel=panel)) for name, panel in panels.items())
        return Catalogue(self.ranges.get(lab.name, Ranges()).applied_to(lab, measures) for lab in labs)


def unknown_lab(name: str, labs: Collection[str]) -> str:
    """Say that `name` is none of `labs`, and that it can be added if it is a known blood test."""
    index = MEASURES.find(name)
    if MEASURES.is_other[index] and MEASURES.needs_blood[index] and MEASURES.names[index] not in labs:
        return f"'{name}' is not one of the labs; add it with `data.add_labs`"
    return unknown("lab", name, list(labs))


def _require_unit(name: str, unit: str | None, measure: Measure) -> None:
    if unit is not None and measure.factor(unit) is None:
        raise ValueError(unknown(f"unit of {name}", unit, list(measure.units)))


Source = DataSettings | str | Path | InMemory | Sequence[Any] | None


def as_settings(source: Source) -> DataSettings:
    """Return the settings for a path, or for None the synthetic cohort's. Settings pass unchanged."""
    return source if isinstance(source, DataSettings) else DataSettings.model_validate({"path": source})
