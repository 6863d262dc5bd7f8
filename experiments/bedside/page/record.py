"""A stay as the browser gets it, draw by draw, to play through."""

from typing import Any

import numpy as np

from ....cohorts import RACES, SEXES, Cohort
from ....cohorts.draws import HOUR
from ....cohorts.synthetic import synthetic_cohort
from ....cohorts.synthetic.draws import LABS
from ....predictors.outcomes.equation import PUBLISHED
from ..advice import Advice
from ..advisor import Advisor
from ..orders import panel_of
from ..stay import LabResult, Patient, Stay, as_written
from ..stay_draws import StayDraws
from .remedies import in_page_terms

Json = dict[str, Any]


def record_of(stay: Stay, patient_id: str = "", ward_advice: Advice | None = None) -> Json:
    """Describe a stay for the browser.

    Args:
        stay: All of the patient's results.
        patient_id: The patient's id in a ward.
        ward_advice: The advice in the ward's list. It settles when the next draw is, and a patient whom it
            could not judge has no draws to play.
    """
    is_playable = ward_advice is None or not ward_advice.problem
    return {
        "id": patient_id,
        "patient": vars(stay.patient) | {"clock": stay.clock, "timing": stay.timing},
        "notes": stay.notes,
        "draws": _recorded_draws(stay) if is_playable else [],
        "orders": stay.orders,
        "next_seconds": ward_advice and ward_advice.seconds,
    }


def _recorded_draws(stay: Stay) -> list[Json]:
    """List each draw's second, what was really `done` with each test, and the results up to the next draw."""
    starts = StayDraws.of(stay).seconds
    draws = [{"seconds": seconds, "done": {}, "results": []} for seconds in starts.tolist()]
    # The run's own panels report the other tests unasked.
    other_orders = {name for name in stay.other_labs if panel_of(name, stay) not in stay.catalogue.panels}
    results = stay.results
    # A result without a time goes with the first draw.
    times = [-np.inf if result.seconds is None else result.seconds for result in results]
    for result, time, position in zip(
        results, times, np.searchsorted(starts[1:], times, "right"), strict=True
    ):
        draw, lab = draws[position], stay.run_lab(result.lab)
        draw["results"].append(
            result._replace(problem=in_page_terms(result.problem)) if result.problem else result
        )
        is_order = lab in stay.catalogue.names or lab in other_orders
        if is_order and 0 <= time - draw["seconds"] < HOUR and draw["done"].get(lab) != "check":
            was_omitted = result.value is None and not result.problem and lab not in other_orders
            draw["done"][lab] = "omit" if was_omitted else "check"
    return draws


def example_cohort(advisor: Advisor) -> Cohort:
    """Make synthetic stays that no run has seen, long enough to step through and short enough to finish."""
    added = [lab for lab in advisor.catalogue if lab.name not in LABS.names]
    cohort = synthetic_cohort(100, seed=1, added=added)
    shared = [name for name in cohort.catalogue.names if name in advisor.catalogue.names]
    episodes = cohort.with_labs(cohort.catalogue.select(shared)).episodes()
    lengths = episodes.draws.lengths
    return episodes.select(np.flatnonzero((lengths >= 8) & (lengths <= 30))[:12])


def example_stay(advisor: Advisor, cohort: Cohort, position: int) -> Stay:
    """Make a `Stay` of a synthetic cohort's stay, with its vital signs and the mortality equation's labs."""
    one = cohort.select(np.array([position]))
    facts = one.stays.iloc[0]
    equation_labs = tuple(name for name in one.other_labs.names if name in PUBLISHED.names)
    results = [
        LabResult(
            round(series.hours[row] * HOUR), series.names[column], as_written(series.values[row, column])
        )
        for series in (one.draws, one.vitals, one.other_labs.with_columns(equation_labs))
        for row, column in np.argwhere(np.isfinite(series.values)).tolist()
    ]
    patient = Patient(SEXES[facts["sex"]], round(float(facts["age"])), RACES[facts["race"]])
    return advisor.stay_of(patient, "elapsed", results)
