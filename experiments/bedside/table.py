"""From a table of results to each patient's latest stay. One patient's fault stays that patient's own."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...cohorts import RACES, SEXES, DataSettings, Rows
from ...cohorts.cleaning import is_bound
from ...cohorts.draws import HOUR
from ...cohorts.measures import OTHER_BLOOD_TEST, MeasureTable
from ...cohorts.readers.files import File, files_at
from ...common.errors import DrawlessError
from ...envs.movement import WINDOW_HOURS
from .broken_lines import read_ward_rows
from .gaps import gap_doubts
from .near_names import by_another_method, misspelled
from .order_tables import ORDER_COLUMNS, is_headed, read_order_columns, with_orders
from .stay import (
    MAX_TABLE_MB,
    NO_ID,
    LabResult,
    Labs,
    Patient,
    ResultArrays,
    Stay,
    Timing,
    as_written,
    first_few,
)

MAX_WARD_MB = 50
MAX_PATIENTS = 5000

LabsFor = Callable[[set[str]], Labs]
"""Gives the labs that advice goes by, for a patient who has results of the named measures."""


class _Columns(NamedTuple):
    """The columns of `Rows.table` as arrays, with each row's `measure` and whether it `is_plain`."""

    stay_id: np.ndarray
    sex: np.ndarray
    race: np.ndarray
    age: np.ndarray
    utc_lead: np.ndarray
    row_hours: np.ndarray
    seconds: np.ndarray
    test: np.ndarray
    text: np.ndarray
    unit: np.ndarray
    lab: np.ndarray
    value: np.ndarray
    problem: np.ndarray
    measure: np.ndarray
    is_plain: np.ndarray
    """Whether the row is a usable number of a known measure, and no bound."""


def read_stays(source: DataSettings, labs_for: LabsFor, upload: File | None = None) -> dict[str, Stay]:
    """Read each patient's latest stay from a table: `upload`, or else the one at the source's path.

    Returns:
        The stays by their patient's id, in the table's order. Every patient has one.

    Raises:
        DrawlessError: If the table cannot be read or is too large, or its only patient has a problem.
    """
    size = upload.size if upload else sum(path.stat().st_size for path in files_at(source.path or ""))
    if size > MAX_WARD_MB << 20:
        raise DrawlessError(
            f"{source.path}: over {MAX_TABLE_MB} MB for a patient or {MAX_WARD_MB} MB for a ward is too large"
        )
    rows, upload = read_ward_rows(source, upload)
    if len(rows.patients) > MAX_PATIENTS:
        raise DrawlessError(f"{source.path}: more than {MAX_PATIENTS:,} patients; give one ward at a time")
    if len(rows.patients) <= 1 and size > MAX_TABLE_MB << 20:
        raise DrawlessError(f"{source.path}: over {MAX_TABLE_MB} MB, which is more than one stay holds")

    stays = dict(_WardReader(rows, source, labs_for).stays())
    if len(stays) == 1 and (problem := next(iter(stays.values())).problem):
        raise DrawlessError(f"{source.path}: {problem}")
    if orders := read_order_columns(upload or source.path or "", source):
        with_orders(stays, orders, lambda: Stay(Patient(), labs_for(set())))
    return stays


class _WardReader:
    """Makes stays of a table's rows."""

    def __init__(self, rows: Rows, source: DataSettings, labs_for: LabsFor) -> None:
        self._rows, self._source, self._labs_for = rows, source, labs_for
        self._measures = source.measures()
        left_out = {name.strip().casefold() for name, lab in source.labs.items() if lab is None}
        table = rows.table
        self._tests = set(table["test"].unique())
        left_out_tests = [test for test in self._tests if test.casefold() in left_out]
        table = table.loc[~table["test"].isin(left_out_tests)].reset_index(drop=True)
        self._columns = _as_columns(table, self._measures)
        self._unread = [name for name in rows.unread if not is_headed(name, ORDER_COLUMNS)]
        # A wide table's column of unknown name was not read at all, so any time may be its latest.
        unread_columns = sorted(set(self._unread) - self._tests)
        near = (self._unknown_test(None, name) for name in unread_columns if name.casefold() not in left_out)
        self._of_unread_columns = list(filter(None, near))

        owners = table["patient_id"]
        if len(rows.patients) <= 1:
            owners = owners.fillna(next(iter(rows.patients), NO_ID))
        self._rows_of = owners.groupby(owners.to_numpy()).indices
        self._nameless = np.flatnonzero(owners.isna())
        # A blank id may mean "as above", or be a slip in the first row of the patient below.
        self._neighbours = [filled.to_numpy()[self._nameless] for filled in (owners.ffill(), owners.bfill())]
        in_order = rows.other_tests.sort_values("seconds")
        self._last_other_test = dict(zip(in_order["patient_id"], in_order["seconds"], strict=True))

    def stays(self) -> Iterator[tuple[str, Stay]]:
        """Yield each patient's id and stay, and last an entry for any rows without an id."""
        for patient, problem in self._rows.patients.items():
            try:
                yield patient, self._without_results(problem) if problem else self._stay(patient)
            except DrawlessError as error:
                yield patient, self._without_results(str(error))
        if len(self._nameless) or not self._rows.patients:
            columns = self._columns
            written = [repr(f"{columns.test[row]} {columns.text[row]}"[:40]) for row in self._nameless[:100]]
            yield NO_ID, self._without_results(f"these results name no patient: {first_few(written)}")

    def _without_results(self, problem: str) -> Stay:
        stay = Stay(Patient(), self._labs_for(set()), self._rows.clock)
        stay.problem = problem
        return stay

    def _stay(self, patient: str) -> Stay:
        own = self._rows_of.get(patient, np.zeros(0, np.intp))
        columns = _Columns(*(column[own] for column in self._columns))
        labs = self._labs_for(set(columns.lab[~np.isnan(columns.value)]))
        is_placed = ~np.isnan(columns.seconds) & (columns.stay_id != "")
        is_of_run = np.append(labs.in_catalogue >= 0, False)[columns.measure]
        for source in labs.stand_ins:
            is_of_run |= columns.lab == source
        if not len(run_rows := np.flatnonzero(is_of_run & is_placed)):
            what = "no time can be read of any result" if is_of_run.any() else "no result"
            raise DrawlessError(f"{what} of the run's labs: {', '.join(labs.catalogue.names)}")

        last_rows = run_rows[columns.seconds[run_rows] == columns.seconds[run_rows].max()]
        latest = max(last_rows, key=columns.stay_id.__getitem__)
        age, lead = float(columns.age[latest]), float(columns.utc_lead[latest])
        facts = Patient(
            SEXES[columns.sex[latest]], None if np.isnan(age) else age, RACES[columns.race[latest]]
        )
        timing = Timing(None if np.isnan(lead) else lead, int(columns.row_hours[latest]))
        stay = Stay(facts, labs, self._rows.clock, timing)
        stay.day_first = self._source.day_first

        is_used = self._in_latest_stay(columns, run_rows, latest, stay.notes)
        plain = ResultArrays(columns.seconds, columns.measure, columns.value).where(
            is_used & columns.is_plain
        )
        results = [self._result(columns, row) for row in np.flatnonzero(is_used & ~columns.is_plain).tolist()]
        results += [*self._of_unread_columns, *self._beside_nameless_rows(patient)]
        if not self._rows.names_stays:
            results += self._doubt_gaps(stay, columns, is_placed)
        if patient in self._last_other_test:
            name = self._measures.names[OTHER_BLOOD_TEST]
            results.append(LabResult(float(round(self._last_other_test[patient])), name, None))
        stay.extend(filter(None, results), plain)

        own_tests = set(columns.test[columns.measure < 0])
        if unread := [
            repr(name[:40]) for name in self._unread if name in own_tests or name not in self._tests
        ]:
            stay.notes.append(f"Not recognised, and not used: {first_few(unread)}.")
        return stay

    def _in_latest_stay(
        self, columns: _Columns, run_rows: np.ndarray, latest: int, notes: list[str]
    ) -> np.ndarray:
        """Mark the rows that count for the stay of the row `latest`, and note it if there are more stays."""
        is_in_stay, used = columns.stay_id == columns.stay_id[latest], "the latest stay"
        is_used = is_in_stay | (columns.stay_id == "")
        # A transfer may open a new stay in the middle of a bleed. Hours may start anew with each stay.
        if self._rows.clock != "elapsed":
            start = columns.seconds[run_rows[is_in_stay[run_rows]]].min()
            is_used |= columns.seconds >= start - WINDOW_HOURS * HOUR
            used += f", with the {WINDOW_HOURS:g} hours before it,"
        if earlier := len(set(columns.stay_id[run_rows])) - 1:
            notes.append(f"Only {used} is used; the table has {earlier} more.")
        return is_used

    def _doubt_gaps(self, stay: Stay, columns: _Columns, is_placed: np.ndarray) -> list[LabResult]:
        """Mark a stay whose gap may be a mistyped date, and list the dangers that lie before the gap."""
        has_limits = np.append((stay.labs.in_catalogue >= 0) | (stay.labs.in_others >= 0), False)
        is_counted = is_placed & has_limits[columns.measure]
        if len(set(columns.stay_id[is_counted])) < 2:
            return []
        names = ("stay_id", "seconds", "lab", "value")
        doubts = gap_doubts(stay, pd.DataFrame({name: getattr(columns, name)[is_counted] for name in names}))
        stay.timing = stay.timing._replace(doubted_until=doubts.until)
        return doubts.dangers

    def _result(self, columns: _Columns, row: int) -> LabResult | None:
        seconds = None if np.isnan(columns.seconds[row]) else float(columns.seconds[row])
        if not columns.lab[row]:
            return self._unknown_test(seconds, columns.test[row])
        written = columns.problem[row], columns.text[row], columns.unit[row]
        return LabResult.cleaned(seconds, columns.lab[row], columns.value[row], *written)

    def _unknown_test(self, seconds: float | None, name: str) -> LabResult | None:
        """Make an unusable result of a name that is nearly a lab's, since it may be that lab's latest."""
        lab = by_another_method(name, self._measures) or misspelled(name, self._measures)
        return LabResult(seconds, lab, None, f"{name[:40]!r} (a name that is not known)") if lab else None

    def _beside_nameless_rows(self, patient: str) -> list[LabResult | None]:
        """Make unusable results of the rows without an id that lie next to the patient's own."""
        above, below = self._neighbours
        columns, results = self._columns, []
        for row in self._nameless[(above == patient) | (below == patient)]:
            if result := self._result(columns, row):
                problem = f"{columns.text[row][:40]!r} (a row without an id, which may be this patient's)"
                # Its time may be another patient's too, so it says nothing of when this one's next draw is.
                results.append(LabResult(None, str(result.lab), None, problem))
        return results


def _as_columns(table: pd.DataFrame, measures: MeasureTable) -> _Columns:
    measure = pd.Index(measures.names).get_indexer(pd.Index(table["lab"]))
    text_of_row, texts = pd.factorize(table["text"])
    is_a_bound = np.array([is_bound(text) for text in texts], bool)[text_of_row]
    values, value_of_row = np.unique(table["value"].to_numpy(np.float32), return_inverse=True)
    table = table.assign(
        stay_id=table["stay_id"].fillna(""),
        seconds=table["seconds"].round(),
        value=np.array([as_written(value) for value in values], float)[value_of_row],
        measure=measure,
        is_plain=(measure >= 0) & (table["problem"] == "") & ~is_a_bound,
    )
    return _Columns(*(table[name].to_numpy() for name in _Columns._fields))
