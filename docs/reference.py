"""Build the API reference from the docstrings: `python docs/reference.py FOLDER`, or `make docs`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints

import pdoc
import pdoc.render

from drawless.agents.offline import write_dataset
from drawless.cohorts.synthetic import synthetic_cohort
from drawless.envs.sb3 import HarmCallback, LabBudgetVecEnv, LabReductionVecEnv, SafeLabReductionVecEnv
from drawless.experiments import Advisor, load_results
from drawless.experiments.bedside.advice import Alarm, PanelAdvice
from drawless.predictors.outcomes.equation import Equation, RiskEstimate, Variable
from drawless.predictors.outcomes.orders import Recommendation, Recommender

PACKAGES = [f"drawless.{name}" for name in ("cohorts", "predictors", "envs", "agents", "experiments")]


def names_outside_the_packages() -> dict[str, list[str]]:
    """List, by module, what users import from a deeper module or get back from a public function."""
    advice, stay, results = (
        get_type_hints(function)["return"] for function in (Advisor.advise, Advisor.stay, load_results)
    )
    _, lab_advice = get_args(get_type_hints(advice)["labs"])
    names = {
        "drawless.agents.offline": [write_dataset.__name__],
        "drawless.cohorts.synthetic": [synthetic_cohort.__name__],
        "drawless.predictors.outcomes.equation": ["PUBLISHED"],
        "drawless.predictors.outcomes.refit": ["load_equation"],
    }
    companions = (Equation, RiskEstimate, Variable, Recommender, Recommendation)
    for_sb3 = (LabReductionVecEnv, LabBudgetVecEnv, SafeLabReductionVecEnv, HarmCallback)
    for kind in (*for_sb3, advice, lab_advice, PanelAdvice, Alarm, stay, results, *companions):
        names.setdefault(kind.__module__, []).append(kind.__name__)
    return names


def build(folder: Path) -> None:
    """Write the reference's pages into `folder`."""
    for package in map(import_module, PACKAGES):
        # pdoc reads a module's dictionary, which lacks the names that load on first use.
        vars(package).update({name: getattr(package, name) for name in package.__all__})
    deeper = names_outside_the_packages()
    for module, names in deeper.items():
        # pdoc shows only what `__all__` lists, which keeps these modules' inner workings off their pages.
        vars(import_module(module))["__all__"] = names
    pdoc.render.configure(docformat="google", footer_text="Drawless")
    # A function that is named like its module, such as `split`, must not bring that module's page with it.
    unwanted = [f"!{package}[.]" for package in PACKAGES]
    pdoc.pdoc(*PACKAGES, *unwanted, *sorted(deeper), output_directory=folder)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
