"""A run's tables, as the report's sections ask for them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...agents import policy_kind
from ...cohorts.cohort import SYNTHETIC
from ...common.wording import listed
from ..config import advising_predictor
from ..evaluation.suppression import is_small
from ..stored.results import StoredResults
from ..stored.standings import COMPLEMENTS
from ..stored.statement import RiskStatement, risk_statement
from .formatting import formatted
from .plot_styles import plot_styles

Row = dict[str, Any]
ERRORS = ("wrong_calls", "transitions_missed", "important_hidden", "new_criticals_hidden", "changes_hidden")
SHARES = ("reduction", *ERRORS, "panels_avoided", "cost_avoided", "draws_avoided", "needles_avoided")
_CONTEST_COLUMNS = ["predictor", "policy"]
_COUNTED = {"reduction": "the tests", "panels_avoided": "the panels", "cost_avoided": "the panels' price"}
_OPPOSITE_ENDS = (("", ""), ("_low", "_high"), ("_high", "_low"))
_MOST_NAMED = 3
_CONTROLS = ("random", "flipped", "added-back")
"""The kinds of policy that decide partly by chance. They are yardsticks, and never recommended."""
_MARKS = {"guarded": "guarded", "ceiling": "sees the results"}


class Contest(NamedTuple):
    """A policy in one predictor's environment: what a row of the leaderboard stands for."""

    predictor: str
    policy: str = "threshold"

    def __str__(self) -> str:
        return f"{self.predictor} with {self.policy}"


PAPER, FORECASTER = Contest("lstm"), Contest("forecaster")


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
        self._statements: dict[Contest, list[RiskStatement]] = {}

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
        """Return a sentence on those of `contests` that fell short of the target, if any did.

        Of many, it names only the featured ones.
        """
        short = [contest for contest in contests if not self.reached_target(contest)]
        named = short if len(short) <= _MOST_NAMED else [each for each in short if each in self.featured]
        metric = self.config.target_metric
        parts = [f"{each} ({formatted(self.standing(each)[metric])} omitted)" for each in named]
        if len(named) < len(short):
            noun = "other policies" if named else "policies"
            parts.append(f"{len(short) - len(named)} {noun} that the leaderboard marks")
        return [f"The target of {self.target} was not reached by {listed(parts)}."] if short else []

    def with_shortfall(self, text: str, contests: Iterable[Contest]) -> str:
        """Follow `text` with the `shortfall` of `contests`."""
        return " ".join([text, *self.shortfall(contests)])

    @property
    def target(self) -> str:
        """The target reduction, such as "20%"."""
        return f"{100 * self.config.target_reduction:g}%"

    @property
    def counted(self) -> str:
        """What the target, and the reduction along a curve, is a share of, such as "the tests"."""
        return _COUNTED[self.config.target_metric]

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
    def planned(self) -> Contest:
        """The contest that the config puts forward: the one that gives advice, or else its first."""
        usable = self.omitting or self.contests
        advising = Contest(advising_predictor(self.config) or FORECASTER.predictor)
        # A threshold on each lab's necessity is blind to the worth of a whole draw, which panels are about.
        return advising if advising in usable and self.config.actions == "labs" else usable[0]

    @cached_property
    def headline(self) -> Contest:
        """The contest that the answer is about. Its errors on the test patients have no say in the choice.

        It is the planned one, unless that passed the stated risk at no setting and another did. Then it is
        the one that passed at the largest reduction, with guarded policies first.
        """
        passed = {
            Contest(row["predictor"], row["policy"]): row["certified_reduction"]
            for row in self.tables["risk"].to_dict("records")
            if row["seed"] == self.config.seed and pd.notna(row["certified_reduction"])
        }
        candidates = [
            contest
            for contest in self.omitting
            if contest in passed and not self.is_swept(contest)
            if self.config.policies[contest.policy].kind not in _CONTROLS
        ]
        if self.planned in passed or not candidates or self.config.study != "reduction":
            return self.planned
        return max(candidates, key=lambda contest: (self.standing(contest)["guarded"], passed[contest]))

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

    @property
    def cohort_name(self) -> str:
        """The data's name, such as that of its folder."""
        return listed(self.config.data.names)

    @property
    def judged(self) -> str:
        """The judged patients with their data's name, such as "1,540 test patients of physionet2012"."""
        return self.patients if self.synthetic else f"{self.patients} of {self.cohort_name}"

    @property
    def fitted_on(self) -> str:
        """The name of the data that an earlier run fitted the models on."""
        return listed(self.provenance.fitted_on or [f"{self.provenance.trained_on} data"])

    @cached_property
    def new_criticals(self) -> int:
        """The number of new critical results among the judged patients, or 0 where it is withheld."""
        return int(self.tables["leaderboard"]["new_criticals"].fillna(0).to_numpy().max())

    @cached_property
    def too_few(self) -> bool:
        """Whether the judged patients are too few to describe, or to name a winner on."""
        return bool(is_small(self.patient_count))

    def risk_statements(self, contest: Contest) -> list[RiskStatement]:
        """List each seed's statement of a contest's risk. A policy that cannot be certified has none."""
        if contest not in self._statements:
            can_be_certified = len(self.tables["risk"]) and len(self.rows("risk", [contest]))
            seeds = self.config.seed_range if can_be_certified else ()
            results = StoredResults(self.config, self.tables)
            self._statements[contest] = [risk_statement(results, *contest, seed) for seed in seeds]
        return self._statements[contest]

    def rows(self, table: str, contests: Iterable[Contest]) -> pd.DataFrame:
        """Select the rows of a table that belong to `contests`."""
        frame = self.tables[table]
        wanted = set(contests)
        pairs = zip(frame["predictor"].tolist(), frame["policy"].tolist(), strict=True)
        return frame.loc[np.array([pair in wanted for pair in pairs], bool)]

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

        Here and in the comparisons, a reduction is a share of what the target counts. The metric is NaN at
        one that no setting of the policy reaches.
        """
        lines = []
        for points in self._frontiers[table, *contest]:
            defined = ~np.isnan(points[metric])
            x, y = points[self.config.target_metric][defined], points[metric][defined]
            lines.append(
                np.interp(reductions, x, y, np.nan, np.nan) if defined.any() else reductions * np.nan
            )
        return np.mean(lines, axis=0)

    def reductions(self, contest: Contest) -> list[np.ndarray]:
        """List for each seed the reductions of the settings at which a contest omitted something."""
        seeds = self._frontiers["frontier", *contest]
        return [points[self.config.target_metric][points["reduction"] > 0] for points in seeds]

    def difference(self, ours: Contest, rival: Contest, metric: str, tuned_for: str = "reduction") -> Row:
        """Get the paired `difference` and `ratio` of two contests, each at its own tuned setting."""
        if row := self._differences.get((*ours, *rival, tuned_for, metric)):
            return row
        # Some pairs are stored only the other way round.
        row, turned = self._differences[*rival, *ours, tuned_for, metric], {}
        for end, opposite in _OPPOSITE_ENDS:
            turned[f"difference{end}"] = -row[f"difference{opposite}"]
            turned[f"ratio{end}"] = 1 / (row[f"ratio{opposite}"] or np.nan)
        return turned

    def is_paired(self, ours: Contest, rival: Contest) -> bool:
        """Tell whether the run measured the differences between two contests."""
        orders = (*ours, *rival), (*rival, *ours)
        return any((*order, "reduction", "wrong_calls") in self._differences for order in orders)

    @cached_property
    def _differences(self) -> dict[tuple[str, ...], Row]:
        return _rows_by(self.tables["differences"], "rival_predictor", "rival_policy", "tuned_for", "metric")

    @cached_property
    def _frontiers(self) -> dict[tuple[str, ...], list[dict[str, np.ndarray]]]:
        """By table and contest, each seed's columns in order of reduction."""
        frontiers: dict[Any, list[dict[str, np.ndarray]]] = {}
        for table in {"frontier", "train_frontier"} & self.tables.keys():
            frame = with_error_bounds(self.tables[table]).sort_values(
                self.config.target_metric, kind="stable"
            )
            numbers = frame.select_dtypes("number")
            values, groups = numbers.to_numpy(float), frame.groupby([*_CONTEST_COLUMNS, "seed"]).indices
            for key, rows in groups.items():
                points = dict(zip(numbers.columns, values[rows].T, strict=True))
                frontiers.setdefault((table, *np.array(key, object)[:2]), []).append(points)
        return frontiers


def with_error_bounds(frontier: pd.DataFrame) -> pd.DataFrame:
    """Add `wrong_calls` and `transitions_missed` to a frontier, with their intervals."""
    added = {}
    for end, opposite in _OPPOSITE_ENDS:
        added |= {error + end: 1 - frontier[name + opposite] for error, name in COMPLEMENTS.items()}
    return frontier.assign(**added)


def contests_of(frame: pd.DataFrame) -> list[Contest]:
    """List the contest of each of a table's rows."""
    return list(map(Contest, frame["predictor"], frame["policy"]))


def _rows_by(frame: pd.DataFrame, *keys: str) -> dict[tuple[str, ...], Row]:
    return {tuple(row[key] for key in (*_CONTEST_COLUMNS, *keys)): row for row in frame.to_dict("records")}
