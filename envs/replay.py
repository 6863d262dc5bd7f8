"""The replay core: many stays, one draw at a time. Environments, evaluation and advice all run on it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ..cohorts import Cohort
from ..common.errors import DrawlessError
from ..predictors import Memory, Prediction, Predictor, PredictorInput, Record, Reward, restart
from ..predictors.reward import LAB_PARTS, PARTS, PENALTIES, OmissionOutcomes, RevealedDraw
from .constraints import Constraints, guarded_labs
from .delay import Delay
from .layout import Layout
from .movement import RecentResults
from .observation import Observation
from .rules import Rules
from .task import Task

# What happened is known of these without any prediction.
_UNPREDICTED = ("sharp_change", "critical", "missed_transition", "action_limit")


class ReplayState(NamedTuple):
    """Where each stay of a batch stands. A `Replay` never changes a state, so one can be forked freely.

    Attributes:
        row: (stays,) the coming draw, as a row of the record.
        seen_at: (stays, labs) the row at which each lab was last seen, or 0 for never.
        memory: The predictor's memory.
        carried: What the task's options keep of each stay, by name, such as the allowance spent.
    """

    row: np.ndarray
    seen_at: np.ndarray
    memory: Memory
    carried: Mapping[str, np.ndarray] = {}

    def at(self, stays: Any) -> Self:
        """Select some of the stays by an array of positions, in which a stay may come more than once."""
        carried = {name: part[stays] for name, part in self.carried.items()}
        return type(self)(
            self.row[stays], self.seen_at[stays], [part[stays] for part in self.memory], carried
        )

    def restart(self, stays: np.ndarray, fresh: Self) -> None:
        """Replace some of the stays, in place, by as many that have just started."""
        self.row[stays], self.seen_at[stays] = fresh.row, fresh.seen_at
        restart(self.memory, stays, fresh.memory)
        for name, part in self.carried.items():
            part[stays] = fresh.carried[name]


class PendingDraw(NamedTuple):
    """A batch of draws that wait for a decision.

    Attributes:
        state: Where the stays stand. Its memory is already the one for the draw after.
        known: What the predictor was told.
        prediction: What it expects.
        left: (stays,) what is left of the allowance, or None if the task has none.
        forced: (stays, labs) what the task's guards check whatever the action, or None without guards.
    """

    state: ReplayState
    known: PredictorInput
    prediction: Prediction
    left: np.ndarray | None = None
    forced: np.ndarray | None = None


class Replay:
    """Recorded stays joined to a predictor. It is the only place where a result is revealed or hidden.

    It keeps no state of its own. To play some stays, `start` them, and then for each draw `predict`,
    decide from `observe`, and `advance` with what is `permitted`. Stay `i` has `steps[i]` draws to decide.

    Args:
        episodes: The stays, each with two draws or more.
        predictor: A fitted predictor of the same labs.
        rules: The reward, the kind of action and the longest episode. By default, `Rules()`.

    Attributes:
        catalogue: The labs.
        task: What is paid, and the options. `with_task` changes them.
        predictor_folder: Where the predictor is stored, if `open_replay` loaded it.
        penalties: The penalties whose `omission_outcomes` it works out.
        layout: The spaces, and the conversions between their arrays and labs.
        record: The true results as flat arrays.
        steps: (stays,) the number of decisions in each episode.
    """

    predictor_folder: Path | None = None
    penalties = tuple(PENALTIES)
    _predicts = True

    def __init__(self, episodes: Cohort, predictor: Predictor, rules: Rules | None = None) -> None:
        if not len(episodes):
            raise DrawlessError("there is no stay with two draws or more to replay")
        if episodes.catalogue != predictor.catalogue:
            raise DrawlessError("the stays and the predictor differ in their labs or ranges")
        self.episodes, self.predictor, self.rules = episodes, predictor, rules or Rules()
        self.catalogue = episodes.catalogue
        blanked = np.broadcast_to(np.float32("nan"), episodes.draws.values.shape)
        context = predictor.context(replace(episodes, draws=replace(episodes.draws, values=blanked)))
        self.record = Record(episodes, context)
        self.steps = np.minimum(self.record.lengths, self.rules.max_draws or self.record.lengths) - 1
        """(stays,) the length of each episode."""
        self._take_on(Task())

    def with_task(self, task: Task, reward: Reward | None = None) -> Self:
        """Make a replay of the same stays and predictor for another task. It shares their arrays.

        Args:
            task: What is paid, and the options.
            reward: Weights in place of the rules' own. The predictor's necessity keeps its own.
        """
        other = copy(self)
        changes = {"actions": task.actions or self.rules.actions, "reward": reward or self.rules.reward}
        other.rules = self.rules.model_copy(update=changes)
        other._take_on(task)
        return other

    def _take_on(self, task: Task) -> None:
        self.task, self.layout = task, Layout(self.catalogue, self.rules, task)
        self.constraints = Constraints(self.layout)
        self._delay = Delay(self.record, task.delay) if task.delay else None
        for_saving, for_harm = float(task.pays != "harm"), -float(task.pays != "saving")
        self._weights = np.stack(
            [
                self.layout.weights[part] * (for_harm if part in PENALTIES else for_saving)
                for part in LAB_PARTS
            ]
        )
        self._bonus = for_saving * self.rules.reward.draw_avoided

    def without_unused_predictor(self) -> Self:
        """Make a replay that never runs the predictor, if neither observations nor rewards depend on it.

        Its draws have None for a prediction, and its `penalties` are only those that need none. Where the
        predictor is needed, the result is this replay itself.
        """
        paid = {name for name in PENALTIES if self._weights[LAB_PARTS.index(name)].any()}
        if not self.layout.raw or paid.difference(_UNPREDICTED):
            return self
        other = copy(self)
        other._predicts, other.penalties = False, _UNPREDICTED
        return other

    def start(self, stays: np.ndarray) -> ReplayState:
        """Start some stays, just before their second draw and with the first one seen.

        Args:
            stays: (stays,) positions in `episodes`. One may come more than once.

        Returns:
            Their state, with a fresh memory.
        """
        first = self.record.starts[stays]
        seen_at = self.record.ordered[first] * first[:, None]
        carried = {}
        if self.task.allowance is not None:
            carried["spent"] = np.zeros(len(first))
        if self.task.guards:
            carried |= RecentResults.none(*seen_at.shape)._asdict()
        if self._delay:
            carried |= {"checked_at": self._delay.start(seen_at), "arrived": seen_at > 0}
        memory = self.predictor.memory(len(first)) if self._predicts else []
        return ReplayState(first + 1, seen_at, memory, carried)

    def predict(self, state: ReplayState, interval: bool = False) -> PendingDraw:
        """Run the predictor on each stay's coming draw.

        Args:
            state: What `start` or `advance` returned.
            interval: Whether to ask for a 90% interval too.

        Returns:
            The draws, waiting for a decision.
        """
        known = self.record.known(state.row, state.seen_at)
        if self._delay:
            # A predictor takes a result into its memory when it is fresh, which a late one is on arrival.
            known = known._replace(fresh=state.carried["arrived"])
        prediction: Any = None
        memory, carried, left, forced = state.memory, state.carried, None, None
        if self._predicts:
            prediction, memory = self.predictor.step(known, memory, interval)
        if self.task.allowance is not None:
            left = self.constraints.left(known.hours, carried["spent"])
        if self.task.guards:
            observation = Observation.of(self.layout.observe(known, prediction, left), self.layout.raw)
            recent = RecentResults(*(carried[name] for name in RecentResults._fields))
            claimed, recent = guarded_labs(self.task.guards, self.layout, observation, recent)
            forced = self.constraints.if_affordable(
                self.layout.with_whole_panels(claimed) & known.ordered, left
            )
            carried = {**carried, **recent._asdict()}
        return PendingDraw(
            ReplayState(state.row, state.seen_at, memory, carried), known, prediction, left, forced
        )

    def observe(self, pending: PendingDraw) -> np.ndarray:
        """Make the (stays, size) flat observations of pending draws. `Observation.of` names their parts."""
        return self.layout.observe(pending.known, pending.prediction, pending.left)

    def other_tubes(self, pending: PendingDraw) -> dict[str, np.ndarray]:
        """Tell, by tube, the (stays,) pending draws in which an undecided blood test needs that tube."""
        # The record's rows follow a blank one.
        return {tube: needed.take(pending.state.row - 1) for tube, needed in self._other_tubes.items()}

    @cached_property
    def _other_tubes(self) -> dict[Any, Any]:
        undecided = self.episodes.undecided
        ordered_apart = undecided.ordered_apart(self.episodes.draws)
        tubes = [test.tube for test in undecided.tests]
        return {tube: ordered_apart[:, np.array(tubes) == tube].any(axis=1) for tube in dict.fromkeys(tubes)}

    def permitted(self, pending: PendingDraw, wanted: np.ndarray) -> np.ndarray:
        """Find the labs that a decision really checks, under the task's guards and allowance.

        Args:
            pending: The draws.
            wanted: (stays, labs) the labs that the decision asks for.

        Returns:
            (stays, labs) the ordered labs that are checked.
        """
        return self.constraints.permitted(wanted & pending.known.ordered, pending.left, pending.forced)

    def action_masks(self, pending: PendingDraw) -> np.ndarray:
        """Mark the actions that are open at each pending draw. `Constraints.masks` gives the form."""
        return self.constraints.masks(pending.known.ordered, pending.left, pending.forced)

    def advance(self, state: ReplayState, checked: np.ndarray) -> ReplayState:
        """Reveal the checked results, and move on to the next draw.

        Args:
            state: The `state` of the pending draws.
            checked: (stays, labs) the labs to check, as `permitted` gives them. Checking one that was not
                ordered reveals nothing.

        Returns:
            The state before the next draw. A stay that has had its last draw must not be predicted again.
        """
        revealed = checked & self.record.ordered.take(state.row, axis=0)
        seen_at = np.maximum(state.seen_at, revealed * state.row[:, None])
        carried = dict(state.carried)
        if self.task.allowance is not None:
            carried["spent"] = carried["spent"] + self.constraints.price(revealed)
        if self._delay:
            carried["checked_at"], seen_at = self._delay.advance(carried["checked_at"], seen_at, state.row)
            carried["arrived"] = seen_at > state.seen_at
        return ReplayState(state.row + 1, seen_at, state.memory, carried)

    def omission_outcomes(self, pending: PendingDraw) -> OmissionOutcomes:
        """Work out what omitting each ordered lab would really bring about, for each part of the reward."""
        draw = self.reveal(pending)
        outcomes = OmissionOutcomes(np.zeros((len(LAB_PARTS), *draw.values.shape), np.float32))
        outcomes["saved"][:] = 1
        for name in self.penalties:
            outcomes[name][:] = PENALTIES[name].happened(draw)
        return outcomes

    def important(self, pending: PendingDraw, outcomes: OmissionOutcomes) -> np.ndarray:
        """Mark the (stays, labs) important results: new criticals, sharp changes and action limits passed.

        Args:
            pending: The draws.
            outcomes: What `omission_outcomes` gave for them.
        """
        row, known = pending.state.row, pending.known
        sharp_change = outcomes["sharp_change"]
        if (limits := self.catalogue.completed) is not self.catalogue:
            # Format 1 has sharp changes for four labs only, but an important result is the same in all runs.
            sharp_change = limits.sharp_change(self.record.values.take(row, axis=0), known.last) & known.seen
        harmful = sharp_change + outcomes["action_limit"] > 0
        return (harmful | self.record.new_critical.take(row, axis=0)) & known.ordered

    def reveal(self, pending: PendingDraw) -> RevealedDraw:
        """Join pending draws to their true results, for rewards and metrics only."""
        row = pending.state.row
        return RevealedDraw(
            self.record, row, self.record.values.take(row, axis=0), pending.known, pending.prediction
        )

    def rewards(self, outcomes: OmissionOutcomes, ordered: np.ndarray, omitted: np.ndarray) -> np.ndarray:
        """Compute the reward for a decision on each draw.

        Args:
            outcomes: What `omission_outcomes` gave for the draws.
            ordered: (stays, labs) the labs that the clinicians ordered.
            omitted: (stays, labs) those of them that are omitted.

        Returns:
            (parts, stays) the reward by part, in the order of `PARTS`.
        """
        parts = np.zeros((len(PARTS), len(omitted)), np.float32)
        incurred = outcomes.stacked * omitted.astype(np.float32)
        np.matmul(incurred, self._weights[..., None], out=parts[: len(LAB_PARTS), :, None])
        if self._bonus:
            avoided = (omitted == ordered).all(axis=1) & (parts[PARTS.index("saved")] > 0)
            parts[PARTS.index("draw_avoided")] = self._bonus * avoided
        return parts

    def gains(self, outcomes: OmissionOutcomes) -> np.ndarray:
        """Compute the (stays, labs) reward for omitting each lab, without the bonus for a draw avoided."""
        return np.einsum("psl,pl->sl", outcomes.stacked, self._weights)
