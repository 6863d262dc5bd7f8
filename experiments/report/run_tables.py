"""A run's tables, as the report's sections ask for them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ...agents import policy_kind
from ...cohorts.cohort import SYNTHETIC
from ...common.wording import listed
from ..evaluation.suppression import is_small
from ..stored.results import StoredResults
from ..stored.standings import COMPLEMENTS
from .formatting import formatted
from .plot_styles import plot_styles

Row = dict[str, Any]
Direction = Literal["better", "worse", "unclear"]
ERRORS = ("wrong_calls", "transitions_missed", "important_hidden", "new_criticals_hidden", "changes_hidden")
SHARES = ("reduction", *ERRORS, "panels_avoided", "cost_avoided", "draws_avoided", "needles_avoided")
_CONTEST_COLUMNS = ["predictor", "policy"]
_MARKS = {"guarded": "guarded", "ceiling": "sees the results"}


class Contest(NamedTuple):
    """A policy in one predictor's environment: what a row of the leaderboard stands for."""

    predictor: str
    policy: str = "threshold"

    def __str__(self) -> str:
        return f"{self.predictor} with {self.policy}"


PAPER, FORECASTER = Contest("lstm"), Contest("forecaster")


class PairedComparison(NamedTuple):
    """One metric of two contests, measured on the same patients.

    Attributes:
        ours: The first contest's value.
        theirs: Its rival's value.
        row: The `difference` and the `ratio` of ours to theirs, with their bounds.
        direction: Whether ours is clearly better, clearly worse, or neither.
    """

    ours: float
    theirs: float
    row: Row
    direction: Direction


def bounded(*metrics: str) -> list[str]:
    """List each metric's column, followed by the two columns of its interval."""
    return [metric + end for metric in metrics for end in ("", "_low", "_high")]


class RunTables:
    """A finished run's tables, with the look-ups and comparisons that the report's sections share.

    Attributes:
        config: The run's config.
        tables: Its tables of results, by name.
        provenance: Where its data and models came from.
        contests: Each predictor with each of its policies, in the config's order.
        plot_styles: How each contest is drawn.
        synthetic: Whether the patients are made up.
    """

    def __init__(self, results: StoredResults) -> None:
        assert results.config.provenance, "a run's config has one"
        self.config, self.tables, self.provenance = results.config, results.tables, results.config.provenance
        self.contests = [Contest(*pair) for pair in self.config.pairs]
        self.plot_styles = plot_styles(self.contests)
        self.synthetic = self.provenance.source == SYNTHETIC
        self._standings = _rows_by(self.tables["standings"], "tuned_for")
        self._differences = _rows_by(
            self.tables["differences"], "rival_predictor", "rival_policy", "tuned_for", "metric"
        )

    def standing(self, contest: Contest, tuned_for: str = "reduction") -> Row:
        """Get a contest's means over the seeds, at the setting tuned for `reduction`, `return` or `risk`."""
        return self._standings[*contest, tuned_for]

    def sees_results(self, contest: Contest) -> bool:
        """Tell whether a policy sees the results before it decides, as no ward's could."""
        return self.standing(contest)["ceiling"]

    def reached_target(self, contest: Contest) -> bool:
        """Tell whether it omitted about the target share, or more, at the setting that was tuned to."""
        return bool(self.standing(contest)["target_reached"])

    def shortfall(self, contests: Iterable[Contest]) -> list[str]:
        """Return a sentence that names those of `contests` that fell short of the target, if any did."""
        short = [
            f"{contest} ({formatted(self.standing(contest)['reduction'])} omitted)"
            for contest in contests
            if not self.reached_target(contest)
        ]
        return [f"The target of {self.target} was not reached by {listed(short)}."] if short else []

    def with_shortfall(self, text: str, contests: Iterable[Contest]) -> str:
        """Follow `text` with the `shortfall` of `contests`."""
        return " ".join([text, *self.shortfall(contests)])

    @property
    def target(self) -> str:
        """The target reduction, such as "20%"."""
        return f"{100 * self.config.target_reduction:g}%"

    def is_agent(self, contest: Contest) -> bool:
        """Tell whether a contest's policy learned by reinforcement."""
        return policy_kind(self.config.policies[contest.policy].kind).learns_by_playing

    def is_plug_in(self, contest: Contest) -> bool:
        """Tell whether its predictor or its policy is a user's own class."""
        specs = self.config.predictors[contest.predictor], self.config.policies[contest.policy]
        return any(":" in spec.kind for spec in specs)

    def is_swept(self, contest: Contest) -> bool:
        """Tell whether a contest's predictor is a variant of another under other reward weights."""
        spec = self.config.predictors[contest.predictor]
        return bool(spec.base) and spec.reward != self.config.predictors[spec.base or ""].reward

    def policy_label(self, contest: Contest) -> str:
        """Name a contest's policy with its marks, such as "threshold (guarded)"."""
        marks = [mark for column, mark in _MARKS.items() if self.standing(contest)[column]]
        return f"{contest.policy} ({', '.join(marks)})" if marks else contest.policy

    def label(self, contest: Contest) -> str:
        """Name a contest for a legend, such as "forecaster / threshold (guarded)"."""
        return f"{contest.predictor} / {self.policy_label(contest)}"

    def inside(self, predictor: str) -> list[Contest]:
        """List the contests in one predictor's environment."""
        return [contest for contest in self.contests if contest.predictor == predictor]

    @cached_property
    def omitting(self) -> list[Contest]:
        """The contests that a ward could use, and that omit something at the target's setting."""
        usable = [contest for contest in self.contests if not self.sees_results(contest)]
        return [contest for contest in usable if self.standing(contest)["reduction"] > 0]

    @cached_property
    def headline(self) -> Contest:
        """The contest that the answer is about. Its errors on the test patients have no say in the choice."""
        usable = self.omitting or self.contests
        # A threshold on each lab's necessity is blind to the worth of a whole draw, which panels are about.
        return FORECASTER if FORECASTER in usable and self.config.actions == "labs" else usable[0]

    @cached_property
    def featured(self) -> list[Contest]:
        """The headline contest, and beside it the paper's method where the run has it."""
        if PAPER in self.omitting and self.headline != PAPER:
            return [self.headline, PAPER]
        return [self.headline]

    @cached_property
    def patient_count(self) -> int:
        """The number of patients that the policies were judged on."""
        return self.tables["cohort"].set_index("split")["patients"].to_dict()[self.provenance.split]

    @cached_property
    def patients(self) -> str:
        """The judged patients in words, such as "1,540 test patients"."""
        count = f"{self.patient_count:,} synthetic" if self.synthetic else f"{self.patient_count:,}"
        noun = "patient" if self.patient_count == 1 else "patients"
        return f"{count} test {noun}" if self.provenance.split == "test" else f"all {count} {noun}"

    @cached_property
    def new_criticals(self) -> int:
        """The number of new critical results among the judged patients, or 0 where it is withheld."""
        return int(self.tables["leaderboard"]["new_criticals"].fillna(0).to_numpy().max())

    @cached_property
    def too_few(self) -> bool:
        """Whether the judged patients are too few to describe, or to name a winner on."""
        return bool(is_small(self.patient_count))

    def rows(self, table: str, contests: Iterable[Contest]) -> pd.DataFrame:
        """Select the rows of a table that belong to `contests`."""
        frame = self.tables[table]
        return frame.loc[pd.MultiIndex.from_frame(frame.loc[:, _CONTEST_COLUMNS]).isin(list(contests))]

    def averaged(
        self, table: str, contests: Iterable[Contest], *keys: str, whole: bool = True
    ) -> pd.DataFrame:
        """Average a table over the seeds, by contest and `keys`. With `whole`, counts are rounded."""
        rows = self.rows(table, contests).drop(columns="seed")
        means = pd.DataFrame(rows.groupby([*_CONTEST_COLUMNS, *keys], sort=False).mean(numeric_only=True))
        counts = rows.select_dtypes("integer").columns if whole else []
        return means.reset_index().assign(
            **{name: means[name].to_numpy().round().astype(int) for name in counts}
        )

    def marked(self, frame: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
        """Select what a table shows: the predictor, the policy with its marks, and `columns`."""
        policies = [self.policy_label(contest) for contest in contests_of(frame)]
        return frame.assign(policy=policies).loc[:, list(dict.fromkeys([*_CONTEST_COLUMNS, *columns]))]

    def curve(
        self, contest: Contest, metric: str, reductions: np.ndarray, table: str = "frontier"
    ) -> np.ndarray:
        """Interpolate a metric at each of `reductions`, and average it over the seeds.

        It is NaN at a reduction that no setting of the policy reaches.
        """
        lines = []
        for points in self._frontiers[table, *contest]:
            defined = ~np.isnan(points[metric])
            x, y = points["reduction"][defined], points[metric][defined]
            lines.append(
                np.interp(reductions, x, y, np.nan, np.nan) if defined.any() else reductions * np.nan
            )
        return np.mean(lines, axis=0)

    def paired(
        self, ours: Contest, rival: Contest, metric: str, tuned_for: str = "reduction"
    ) -> PairedComparison:
        """Compare two contests. A win needs enough patients, and an interval clear of zero.

        At the target, both must have reached it, and the win must also hold at equal reduction.
        """
        row, pair = self._differences[*ours, *rival, tuned_for, metric], (ours, rival)
        higher, lower = row["difference_low"] > 0, row["difference_high"] < 0
        if tuned_for == "reduction":
            between = np.array([np.mean([self.standing(each)["reduction"] for each in pair])])
            gap = (self.curve(ours, metric, between) - self.curve(rival, metric, between))[0]
            reached = all(map(self.reached_target, pair))
            higher, lower = higher and gap > 0 and reached, lower and gap < 0 and reached
        direction: Direction = "unclear"
        if (higher or lower) and not self.too_few:
            better = higher if metric == "mean_return" else lower
            direction = "better" if better else "worse"
        our_value, their_value = (self.standing(each, tuned_for)[metric] for each in pair)
        return PairedComparison(our_value, their_value, row, direction)

    @cached_property
    def _frontiers(self) -> dict[tuple[str, ...], list[dict[str, np.ndarray]]]:
        """By table and contest, each seed's columns in order of reduction."""
        frontiers: dict[Any, list[dict[str, np.ndarray]]] = {}
        for table in {"frontier", "train_frontier"} & self.tables.keys():
            frame = with_error_bounds(self.tables[table]).sort_values("reduction", kind="stable")
            numbers = frame.select_dtypes("number")
            values, groups = numbers.to_numpy(float), frame.groupby([*_CONTEST_COLUMNS, "seed"]).indices
            for key, rows in groups.items():
                points = dict(zip(numbers.columns, values[rows].T, strict=True))
                frontiers.setdefault((table, *np.array(key, object)[:2]), []).append(points)
        return frontiers


def with_error_bounds(frontier: pd.DataFrame) -> pd.DataFrame:
    """Add `wrong_calls` and `transitions_missed` to a frontier, with their intervals."""
    added = {}
    for end, opposite in (("", ""), ("_low", "_high"), ("_high", "_low")):
        added |= {error + end: 1 - frontier[name + opposite] for error, name in COMPLEMENTS.items()}
    return frontier.assign(**added)


def contests_of(frame: pd.DataFrame) -> list[Contest]:
    """List the contest of each of a table's rows."""
    return list(map(Contest, frame["predictor"], frame["policy"]))


def _rows_by(frame: pd.DataFrame, *keys: str) -> dict[tuple[str, ...], Row]:
    return {tuple(row[key] for key in (*_CONTEST_COLUMNS, *keys)): row for row in frame.to_dict("records")}
