"""A fixed number of episodes side by side, each followed by a new one. The three environments share it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..common.errors import DrawlessError
from ..common.settings import unknown
from ..predictors.reward import LAB_PARTS, PARTS, OmissionOutcomes
from .replay import PendingDraw, Replay, ReplayState

MAX_ENVS = 1 << 20


class StepResult(NamedTuple):
    """All that one step of an `EpisodeBatch` brought about.

    Attributes:
        observations: (environments, size) the observations for the next decision.
        rewards: (parts, environments) the reward by part, in the order of `PARTS`.
        terminated: (environments,) whether the stay has had its last draw.
        truncated: (environments,) whether `max_draws` has cut the episode short.
        final_observations: (ended, size) the last observation of each episode that has just ended.
        row: (environments,) the draw that was decided, as a row of the record.
        omitted: (environments, labs) the ordered labs that the action omitted.
        outcomes: What omitting each lab of that draw would have brought about.
        stays: (environments,) the position of the stay that the step belongs to.
        important: (environments, labs) the important results of the draw, omitted or not.
    """

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_observations: np.ndarray
    row: np.ndarray
    omitted: np.ndarray
    outcomes: OmissionOutcomes
    stays: np.ndarray
    important: np.ndarray

    @property
    def cost(self) -> np.ndarray:
        """The (environments,) number of important results that the step hid."""
        # Several times as fast as `sum` along so short an axis.
        return np.einsum("sl->s", (self.important & self.omitted).astype(np.float32))


class EpisodeBatch:
    """Episodes that are stepped together, each of which is followed by a random new one.

    Args:
        replay: The stays, their predictor and the rules.
        count: The number of environments.
        same_step: Whether a step that ends an episode returns the next one's first observation. Otherwise it
            returns the last one, and that environment spends the following step on its reset.
        autoreset: False for a single environment, whose user resets it. Its last step then predicts nothing.

    Attributes:
        info_keys: The names of the rows of `info`.
    """

    _pending: PendingDraw | None = None

    def __init__(self, replay: Replay, count: int, same_step: bool, autoreset: bool = True) -> None:
        if not 1 <= count <= MAX_ENVS:
            raise DrawlessError(f"the number of environments must be from 1 to {MAX_ENVS:,}, not {count}")
        self.replay, self.count, self.same_step = replay.without_unused_predictor(), count, same_step
        self.autoreset = autoreset
        penalties = self.replay.penalties
        self.info_keys = (*PARTS, "omitted", *(f"{name}_count" for name in penalties), "ordered", "cost")
        self._counted_parts = np.array([LAB_PARTS.index(part) for part in ("saved", *penalties)])
        self._end_rows = replay.record.starts + replay.steps + 1
        self._ordered_counts = replay.record.ordered.sum(axis=1, dtype=np.float32)
        self._cut_short = replay.steps < replay.record.lengths - 1

    def reset(self, rng: np.random.Generator, stay: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Start an episode in every environment.

        Args:
            rng: Picks the stays, where none is given.
            stay: One id or position for all environments, or one for each. None is a random stay.

        Returns:
            The (environments, size) first observations, and the (environments,) positions of their stays.
        """
        self._stays = self._random_stays(rng, self.count) if stay is None else self._find_stays(rng, stay)
        self._awaiting_reset = np.zeros(0, np.intp)
        return self._observe(self.replay.start(self._stays)), self._stays.copy()

    def step(self, rng: np.random.Generator, actions: Any) -> StepResult:
        """Apply one action in each environment. `rng` picks the stays that follow those which end."""
        replay, pending = self.replay, self.pending
        ordered = pending.known.ordered
        checked = replay.permitted(pending, replay.layout.checks(actions, self.count))
        omitted = ordered ^ checked
        outcomes = replay.omission_outcomes(pending)
        rewards = replay.rewards(outcomes, ordered, omitted)
        important = replay.important(pending, outcomes)
        state = replay.advance(pending.state, checked)

        stays = self._stays.copy()
        done = state.row == self._end_rows[stays]
        truncated = done & self._cut_short[stays]
        terminated, (ended,) = done ^ truncated, done.nonzero()
        finals = np.zeros((len(ended), *replay.layout.observation_shape), np.float32)
        if truncated.any():
            finals[truncated[ended]] = replay.observe(replay.predict(state.at(np.flatnonzero(truncated))))

        if self.autoreset or not len(ended):
            self._autoreset(state, ended, rng)
            observations = self._observe(state)
        else:
            observations = finals
        if not self.same_step:
            observations[ended], stays[:] = finals, self._stays
        decided = pending.state.row, omitted, outcomes, stays, important
        return StepResult(observations, rewards, terminated, truncated, finals, *decided)

    @property
    def pending(self) -> PendingDraw:
        """The draws that wait for the next step."""
        if self._pending is None:
            raise DrawlessError("call reset first")
        return self._pending

    def action_masks(self) -> np.ndarray:
        """Mark the (environments, entries) actions that are open at the next step."""
        return self.replay.action_masks(self.pending)

    def info(self, step: StepResult | None = None) -> np.ndarray:
        """Work out the (keys, environments) parts of a step's reward and its counts. A reset's are 0."""
        info = np.zeros((len(self.info_keys), self.count), np.float32)
        if step is not None:
            counts = np.einsum("psl,sl->ps", step.outcomes.stacked, step.omitted.astype(np.float32))
            info[: len(PARTS)], info[len(PARTS) : -2] = step.rewards, counts.take(self._counted_parts, axis=0)
            info[-2], info[-1] = self._ordered_counts.take(step.row), step.cost
        return info

    def _observe(self, state: ReplayState) -> np.ndarray:
        self._pending = self.replay.predict(state)
        return self.replay.observe(self._pending)

    def _autoreset(self, state: ReplayState, ended: np.ndarray, rng: np.random.Generator) -> None:
        """Start the new stays that are due, and let any other ended episode wait on the blank row."""
        due = ended if self.same_step else self._awaiting_reset
        if len(due):
            self._stays[due] = self._random_stays(rng, len(due))
        restarted = ended if self.same_step else np.concatenate([due, ended])
        if len(restarted):
            state.restart(restarted, self.replay.start(self._stays[restarted]))
        if not self.same_step:
            # Nothing is ordered on the blank row, so the step that resets them earns nothing.
            self._awaiting_reset = ended
            state.row[ended], state.seen_at[ended] = 0, 0

    def _random_stays(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.integers(len(self._end_rows), size=count)

    def _find_stays(self, rng: np.random.Generator, stay: Any) -> np.ndarray:
        given = np.asarray(stay, object)
        if given.shape not in ((), (self.count,)):
            raise DrawlessError(f"give one stay, or one for each of the {self.count} environment(s)")
        positions = np.zeros(self.count, np.intp)
        for env, wanted in enumerate(np.broadcast_to(given, self.count)):
            positions[env] = self._random_stays(rng, 1)[0] if wanted is None else self._position(wanted)
        return positions

    def _position(self, stay: Any) -> int:
        """Find a stay by its id as text, or check its position."""
        if isinstance(stay, str) and stay in self._position_by_id:
            return self._position_by_id[stay]
        if isinstance(stay, int | np.integer) and 0 <= stay < len(self._end_rows):
            return int(stay)
        raise DrawlessError(
            f"no stay {stay!r} in this split: give its id as text, or a position below {len(self._end_rows)}"
        )

    @cached_property
    def _position_by_id(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.replay.episodes.stays["stay_id"])}


def wanted_stay(options: dict[str, Any] | None) -> Any:
    """Take the stay, if any, from the options of a reset, and refuse any other option."""
    for key in options or ():
        # Minari's `DataCollector` passes its own option on.
        if key not in ("stay", "minari_autoseed"):
            raise DrawlessError(unknown("reset option", key, ["stay"]))
    return (options or {}).get("stay")
