"""The mortality calculator: a patient's means, what the user typed over them, and the equation's answer."""

import math
import re
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from ....cohorts import Catalogue, Lab
from ....cohorts.labs import MEASURES
from ....cohorts.readers.export.decimals import with_decimal_points
from ....common.errors import DrawlessError
from ....common.settings import Settings
from ....predictors.outcomes.equation import PUBLISHED, Variable
from ..stay import ResultArrays, Stay
from ..stay_draws import StayDraws

SI_UNITS = {"Albumin": "g/L", "Cr": "µmol/L", "BUN": "mmol/L", "pCO2": "kPa", "Bilirubin": "µmol/L"}
"""The inputs whose SI unit is not the equation's own."""
# The paper's patients were 15 or older.
_AGES = (15, 120)
_NUMBER_AND_UNIT = re.compile(r"(\d+\.?\d*|\.\d+)\s*(.*)")
_LABS = Catalogue(
    Lab(
        name=each.name,
        unit=each.unit,
        panel=each.name,
        normal=each.range,
        plausible=each.range,
        action=(None, None),
    )
    for each in PUBLISHED.variables
    if each.name != "age"
)


class CalculatorRequest(Settings):
    """The calculator's inputs, by the names of the equation's variables.

    Attributes:
        means: The patient's own, in the equation's units.
        typed: What the user typed. A blank leaves the patient's mean, or else the typical one.
        units: The units of whatever is typed without one.
    """

    means: dict[str, float] = Field(default_factory=dict)
    typed: dict[str, Annotated[str, Field(max_length=200)]] = Field(default_factory=dict)
    units: Literal["conventional", "si"] = "conventional"


def patient_means(stay: Stay) -> dict[str, float]:
    """Give the stay's age and each lab's mean over its draws, so that a result charted twice counts once."""
    (draws,) = StayDraws.grouped([ResultArrays.of(stay.results, _LABS.names)], _LABS)
    means = {} if stay.patient.age is None else {"age": stay.patient.age}
    for name, values in zip(_LABS.names, draws.values.T, strict=True):
        if np.isfinite(values).any():
            means[name] = round(float(np.nanmean(values, dtype=float)), 2)
    return means


def calculate(request: CalculatorRequest) -> dict[str, Any]:
    """Give each input as it was understood, why any was refused, and the estimate if none was."""
    values, sources, refusals = {}, {}, {}
    for variable in PUBLISHED.variables:
        try:
            values[variable.name], sources[variable.name] = _input(variable, request)
        except DrawlessError as error:
            refusals[variable.name] = f"{variable.label}: {error}"

    estimate = PUBLISHED.estimate(values)
    inputs = {
        variable.name: {
            "value": values[variable.name],
            "written": f"{round(values[variable.name], 2):g} {variable.unit}",
            "source": sources[variable.name],
            "odds_factor": math.exp(estimate.contributions[variable.name]),
        }
        for variable in PUBLISHED.variables
        if variable.name in values
    }
    answer = _written(estimate.risk) | {
        "level": estimate.level,
        "assumed": list(sources.values()).count("typical"),
    }
    return {"inputs": inputs, "refusals": refusals, "estimate": None if refusals else answer}


def _input(variable: Variable, request: CalculatorRequest) -> tuple[float, str]:
    """Give a variable's value, and whose it is."""
    if text := request.typed.get(variable.name, "").strip():
        value, source = _typed_value(variable, text, request.units), "you"
    elif variable.name in request.means:
        value, source = request.means[variable.name], "patient"
    else:
        value, source = variable.typical, "typical"
    if variable.name == "age" and not _AGES[0] <= value <= _AGES[1]:
        raise DrawlessError(f"the equation needs an age from {_AGES[0]} to {_AGES[1]} years")
    return value, source


def _typed_value(variable: Variable, text: str, units: str) -> float:
    """Read a number with or without a unit, such as `3,5` or `158 umol/L`, in the equation's unit."""
    found = _NUMBER_AND_UNIT.fullmatch(with_decimal_points(pa.chunked_array([[text]]))[0].as_py())
    if not found or (variable.name == "age" and found[2].lower() not in ("", "y", "years")):
        raise DrawlessError(f"{text!r} is not a number of {variable.unit}")
    number, typed_unit = float(found[1]), found[2]
    if variable.name == "age":
        return number

    measure, si_unit = MEASURES[variable.name], SI_UNITS.get(variable.name, variable.unit)
    menu_unit, other_unit = (si_unit, variable.unit) if units == "si" else (variable.unit, si_unit)
    factor = measure.factor(typed_unit or menu_unit)
    if factor is None:
        raise DrawlessError(f"the unit {typed_unit!r} is not known; write {menu_unit}")
    value, (low, high) = number * factor, variable.range
    fits_other_unit = low <= number * measure.units[other_unit] <= high
    if not typed_unit and fits_other_unit and not low <= value <= high:
        raise DrawlessError(
            f"{number:g} looks like {other_unit}, not {menu_unit}; change Units, or type the unit after it"
        )
    if not measure.plausible[0] <= value <= measure.plausible[1]:
        raise DrawlessError(f"{number:g} {typed_unit or menu_unit} is implausible")
    return value


def _written(risk: float) -> dict[str, str]:
    """Write a risk and its odds, with no more digits than the equation deserves."""
    if risk < 0.001:
        return {"risk": "<0.1%", "odds": "<0.001"}
    if risk > 0.999:
        return {"risk": ">99.9%", "odds": ">1,000"}
    odds = np.format_float_positional(risk / (1 - risk), precision=2, fractional=False, trim="-")
    return {"risk": f"{risk:.1%}", "odds": odds}
