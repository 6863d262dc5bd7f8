"""The deterioration study: the paper's network and boosted trees against ViEWS, hour by hour."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ...cohorts import Cohort
from ...common.errors import DrawlessError
from ...common.paths import RunPaths
from ...predictors.outcomes.boosting import OutcomeTrees
from ...predictors.outcomes.deterioration import LABS, TRAINING, EarlyWarning, best_cutoff, trend_features
from ...predictors.outcomes.views import best_case_views, views
from ...predictors.outcomes.watched_hours import EVENTS, WatchedHours, watchable_event
from ...predictors.training import Fitting
from ..config import DeteriorationSettings
from ..evaluation.intervals import Estimate, share
from ..evaluation.suppression import is_small
from ..report.page import Chart, Section, Table
from ..report.style import MARKERS, legend_below, subplots
from . import findings, terms
from .bootstrap import Bootstrap, as_columns, in_words, interval, share_estimate
from .splits import TOO_FEW_TESTED, caution, plot_roc, require_enough, set_test_apart

_VIEWS, _NETWORK, _BOOSTED = "ViEWS", "network", "boosted trees"
_BEST_CASE = "best-case ViEWS (uses the outcome)"
_CLOCK = "the clock alone"
_SHARES = ("prevalence", "ppv", "npv", "sensitivity", "specificity", "events_warned")
_ROC_CAPTION = (
    "ROC curves, where the dotted line is a guess, and how the AUROC changes with the notice asked for. "
    "Bands are 95% intervals."
)
_TREE_ROWS = 200_000


def require(cohort: Cohort, settings: DeteriorationSettings) -> None:
    """Raise a `DrawlessError` unless the cohort has the vitals and the events that the study needs."""
    if not len(cohort.vitals.hours):
        raise DrawlessError("this data has no vital signs, which the deterioration study needs")
    event, lead = _event(cohort, settings), settings.leads[0]
    watched = WatchedHours.of(cohort, event, lead)
    cases = watched.cases(lead, settings.window)
    where = "ward vitals" if event == "icu_transfer" else "vitals"
    before = f"{where} {lead:g} to {lead + settings.window:g} hours before {EVENTS[event]}"
    for rows, what in ((cases, f"patients with {before}"), (~cases, f"patients with other {where}")):
        require_enough(cohort, np.isin(np.arange(len(cohort)), watched.stay[rows]), what)


def study(cohort: Cohort, settings: DeteriorationSettings, fitting: Fitting, folder: Path) -> list[Section]:
    """Fit the network and the trees, save them in the run `folder`, and return the report's sections."""
    event, lead, window = _event(cohort, settings), settings.leads[0], settings.window
    known, held_out, test = set_test_apart(cohort)
    training = TRAINING.model_copy(
        update={"learning_rate": settings.learning_rate, "epochs": settings.epochs}
    )
    network = EarlyWarning.fit(known, held_out, (event, lead, window), settings.hidden, training, fitting)
    watched = WatchedHours.of(known, event, lead)
    watched = watched[watched.sample(watched.cases(lead, window), _TREE_ROWS, fitting.generator())]
    trees = OutcomeTrees.fit(
        trend_features(known, watched), watched.cases(lead, window), held_out[watched.stay], fitting.seed
    )
    network.save(RunPaths(folder).models / "deterioration-network")
    trees.save(RunPaths(folder).models / "deterioration-trees")

    def scores_of(part: Cohort, watched: WatchedHours) -> dict[str, np.ndarray]:
        scores = {
            _VIEWS: views(part, watched.stay, watched.hours),
            _NETWORK: network.score(part, watched),
            _BOOSTED: trees.risk(trend_features(part, watched)),
        }
        if settings.best_case_views:
            scores[_BEST_CASE] = best_case_views(
                part, watched.stay, watched.hours, np.isfinite(watched.ahead)
            )
        return scores

    validation = known.select(held_out)
    watched = WatchedHours.of(validation, event, lead)
    cases = watched.cases(lead, window)
    cutoffs = {name: best_cutoff(score, cases) for name, score in scores_of(validation, watched).items()}

    watched = WatchedHours.of(test, event, min(settings.leads))
    scores = scores_of(test, watched)
    bootstrap = Bootstrap(test, settings.resamples, fitting.seed)

    def with_notice(hours: float) -> tuple[dict[str, np.ndarray], WatchedHours]:
        rows = watched.ahead >= hours
        return {name: score[rows] for name, score in scores.items()}, watched[rows]

    leads = dict.fromkeys(settings.leads)
    by_lead = pd.concat(
        _board_at_lead(*with_notice(each), cutoffs, each, window, bootstrap) for each in leads
    )
    if is_small(test.patients):
        by_lead = by_lead.assign(events=np.nan, prevalence=np.nan)
    scores, watched = with_notice(lead)
    cases, board = watched.cases(lead, window), by_lead.loc[by_lead["lead"] == lead]
    clock = np.round(watched.hours - test.vitals.hours[test.vitals.offsets[watched.stay]])
    every_score = {**scores, _CLOCK: clock}
    areas = {name: bootstrap.auroc(score, cases, watched.stay) for name, score in every_score.items()}
    return [
        _answer(board, scores, areas, cases, by_lead, network),
        _leads_section(by_lead),
        _prevalence_section(scores, cutoffs, cases, watched, settings.prevalences, bootstrap),
        _clock_section(every_score, areas, cases, watched.stay, bootstrap),
        terms.methods_section(terms.DETERIORATION),
    ]


def auroc_within(
    strata: np.ndarray, scores: np.ndarray, cases: np.ndarray, stay: np.ndarray, bootstrap: Bootstrap
) -> np.ndarray:
    """Resample the AUROC over only those pairs of a case and another hour that lie in the same stratum."""
    # Sorting by stratum first, the pairs across strata count the same whatever breaks the ties within one.
    ranks = np.unique(scores, return_inverse=True)[1]
    worst, actual, best = (
        bootstrap.auroc(strata * (len(scores) + 1) + ties, cases, stay) for ties in (~cases, ranks, cases)
    )
    return share(actual - worst, (best - worst).round(12))


def _event(cohort: Cohort, settings: DeteriorationSettings) -> str:
    event = settings.event or watchable_event(cohort, settings.leads[0], settings.window)
    if event is None:
        raise DrawlessError(
            "this data has neither ward vitals before ICU transfers nor times of sepsis onset, "
            "and the deterioration study needs one of the two"
        )
    return event


def _board_at_lead(
    scores: Mapping[str, np.ndarray],
    watched: WatchedHours,
    cutoffs: Mapping[str, float],
    lead: float,
    window: float,
    bootstrap: Bootstrap,
) -> pd.DataFrame:
    cases, stay = watched.cases(lead, window), watched.stay
    events, prevalence = np.unique(stay[cases]), cases.sum() / max(len(cases), 1)
    areas = {name: bootstrap.auroc(score, cases, stay) for name, score in scores.items()}
    rows = []
    for name, score in scores.items():
        alarms = score >= cutoffs[name]
        over_views = np.full_like(areas[name], np.nan) if name == _VIEWS else areas[name] - areas[_VIEWS]
        rows.append(
            {"model": name, "lead": lead, "events": len(events), "prevalence": prevalence}
            | bootstrap.score("auroc", areas[name], cases, stay)
            | interval("auroc_over_views", over_views)
            | bootstrap.alarm(alarms, cases, stay)
            | bootstrap.share("events_warned", np.isin(events, stay[alarms & cases]), events >= 0, events)
            | {"cutoff": cutoffs[name]}
        )
    return pd.DataFrame(rows)


def _answer(
    board: pd.DataFrame,
    scores: Mapping[str, np.ndarray],
    areas: Mapping[str, np.ndarray],
    cases: np.ndarray,
    by_lead: pd.DataFrame,
    network: EarlyWarning,
) -> Section:
    rows = {row["model"]: row for row in board.to_dict("records")}
    events = board["events"].to_numpy()[0]
    figure, (curves, leads) = subplots(2)
    plot_roc(curves, scores, cases)
    models = by_lead.sort_values("lead", kind="stable").groupby("model", sort=False)
    for marker, (_, model) in zip(MARKERS, models, strict=False):
        (line,) = leads.plot(model["lead"], model["auroc"], marker=marker)
        leads.fill_between(
            model["lead"], model["auroc_low"], model["auroc_high"], color=line.get_color(), alpha=0.12
        )
    leads.set(xlabel="Hours of notice", ylabel="AUROC", xticks=by_lead["lead"].unique())
    legend_below(figure)
    fair = {name: areas[name] for name in (_VIEWS, _NETWORK, _BOOSTED)}
    best = max(fair, key=lambda name: fair[name][0])
    absent = [
        name for name in LABS if name not in network.labs and not (name == "Hgb" and "Hct" in network.labs)
    ]
    cautions = caution(events, "events")
    hours = (
        f"Each of the test patients' {len(cases):,} hours with new vitals is judged on its own; "
        f"{cases.mean():.1%} of them fall in that span before one of {events:,} events."
    )
    if np.isnan(events):
        cautions, hours = [TOO_FEW_TESTED], "Each hour with new vitals is judged on its own."
    return Section(
        f"Can {EVENTS[network.event]} be foreseen?",
        [
            *cautions,
            f"{findings.can_be_foreseen(best, rows[best])} "
            f"From {network.lead:g} to {network.lead + network.window:g} hours ahead of "
            f"{EVENTS[network.event]}, the network has an AUROC of {in_words(rows[_NETWORK], 'auroc')}, "
            f"against {in_words(rows[_VIEWS], 'auroc')} for ViEWS. Boosted trees reach "
            f"{in_words(rows[_BOOSTED], 'auroc')}. {findings.best_model(fair)} "
            + findings.against_clock(areas[_CLOCK], areas[_NETWORK]),
            f"{hours} ViEWS lacks its points for oxygen and alertness. The trees also read the other labs "
            "and the vitals' recent course."
            + (f" The network goes without {', '.join(absent)}, which this data lacks." if absent else ""),
            Table(
                "leaderboard",
                board.drop(columns=["lead", "events", "prevalence", "cutoff"]),
                "Test patients, with 95% intervals. Each alarm rings from the score with the best F1 on "
                "validation patients. An event is warned of if the alarm rings at least once in the span "
                "before it.",
                _SHARES,
            ),
            Chart("roc", figure, _ROC_CAPTION),
        ],
    )


def _leads_section(by_lead: pd.DataFrame) -> Section:
    caption = (
        "The same models and cut-offs, judged further ahead. Events that come early in a record drop out, "
        "and as little is known before those, the AUROC can rise with the notice."
    )
    shown = by_lead.drop(columns=by_lead.filter(like="over_views").columns)
    places = {"lead": 0 if np.all(shown["lead"].to_numpy() % 1 == 0) else 1}
    headings = {"lead": "hours of notice"}
    table = Table("leads", shown, caption, _SHARES, places, named_by=("model", "lead"), headings=headings)
    return Section("With more notice", [table])


def _prevalence_section(
    scores: Mapping[str, np.ndarray],
    cutoffs: Mapping[str, float],
    cases: np.ndarray,
    watched: WatchedHours,
    prevalences: tuple[float, ...],
    bootstrap: Bootstrap,
) -> Section:
    table = pd.DataFrame({"prevalence": prevalences})
    for name, score in scores.items():
        alarms = score >= cutoffs[name]
        sensitivity, false_alarms = (
            share_estimate(bootstrap.total(alarms & rows, watched.stay), bootstrap.total(rows, watched.stay))
            for rows in (cases, ~cases)
        )
        table = table.join(
            pd.DataFrame(as_columns(name, _ppv(sensitivity, false_alarms, each)) for each in prevalences)
        )
    caption = "Each model's PPV if cases were this common, at the same sensitivity and specificity."
    return Section("PPV at other prevalences", [Table("prevalences", table, caption, tuple(table.columns))])


def _ppv(sensitivity: Estimate, false_alarms: Estimate, prevalence: float) -> Estimate:
    """Apply Bayes' rule to the shares of the cases, and of the other hours, that raise an alarm."""
    on_cases = (sensitivity.value, sensitivity.lower, sensitivity.upper)
    on_others = (false_alarms.value, false_alarms.upper, false_alarms.lower)
    values = []
    for true_rate, false_rate in zip(on_cases, on_others, strict=True):
        values.append(share(prevalence * true_rate, prevalence * true_rate + (1 - prevalence) * false_rate))
    return Estimate(*values)


def _clock_section(
    scores: Mapping[str, np.ndarray],
    areas: Mapping[str, np.ndarray],
    cases: np.ndarray,
    stay: np.ndarray,
    bootstrap: Bootstrap,
) -> Section:
    within = {
        name: auroc_within(scores[_CLOCK], score, cases, stay, bootstrap) for name, score in scores.items()
    }
    table = pd.DataFrame(
        {"model": name}
        | bootstrap.score("auroc", areas[name], cases, stay)
        | bootstrap.score("auroc_at_the_same_hour", within[name], cases, stay)
        for name in scores
    )
    answer = findings.clock_gives_it_away(areas[_CLOCK], areas[_NETWORK], within[_NETWORK] - within[_VIEWS])
    text = (
        "How long a record has run can betray its outcome, so no model is given the time, a count of "
        "results or their age. A model could still guess the time, from a lab that has not come back "
        "yet. Comparing each case only with others at the same hour of their stay takes away whatever "
        "that earns."
    )
    caption = "The AUROC over all pairs of hours, and over pairs at the same hour of the stay."
    return Section("Does the clock give it away?", [answer, text, Table("clock", table, caption)])
