"""The daily-mortality paper's search over rankings, sizes and learners, with its tables and figures."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import average_precision_score, precision_recall_curve
from sklearn.model_selection import StratifiedGroupKFold

from ...cohorts import Cohort, in_split
from ...common.wording import listed
from ...predictors.outcomes.daily import Candidate, DailyFold, day_features, tests_done
from ..config import DailySettings, MortalitySettings
from ..evaluation.suppression import is_small
from ..report.charts import row_plots
from ..report.page import Chart, Section, Table
from ..report.style import BLACK, GREY, MARKERS, legend_below, subplots
from .bootstrap import Bootstrap

_SHOWN_TESTS = 20


@dataclass(frozen=True)
class Day:
    """The results of the search on one day of the stay, whose `number` counts from 1."""

    number: int
    search: pd.DataFrame
    """One row a tried `Candidate`, with the mean and the spread of its AUPRC over the folds."""
    best: Candidate
    curve: tuple[np.ndarray, np.ndarray]
    """The best choice's recall and precision, out of fold."""
    headline: dict[str, Any]
    """Its row of the leaderboard, on test patients."""
    census: dict[str, Any]
    tests_done: np.ndarray
    ranks: pd.Series
    """Each test's rank from 1, by the Gini weight of its best feature."""


def run(cohort: Cohort, settings: MortalitySettings, seed: int) -> list[Day]:
    """Search for each day's best model, on the days that have enough deaths and survivors to fold."""
    days = (_day(cohort, number, settings, seed) for number in range(1, settings.daily.days + 1))
    return [day for day in days if day]


def _day(cohort: Cohort, number: int, settings: MortalitySettings, seed: int) -> Day | None:
    features, daily = day_features(cohort, number), settings.daily
    cohort = cohort.select(features.index.to_numpy())
    died, tested = cohort.stays["died"].to_numpy() == 1, in_split(cohort, "test")
    patient, known = cohort.stays["patient_id"].to_numpy(), np.flatnonzero(~tested)
    features = features.loc[:, features.iloc[known].nunique() > 1]
    searched = np.sort(np.random.default_rng(seed).permutation(known)[: daily.max_stays])
    fewest = min(len(set(patient[searched][died[searched] == outcome])) for outcome in (True, False))
    if fewest < 2 * daily.folds or features.empty or is_small(len(set(patient[searched]))):
        return None

    splitter = StratifiedGroupKFold(daily.folds, shuffle=True, random_state=seed)
    parts = [
        (searched[learned], searched[judged])
        for learned, judged in splitter.split(searched, died[searched], patient[searched])
    ]
    folds = [
        DailyFold(features.iloc[learned], died[learned], features.iloc[judged], seed)
        for learned, judged in parts
    ]
    outcomes = [died[judged] for _, judged in parts]
    search, risks = _search(folds, outcomes, features.shape[1], daily)
    best = Candidate(*search.loc[search["auprc"].idxmax(), list(Candidate._fields)])
    precision, recall, _ = precision_recall_curve(np.concatenate(outcomes), np.concatenate(risks[best]))

    final = DailyFold(features.iloc[known], died[known], features[tested], seed)
    headline = {"model": f"day {number}: {best.learner}", "stays": tested.sum(), "deaths": died[tested].sum()}
    if is_small(len(set(patient[tested]))):
        headline |= {"stays": np.nan, "deaths": np.nan}
    elif tested.any():
        risk = final.risks([best])[best]
        bootstrap = Bootstrap(cohort.select(tested), settings.resamples, seed)
        headline |= bootstrap.score("auroc", bootstrap.auroc(risk, died[tested]), died[tested])
        headline |= bootstrap.score("auprc", bootstrap.auprc(risk, died[tested]), died[tested])
    ranked = features.columns[final.order("gini")].str.rsplit(n=1).str[0].unique()
    return Day(
        number,
        search.assign(day=number),
        best,
        (recall, precision),
        headline,
        {"day": number, "stays": len(searched), "died": died[searched].mean()},
        tests_done(features).to_numpy(),
        pd.Series(np.arange(len(ranked)) + 1, ranked),
    )


def _search(
    folds: list[DailyFold], outcomes: list[np.ndarray], available: int, settings: DailySettings
) -> tuple[pd.DataFrame, dict[Candidate, list[np.ndarray]]]:
    """First each ranking and size under logistic regression, then each learner under the best ranking."""
    sizes = sorted({min(size, available) for size in settings.features})
    risks: dict[Candidate, list[np.ndarray]] = {}
    rows = []
    # Without max_nbytes=None, joblib would pass patients' rows through temporary files.
    parallel = Parallel(settings.jobs or -1, max_nbytes=None)

    def attempt(learners: tuple[str, ...], rankings: tuple[str, ...]) -> pd.DataFrame:
        candidates = [
            Candidate(*given) for given in itertools.product(learners, rankings, sizes) if given not in risks
        ]
        by_fold: Any = parallel(delayed(fold.risks)(candidates) for fold in folds)
        for candidate in candidates:
            risks[candidate] = [fold[candidate] for fold in by_fold]
            scores = [average_precision_score(*pair) for pair in zip(outcomes, risks[candidate], strict=True)]
            rows.append(candidate._asdict() | {"auprc": np.mean(scores), "auprc_sd": np.std(scores, ddof=1)})
        return pd.DataFrame(rows)

    first = attempt(
        settings.learners if settings.full_grid else (_first_learner(settings),), settings.rankings
    )
    return attempt(settings.learners, (first.at[first["auprc"].idxmax(), "ranking"],)), risks


def _first_learner(settings: DailySettings) -> str:
    return "logistic" if "logistic" in settings.learners else settings.learners[0]


def sections(days: list[Day], settings: DailySettings) -> list[Section]:
    """Make the report's sections on the daily models, and on the tests that tell most."""
    title = "From one day's results"
    if not days:
        none = f"No day has the {2 * settings.folds} deaths and survivors that {settings.folds} folds need."
        return [Section(title, [none])] if settings.days else []
    search = pd.concat([day.search for day in days], ignore_index=True)
    best = pd.DataFrame(day.census | day.best._asdict() for day in days).merge(search)
    first_round = search if settings.full_grid else search[search["learner"] == _first_learner(settings)]
    by_ranking = first_round.pivot_table("auprc", "day", "ranking", "max")[
        list(dict.fromkeys(settings.rankings))
    ]
    winners = search.groupby(["day", "learner"], sort=False)["auprc"].idxmax()
    by_learner = search.loc[winners, ["day", *search.columns.drop("day")]]

    skipped = sorted(set(range(1, settings.days + 1)) - {day.number for day in days})
    how = "any learner" if settings.full_grid else f"the {_first_learner(settings)} learner"
    results = [
        f"Each day's model reads the mean, spread and count of that day's results. These figures come from "
        f"stratified {settings.folds}-fold cross-validation without the test patients, with the features "
        "ranked inside each fold. A maximum over many tries flatters, so the leaderboard judges each day's "
        "winner on test patients."
        + (f" Left out for too few stays or deaths: day {', '.join(map(str, skipped))}." if skipped else ""),
        Table(
            "daily_best", best, "Each day's winner, with the spread of its AUPRC over the folds.", ("died",)
        ),
        _learners_chart(by_learner, best),
        _curves_chart(days),
        Table("daily_rankings", by_ranking.reset_index(), f"Each ranking's best AUPRC under {how}."),
        Table("daily_learners", by_learner, "Each learner at its best.", named_by=("day", "learner")),
    ]
    return [Section(title, results), _tests_section(days)]


def _learners_chart(by_learner: pd.DataFrame, best: pd.DataFrame) -> Chart:
    figure, (axes,) = subplots()
    for marker, (learner, rows) in zip(MARKERS, by_learner.groupby("learner", sort=False), strict=False):
        axes.plot(rows["day"], rows["auprc"], marker=marker, markersize=4, label=learner)
    axes.plot(best["day"], best["died"], ".:", color=GREY, label="a guess")
    axes.set(xlabel="Day", ylabel="AUPRC", ylim=(0, None), xticks=best["day"])
    legend_below(figure)
    return Chart("daily", figure, "Each learner's best AUPRC.")


def _curves_chart(days: list[Day]) -> Chart:
    figure, (axes,) = subplots()
    for day, colour in zip(days, colormaps["viridis"](np.linspace(0, 0.85, len(days))), strict=True):
        axes.plot(*day.curve, color=colour, linewidth=1, label=f"day {day.number}")
    axes.set(xlabel="Recall", ylabel="Precision", ylim=(0, 1.01))
    legend_below(figure, columns=4)
    return Chart("daily_curves", figure, "The precision-recall curve of each day's winner.")


def _tests_section(days: list[Day]) -> Section:
    ranks = pd.DataFrame({f"day_{day.number}": day.ranks for day in days})
    later = ranks.drop(columns="day_1", errors="ignore")
    summary = pd.DataFrame(
        {
            "mean_rank": ranks.mean(axis=1),
            "rank_sd": ranks.std(axis=1),
            "mean_rank_after_day_1": later.mean(axis=1),
        }
    )
    table = summary.join(ranks.astype("Int64")).sort_values("mean_rank").reset_index(names="test")
    top = table.head(_SHOWN_TESTS)
    ranking, (axes,) = row_plots(top["test"].tolist(), 1)
    axes.errorbar(top["mean_rank"], range(len(top)), xerr=top["rank_sd"].fillna(0), fmt="o", markersize=4)
    axes.set_xlabel("Rank, where 1 is best")
    counts, (axes,) = subplots()
    done, labels = [day.tests_done for day in days], [str(day.number) for day in days]
    axes.boxplot(done, whis=(10, 90), showfliers=False, tick_labels=labels, medianprops={"color": BLACK})
    axes.set(xlabel="Day", ylabel="Different tests a stay", ylim=(0, None))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    leaders = (f"{row['test']} ({row['mean_rank']:.1f})" for row in top.head(3).to_dict("records"))
    places = dict.fromkeys(summary, 1)
    blocks = [
        f"Of {len(table)} tests, these say most about death, with their mean rank over the days: "
        f"{listed(leaders)}. Each is ranked alone, so a test may only repeat what another says.",
        Chart(
            "daily_tests", ranking, "The best ranked tests: the mean and the SD of their rank over the days."
        ),
        Table("test_ranks", table, "A test ranks by the Gini weight of its best feature.", decimals=places),
        Chart("daily_test_counts", counts, "The tests a day: quartiles, and 10th and 90th percentiles."),
    ]
    return Section("Which tests tell most?", blocks)
