"""The orders study: the test-recommending network against a ranking by frequency."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter
from scipy.stats import rankdata

from ...cohorts import Cohort, split
from ...common.errors import DrawlessError
from ...common.paths import RunPaths
from ...predictors.outcomes.orders import KINDS, Recommender, code_matrix, common_codes
from ...predictors.training import Fitting, Training
from ..config import OrdersSettings
from ..evaluation.intervals import share
from ..evaluation.metrics import by_patient
from ..evaluation.suppression import FEWEST_PATIENTS, is_small
from ..report.page import Chart, Section, Table
from ..report.style import BLUE, GREY, subplots
from . import findings, terms
from .bootstrap import Bootstrap, in_words, interval, share_interval
from .splits import caution, require_enough, set_test_apart

_NETWORK, _FREQUENCY = "network", "frequency"


def require(cohort: Cohort, settings: OrdersSettings) -> None:
    """Raise a `DrawlessError` unless the cohort has the codes and the common tests that the study needs."""
    kinds = set() if cohort.codes is None else set(cohort.codes["kind"])
    names = dict(zip(KINDS, ("diagnoses", "drugs", "list of each stay's tests"), strict=True))
    if "test" not in kinds or kinds == {"test"}:
        absent = ", no ".join(name for kind, name in names.items() if kind not in kinds)
        raise DrawlessError(
            f"this data has no {absent}, which the orders study needs (MIMIC and eICU have them)"
        )
    tests = common_codes(split(cohort, "train"), settings.rare_share)["test"]
    if len(tests) < 2:
        raise DrawlessError(
            f"fewer than 2 tests were ordered for {settings.rare_share:.1%} of the training stays: "
            "lower rare_share"
        )
    require_enough(cohort, code_matrix(cohort, "test", tests).sum(axis=1) > 0, "patients with a common test")


def study(cohort: Cohort, settings: OrdersSettings, fitting: Fitting, folder: Path) -> list[Section]:
    """Fit the recommender, save it in the run `folder`, and return the report's sections."""
    codes = common_codes(split(cohort, "train"), settings.rare_share)
    known, held_out, test = set_test_apart(
        cohort.select(code_matrix(cohort, "test", codes["test"]).sum(axis=1) > 0)
    )
    validation = known.select(held_out)
    train_orders, validation_orders, ordered = (
        code_matrix(part, "test", codes["test"]).toarray() > 0
        for part in (known.select(~held_out), validation, test)
    )

    fitting.generator()
    model = Recommender.untrained(codes, settings.hidden, settings.dropout)
    training = Training(
        learning_rate=settings.learning_rate,
        batch_size=int(np.clip(len(train_orders) // 8, 8, 256)),
        epochs=settings.epochs,
        patience=20,
        weight_decay=0,
        averaging=0,
    )
    model.fit(known, held_out, training, fitting)
    frequency = train_orders.mean(axis=0)

    def chances(part: Cohort) -> dict[str, np.ndarray]:
        return {_NETWORK: model.probabilities(part), _FREQUENCY: np.tile(frequency, (len(part), 1))}

    cutoffs = {
        name: _best_cutoff(given, validation_orders, settings.cutoffs)
        for name, given in chances(validation).items()
    }
    replace(model, cutoff=cutoffs[_NETWORK]).save(RunPaths(folder).models / "orders")

    bootstrap, predicted = Bootstrap(test, settings.resamples, fitting.seed), chances(test)
    areas = {name: aurocs_by_test(given, ordered, bootstrap) for name, given in predicted.items()}
    rarer = np.array([bootstrap.rarer(cases) for cases in ordered.T])
    board = pd.DataFrame(
        {"model": name}
        | _macro("macro_auroc", areas[name], rarer, bootstrap.total(np.ones(len(test))))
        | ranking_metrics(given, ordered, bootstrap)
        | cutoff_metrics(given >= cutoffs[name], ordered, bootstrap)
        | {"cutoff": cutoffs[name]}
        for name, given in predicted.items()
    )
    by_cutoff = pd.DataFrame(
        {"cutoff": cutoff} | cutoff_metrics(predicted[_NETWORK] >= cutoff, ordered, bootstrap)
        for cutoff in settings.cutoffs
    )
    by_test = pd.DataFrame(
        {"test": name, "ordered": common} | bootstrap.score("auroc", area, cases)
        for name, common, area, cases in zip(
            codes["test"], frequency, areas[_NETWORK], ordered.T, strict=True
        )
    )
    rare = is_small((by_patient(train_orders, known.select(~held_out)) > 0).sum(axis=0))
    network, baseline = board.to_dict("records")
    answer = [
        *caution(test.patients, "test patients"),
        f"{findings.orders_can_be_foreseen(network)} "
        f"Over {by_test['auroc'].count()} tests and {len(test):,} test stays, the network has a macro AUROC "
        f"of {in_words(network, 'macro_auroc')}, against {baseline['macro_auroc']:.3f} for a ranking by "
        "frequency.",
        "Macro AUROC asks, test by test, which stays get it. The micro AUROC pools all tests, and is high "
        f"for any ranking that knows which are common: {network['micro_auroc']:.3f} for the network and "
        f"{baseline['micro_auroc']:.3f} for frequency alone.",
        f"The network reads age, sex, {len(codes['diagnosis'])} diagnoses and {len(codes['drug'])} drugs, "
        f"and chooses among {len(codes['test'])} tests; those of under {settings.rare_share:.1%} of the "
        "training stays, or of a single patient, are left out. Discharge diagnoses and a whole stay's "
        "drugs are known only afterwards, so these figures overstate what can be foreseen on admission. "
        "The network learns what was ordered, not what was needed.",
        Table(
            "leaderboard",
            board.drop(columns=board.filter(regex="^(precision|recall)").columns),
            "Test patients, with 95% intervals. Each cut-off has the best micro F1 on validation patients.",
        ),
    ]
    trade = Table(
        "cutoffs",
        by_cutoff,
        "The network's recommendations from each probability on, pooled over tests.",
        decimals={"cutoff": 2},
    )
    return [
        Section("Can a stay's tests be foreseen?", answer),
        Section("Cut-offs", [trade]),
        _by_test_section(by_test, rare),
        terms.methods_section(terms.ORDERS),
    ]


def aurocs_by_test(chances: np.ndarray, ordered: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
    """Resample each test's AUROC from arguments of shape (stays, tests), giving (tests, 1 + resamples).

    It is NaN where all stays had the test, or none did.
    """
    return np.array([bootstrap.auroc(*pair) for pair in zip(chances.T, ordered.T, strict=True)])


def ranking_metrics(chances: np.ndarray, ordered: np.ndarray, bootstrap: Bootstrap) -> dict[str, float]:
    """Give the micro AUROC and the label-ranking average precision, with their intervals."""
    stay = np.indices(ordered.shape)[0].ravel()
    # Rounding bounds the number of distinct scores, and so the cost of a resample.
    micro = bootstrap.auroc(chances.ravel().round(5), ordered.ravel(), stay)
    rank = rankdata(-chances, "max", axis=1)
    rank_among_ordered = rankdata(-np.where(ordered, chances, -1), "max", axis=1)
    precision = np.mean(rank_among_ordered / rank, axis=1, where=ordered)
    average_precision = bootstrap.mean(precision, ordered.sum(axis=1) > 0)
    return interval("micro_auroc", micro) | interval("average_precision", average_precision)


def cutoff_metrics(advised: np.ndarray, ordered: np.ndarray, bootstrap: Bootstrap) -> dict[str, float]:
    """Give the micro precision, recall and F1, the macro F1 and the Hamming loss, with their intervals."""
    right, given, wanted = (
        np.array([bootstrap.total(column) for column in table.T])
        for table in (advised & ordered, advised, ordered)
    )
    f1 = share(2 * right, given + wanted)
    cells = bootstrap.total(np.full(len(ordered), ordered.shape[1]))
    return (
        share_interval("precision", right.sum(0), given.sum(0))
        | share_interval("recall", right.sum(0), wanted.sum(0))
        | share_interval("micro_f1", 2 * right.sum(0), (given + wanted).sum(0))
        | _macro("macro_f1", f1, given + wanted, cells / ordered.shape[1])
        | share_interval("hamming_loss", (given + wanted - 2 * right).sum(0), cells)
    )


def _macro(name: str, by_test: np.ndarray, behind: np.ndarray, stays: np.ndarray) -> dict[str, float]:
    """Return the `interval` of a score's mean over the tests for which it is defined.

    Args:
        name: The column's name.
        by_test: (tests, 1 + resamples) the scores.
        behind: (tests, 1 + resamples) the total of the stays that each score rests on.
        stays: (1 + resamples,) the total of all stays.
    """
    # The score of a test with one case is the same in every resample, so its doubt lies in its weight.
    weights = share(behind, behind[:, :1])
    mean = share(np.nansum(weights * by_test, axis=0), np.nansum(weights, axis=0))
    return share_interval(name, mean * stays, stays)


def _best_cutoff(chances: np.ndarray, ordered: np.ndarray, cutoffs: tuple[float, ...]) -> float:
    return max(
        cutoffs, key=lambda at: (ordered & (chances >= at)).sum() / (ordered.sum() + (chances >= at).sum())
    )


def _by_test_section(by_test: pd.DataFrame, rare: np.ndarray) -> Section:
    """Show each test's AUROC, except for the tests of few patients, which `rare` marks."""
    by_test, notes = by_test.loc[~rare], []
    if rare.any():
        notes.append(
            f"Tests of under {FEWEST_PATIENTS} training patients are withheld here, since they could "
            f"identify someone: {rare.sum()} of {len(rare)}."
        )
    figure, (histogram, scatter) = subplots(2)
    histogram.hist(by_test["auroc"].dropna(), np.linspace(0, 1, 26).tolist(), color=BLUE, edgecolor="white")
    histogram.axvline(0.5, color=GREY, linestyle=":")
    histogram.set(xlabel="AUROC", ylabel="Number of tests")
    scatter.plot(by_test["ordered"], by_test["auroc"], "o", markersize=3.5, alpha=0.6)
    scatter.axhline(0.5, color=GREY, linestyle=":")
    scatter.set(xlabel="Share of training stays with the test", ylabel="AUROC", ylim=(-0.02, 1.02))
    scatter.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    chart_caption = "The network's AUROC for each test. Frequency scores 0.5, the dotted line, on every one."
    caption = "A test has no AUROC if all the test stays had it, or none."
    table = Table(
        "tests", by_test.sort_values("ordered", ascending=False), caption, ("ordered",), folded="Each test"
    )
    return Section("Test by test", [*notes, Chart("auroc_by_test", figure, chart_caption), table])
