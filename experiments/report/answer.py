"""The report's opening: what the run recommends, and why."""

from . import recommendation, rivals
from .notices import data_notices
from .page import Caution, Points, Section
from .patients import withheld_in_words
from .run_tables import FORECASTER, RunTables
from .sources import unlike_in_words

_FEW = 30
_LIMITS = (
    "Replay has limits. It only thins the orders that clinicians placed, and says nothing of how patients "
    "would have fared. Those orders and their times came from clinicians who saw the results that are hidden "
    "here."
)
_READING = (
    "A call is wrong when an omitted result is predicted normal and was abnormal, or the reverse. A result "
    "is important if it is newly critical, a sharp change, or newly beyond a limit at which a clinician "
    "would act. Brackets hold 95% intervals. The last section explains every method and term."
)


def answer(run: RunTables, opening_points: list[str]) -> Section:
    """Make the report's first section: the recommendation, its reasons, and how the rivals did.

    Args:
        run: The run to report on.
        opening_points: Points of other sections, to list after the rivals.
    """
    points = [*recommendation.reasons(run), *rivals.standing_in_words(run)]
    points += [*opening_points, *run.shortfall(run.featured)]
    return opening(run, " ".join(recommendation.in_brief(run)), points)


def among_rivals(run: RunTables) -> Section | None:
    """Make a section on the rivals alone, for a report that opens with a recommendation of its own."""
    points = [*run.shortfall(run.featured), *rivals.standing_in_words(run)]
    return Section("The policies compared", [Points(points), _LIMITS, _READING]) if points else None


def opening(run: RunTables, headline: str, points: list[str]) -> Section:
    """Make a first section from a headline and its points, with the cautions that the run calls for."""
    points = [*points, *data_notices(run.provenance, run.tables), *_cautions(run), *withheld_in_words(run)]
    reading = _READING
    if run.config.seeds > 1:
        reading += f" Figures are means over {run.config.seeds} seeds, unless a seed is named."
    return Section("The answer", [*map(Caution, warnings(run)), headline, Points(points), _LIMITS, reading])


def warnings(run: RunTables) -> list[str]:
    """List what a reader must know before any verdict: that the cohort is tiny, or new to the models."""
    return [*recommendation.small_cohort(run), *unlike_in_words(run)]


def _cautions(run: RunTables) -> list[str]:
    points = []
    if FORECASTER in run.contests and FORECASTER not in run.omitting:
        points.append(f"At the target's setting, {FORECASTER} omitted nothing.")
    if run.new_criticals < _FEW and not run.too_few:
        points.append(
            f"New critical results are too few here ({run.new_criticals}) to judge any policy's safety."
        )
    return points
