"""A cohort: cleaned stays in one shape, whatever format they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..common.errors import DrawlessError
from .catalogue import CATALOGUE, Catalogue
from .draws import with_hourly_results
from .long_table import long_table
from .other_tests import OtherTests, no_other_tests
from .series import TimeSeries
from .stay_times import source_times

RACES = ("white", "black", "hispanic", "asian", "other", "unknown")
"""A stay's `race` is an index into this."""

SERIES = ("draws", "vitals", "other_labs")
"""The fields of a `Cohort` that are time series."""

SYNTHETIC = "synthetic"
"""The `format` of the synthetic cohort."""


def is_dense(values: np.ndarray, lab_count: int) -> np.ndarray:
    """Tell which draws hold half of the labs or more. An episode starts at the first such draw.

    Args:
        values: (draws, labs) with NaN for no result.
        lab_count: The number of labs of which half are needed.

    Returns:
        (draws,) whether each draw is dense.
    """
    return 2 * np.isfinite(values).sum(axis=1) >= lab_count


def may_start_episode(values: np.ndarray, labs: Sequence[str]) -> np.ndarray:
    """Tell which draws hold half of the labs, or half of the built-in ones among them.

    Added labs are often rare. They can only bring an episode's start forward, and so cost no stay.

    Args:
        values: (draws, labs) with NaN for no result.
        labs: The labs' names.

    Returns:
        (draws,) whether each draw is dense.
    """
    built_in = [lab in CATALOGUE.names and not (lab == "Hct" and "Hgb" in labs) for lab in labs]
    dense = is_dense(values, len(labs))
    if any(built_in) and not all(built_in):
        dense |= is_dense(values[:, built_in], sum(built_in))
    return dense


@dataclass(frozen=True, eq=False)
class Cohort:
    """Stays, with all times in hours since each stay's first lab result.

    `stays` has one row a stay, indexed from 0, with these columns. NaN means that the source does not say.

    | Column | Holds |
    |---|---|
    | `patient_id`, `stay_id` | the source's own ids, as text |
    | `sex`, `race` | int8 indices into `SEXES` and `RACES` |
    | `age` | years; -1 for one that is given but is not clearly an adult's or a child's |
    | `emergency`, `died` | 1.0 or 0.0; `died` is death in hospital |
    | `start`, `end` | the hours at which the record begins and ends |
    | `sepsis_onset`, `icu_transfer` | the hour of the event (from a ward, for a transfer); inf for never |
    | `clock` | the local hour of day, from 0 up to 24, at the stay's hour 0 |
    | `origin`, `origin_clock`, `utc_lead` | hour 0 as the source's second, its `Clock` and its zone's lead |
    | `row_hours` | 1 where a draw is a row of an hourly table, and so lies somewhere in the next hour; or 0 |

    A cohort of several sources has ids of the form `NAME/ID`, and these columns too.

    | Column | Holds |
    |---|---|
    | `source` | the source's short name |
    | `source_patient_id`, `source_stay_id` | the source's own ids |
    | `split_id` | the id that the split goes by, so that it is the same as in the source alone |
    """

    format: str
    catalogue: Catalogue
    stays: pd.DataFrame
    draws: TimeSeries
    """One row a draw, one column a lab of `catalogue`. NaN means not ordered."""
    vitals: TimeSeries
    """Hourly means, each stamped with the end of its hour, which is when it is known."""
    other_labs: TimeSeries
    """Hourly means, stamped like `vitals`, of the labs and other measures outside the catalogue."""
    icu: pd.DataFrame | None = None
    """`stay, start, end` of each spell in an ICU. None where the source does not say."""
    codes: pd.DataFrame | None = None
    """`stay, kind, code`: each stay's distinct codes of kind `diagnosis`, `drug` and `test`."""
    dropped: dict[str, int] = field(default_factory=dict)
    """How many of the source's results were left out, by reason."""
    unread: tuple[str, ...] = ()
    """The tests, columns and files of a user's own export that were not recognised."""
    inventory: pd.DataFrame | None = None
    """Of a user's own export, one row for each `kind` ("column", "test" or "table") and `name`: what it was
    `taken_for` ("" if unused), a `note`, and where they were counted its `rows` and, up to 20, `patients`."""
    unmatched: tuple[str, ...] = ()
    """A message for each entry of `data.labs` and `data.units` that matched nothing in the source."""
    doubted: tuple[str, ...] = ()
    """A message for each of the other labs that was left out, since its values do not fit its unit."""
    times_of_day: bool = True
    """False where the source has dates only. A day is then one draw, of each lab's most dangerous value."""
    other_tests: OtherTests | None = None
    """The blood tests that are no lab of `catalogue`, by draw. None is the same as none having been taken."""
    stays_without_labs: int = 0
    """How many of the source's stays had no usable lab result, and so are in no cohort."""
    lab_settings: dict[str, Any] = field(default_factory=dict)
    """The `ranges`, `add_labs` and `panels` that it was loaded with, which a run on it takes over."""

    def __len__(self) -> int:
        return len(self.stays)

    @property
    def synthetic(self) -> bool:
        """Whether the patients are made up."""
        return self.format == SYNTHETIC

    @property
    def patients(self) -> int:
        """The number of distinct patients."""
        return len(self.stays["patient_id"].unique())

    @property
    def results(self) -> int:
        """The number of lab results in all draws."""
        return int(np.count_nonzero(~np.isnan(self.draws.values)))

    def to_frame(self) -> pd.DataFrame:
        """Return the labs and vital signs as a long table, which `load_cohort` reads back as the same draws.

        Returns:
            One row a result: `patient_id, stay_id, hours, lab, value, unit, sex, age, race, emergency, died`.
            A draw with other blood tests has a row without a value for them, which counts as a blood gas or
            a chemistry tube. The other labs' values, the time of day, ICU times and codes are left out.
        """
        stays = self.stays.assign(race=np.array(RACES)[self.stays["race"]])
        return long_table(stays, self.catalogue, self.draws, self.vitals, self.other_tests)

    def source_times(self, stay: np.ndarray, hours: np.ndarray) -> np.ndarray:
        """Write times so that a reviewer finds them in the source.

        Args:
            stay: (times,) positions of stays.
            hours: (times,) since each stay's hour 0.

        Returns:
            (times,) texts: "2024-02-01 06:10", with its zone if the source has zones; a date alone where
            the source has no more; and otherwise the hours since the source's own start, as in "31.5 h".
        """
        return source_times(self.stays.iloc[stay], np.asarray(hours, float))

    @property
    def undecided(self) -> OtherTests:
        """`other_tests`, as an empty record where the cohort has none."""
        return self.other_tests or no_other_tests(self.draws)

    @property
    def shows_other_tests(self) -> bool:
        """Whether the source holds any blood test beyond the labs and what their panels report."""
        return any(not test.comes_with for test in self.undecided.tests)

    def needle_needed(self) -> np.ndarray:
        """Tell (draws,) whether a blood test is left in each draw even if all of its labs are omitted."""
        return self.undecided.ordered_apart(self.draws).sum(axis=1) > 0

    def select(self, stays: np.ndarray) -> Self:
        """Pick some of the stays.

        Args:
            stays: A (stays,) mask, or an array of distinct positions.

        Returns:
            A cohort of those stays, numbered from 0.
        """
        kept = np.arange(len(self))[stays]
        position = np.full(len(self), -1)
        position[kept] = np.arange(len(kept))

        def renumbered(table: pd.DataFrame | None) -> pd.DataFrame | None:
            if table is None:
                return None
            table = table.assign(stay=position[table["stay"].to_numpy()])
            return table.loc[table["stay"] >= 0].sort_values("stay", kind="stable", ignore_index=True)

        table = self.stays.iloc[kept].reset_index(drop=True)
        series = {name: getattr(self, name).select(kept) for name in SERIES}
        tables = {"stays": table, "icu": renumbered(self.icu), "codes": renumbered(self.codes)}
        other_tests = self.other_tests and self.other_tests.select(kept)
        return replace(self, other_tests=other_tests, **tables, **series)

    def with_labs(self, catalogue: Catalogue) -> Self:
        """Return the same stays on another catalogue's labs, without the draws that then hold nothing.

        A lab that `catalogue` lacks was taken all the same, so it becomes one of the `other_tests`, and its
        values join the `other_labs`.
        """
        for lab in catalogue:
            if lab.name in self.catalogue.names and (unit := self.catalogue[lab.name].unit) != lab.unit:
                raise DrawlessError(
                    f"{lab.name} is in '{unit}' in the data, and in '{lab.unit}' in the model"
                )
        other_tests, other_labs = self.other_tests, self.other_labs
        left_out = [name for name in self.draws.names if name not in catalogue.names]
        undecided = self.draws.with_columns(tuple(left_out))
        if not np.isnan(undecided.values).all():
            other_tests = self.undecided.with_labs_undecided(self.draws, self.catalogue, left_out)
            row_hours = np.broadcast_to(np.asarray(self.stays.get("row_hours", 0), float), len(self))
            other_labs = with_hourly_results(other_labs, undecided, row_hours)
        draws = self.draws.with_columns(catalogue.names)
        has_result = np.isfinite(draws.values).sum(axis=1) > 0
        draws = draws.where(has_result)
        return replace(self, catalogue=catalogue, draws=draws, other_tests=other_tests, other_labs=other_labs)

    def episodes(self) -> Self:
        """Trim the stays to what a run replays.

        Returns:
            Each stay from its first dense draw (see `may_start_episode`), if two draws or more remain.
            The labs that count are those of which the stay's own source has results.
        """
        values, offsets = self.draws.values, self.draws.offsets
        may_start = np.zeros(len(values), bool)
        for rows in self._draws_by_source():
            own = values[rows]
            measured = np.isfinite(own).any(axis=0)
            labs = np.array(self.draws.names)[measured].tolist()
            may_start[rows] = may_start_episode(own if measured.all() else own[:, measured], labs)
        dense = np.flatnonzero(may_start)
        starts = np.append(dense, len(values))[np.searchsorted(dense, offsets[:-1])]
        lengths = np.maximum(offsets[1:] - starts, 0)
        trimmed = self.narrowed("before the first dense draw", draws=self.draws.spans(starts, lengths))
        return trimmed.without(lengths < 2, "stay with one draw")

    def _draws_by_source(self) -> list[np.ndarray | slice]:
        if "source" not in self.stays:
            return [slice(None)]
        source, names = pd.factorize(self.stays["source"])
        of_draw = source[self.draws.stay]
        return [of_draw == index for index in range(len(names))]

    def capped(self, max_draws: int | None) -> Self:
        """Keep each stay's first `max_draws` draws, or all of them for None."""
        if max_draws is None:
            return self
        first_draws = self.draws.spans(self.draws.offsets[:-1], np.minimum(self.draws.lengths, max_draws))
        return self.narrowed(f"after draw {max_draws}", draws=first_draws)

    def without(self, stays: np.ndarray, reason: str) -> Self:
        """Leave out the stays that a (stays,) mask picks, and count their results as dropped for `reason`."""
        return self._counting_loss(self.select(~stays), reason) if stays.any() else self

    def narrowed(self, reason: str, **series: TimeSeries) -> Self:
        """Replace `draws` and other series by parts of them, and count the lost results under `reason`."""
        return self._counting_loss(replace(self, **series), reason)

    def _counting_loss(self, kept: Self, reason: str) -> Self:
        if lost := self.results - kept.results:
            return replace(kept, dropped=self.dropped | {reason: self.dropped.get(reason, 0) + lost})
        return kept
