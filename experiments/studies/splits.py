"""What the studies share: which patients teach and which judge, whether they are enough, and the ROC plot."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import roc_curve

from ...cohorts import Cohort, Split, in_split
from ...common.errors import DrawlessError
from ..evaluation.suppression import FEWEST_PATIENTS
from ..report.page import Caution
from ..report.style import GREY

TOO_FEW_TESTED = Caution(
    f"There are under {FEWEST_PATIENTS} test patients, so their outcomes are withheld, since they could "
    "identify someone. Draw no conclusion from these figures."
)
_FEW = 30
_FEWEST: Mapping[Split, int] = {"train": 2, "validation": 2, "test": 2}


def set_test_apart(cohort: Cohort) -> tuple[Cohort, np.ndarray, Cohort]:
    """Return the stays to learn from, the mask of the validation stays among them, and the test stays."""
    tested = in_split(cohort, "test")
    known = cohort.select(~tested)
    return known, in_split(known, "validation"), cohort.select(tested)


def shortage(cohort: Cohort, stays: np.ndarray, what: str, fewest: Mapping[Split, int]) -> str | None:
    """Describe the first part of the split that has too few patients among the mask `stays`, if one does."""
    for part, needed in fewest.items():
        if (count := cohort.stays.loc[stays & in_split(cohort, part), "patient_id"].nunique()) < needed:
            return f"too few {what}: {count} among the {part} patients, and at least {needed} are needed"
    return None


def require_enough(
    cohort: Cohort, stays: np.ndarray, what: str, fewest: Mapping[Split, int] = _FEWEST
) -> None:
    """Raise a `DrawlessError` that names `what` if there is a `shortage` of it."""
    if problem := shortage(cohort, stays, what, fewest):
        raise DrawlessError(problem)


def caution(count: int, what: str) -> list[Caution]:
    """Write a warning for a report that rests on few outcomes. There is none if `count` is large enough."""
    warning = (
        f"These figures rest on only {count} {what}. The intervals are wide, and "
        "no verdict or order of the models here is to be relied on."
    )
    return [Caution(warning)] if count < _FEW else []


def plot_roc(axes: Axes, scores: Mapping[str, np.ndarray], cases: np.ndarray) -> None:
    """Draw the ROC curve of each named score, and the dotted diagonal of a guess."""
    for name, score in scores.items():
        false_positives, true_positives, _ = roc_curve(cases, score)
        axes.plot(false_positives, true_positives, label=name)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    axes.set(xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
