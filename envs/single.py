"""The Gymnasium environment of each task."""

from typing import Any

import gymnasium
import numpy as np

from ..common.errors import DrawlessError
from ..common.settings import unknown
from ..common.threads import one_thread
from .episode_batch import EpisodeBatch, StepResult, wanted_stay
from .opening import LAB_BUDGET, LAB_REDUCTION, SAFE_LAB_REDUCTION, open_task
from .rendering import as_picture, as_text, view_stay
from .replay import Replay

_RENDERERS = {"ansi": as_text, "rgb_array": as_picture}


class LabReduction(gymnasium.Env[np.ndarray, Any]):
    """Replays one ICU stay. Before each blood draw, check or omit each lab that the clinicians ordered.

    ## Episode

    An episode is a random stay of the split, from its first draw that holds half of the labs or more. That
    draw is always seen, and each later one is a step. `reset(options={"stay": ...})` picks a stay, by its id
    as text or its position as an integer. The episode terminates after the stay's last draw, with an
    observation of zeros. It is truncated where `max_draws` cuts it short.

    ## Action

    `MultiBinary(labs)`, where 1 checks the lab and 0 omits it; `lab_names` gives the order. With
    `actions="panels"` it is `Discrete(2 ** panels)`, where bit `i` checks all of `panel_names[i]`. With
    `actions="draws"` it is `Discrete(2)`, where 1 takes the whole draw. With `multi_discrete=True` it is
    `MultiDiscrete`, with a 0 or 1 for each lab, panel or draw.

    Only ordered labs count: omitting another earns nothing, and checking it reveals nothing. A checked result
    is known by the next draw. An omitted one stays hidden, from the predictor too.

    `action_masks()` marks the actions that check only what is ordered, and that the guards and the allowance
    would leave as they are. Any other action is still accepted.

    ## Observation

    A flat float32 `Box` of what is known before the draw, clipped to [-100, 100]. `Observation.of` names its
    parts. It opens with 14 blocks, each with one entry a lab:

    | Block | Field | Holds |
    |---|---|---|
    | 0 | `necessity` | the predictor's reason to check |
    | 1 | `p_abnormal` | P(abnormal); above 0.5 the call is "abnormal" |
    | 2 | `p_transition` | P(a change between normal and abnormal) |
    | 3 | `p_critical` | P(critical), or 0 if the predictor gives none |
    | 4 | `p_change` | P(sharp change), likewise |
    | 5 | `error` | the expected value error in normal-range widths, likewise |
    | 6 | `value` | the predicted value, in widths from the middle of the normal range |
    | 7 | `last` | the last seen value on that scale, or about 0 if there is none |
    | 8 | `last_abnormal` | 1 if that value was abnormal |
    | 9 | `last_critical` | 1 if it was critical |
    | 10 | `seen` | 1 if the lab has been seen at all |
    | 11 | `since` | days since it was last seen, or else since the first draw |
    | 12 | `ordered` | 1 if it is ordered for this draw |
    | 13 | `p_action` | P(passing an action limit), or 0 if the predictor gives none |

    The shipped LSTM and runs of format 1 have no block 13, and their `action_limit` weighs 0.

    Four entries follow: `days` since the first draw, the `gap` in days since the previous one, `sex` (1 male,
    -1 female, 0 unknown) and `age` in centuries (0.65 where unknown).

    With `observation="raw"` the blocks are 7 to 12 alone, which no predictor gives. Read them with
    `Observation.of(observation, raw=True)`.

    ## Reward

    The sum of these parts, each of which `info` holds under its name. The weights are defaults.

    | Part | For each omitted lab |
    |---|---|
    | `saved` | +1 |
    | `wrong_call` | -5 if the predictor's normal or abnormal call was wrong |
    | `sharp_change` | -5 if the result was a sharp change from the last seen value |
    | `action_limit` | -5 if it was beyond an action limit and the last seen value was not |
    | `critical` | -25 if it was critical |
    | `value_error` | -0.5 for each normal-range width of error, up to 3 widths |
    | `missed_transition` | 0 if it crossed a normal bound since the previous draw |
    | `draw_avoided` | 0, once, if every ordered lab was omitted |

    ## Info

    `reset` and `step` give the same keys. At a reset all but `stay` are 0.

    | Key | Holds |
    |---|---|
    | `stay` | the stay's position in the split |
    | `saved`, `critical`, ... | each part of the reward |
    | `ordered`, `omitted` | the number of labs |
    | `critical_count`, ... | how often each penalty happened, unweighted; `value_error_count` is in widths |
    | `cost` | the important results omitted: new criticals, sharp changes and action limits passed |

    If the observation is raw and the reward needs no prediction, the predictor is not run, and there is no
    `wrong_call_count` or `value_error_count`.

    ## Arguments

    | Argument | Default | Meaning |
    |---|---|---|
    | `run` | none | a run folder; without one, the small LSTM that ships with the package |
    | `predictor`, `run_seed` | the run's first | which of the run's predictors to use |
    | `data` | the run's source, else synthetic | a path, `DataSettings`, a DataFrame or a `Cohort` |
    | `split` | `"train"` | or `"validation"`, `"test"`, `"all"` |
    | `reward` | the run's | weights to replace, as positive numbers: `{"critical": 50}` |
    | `actions`, `max_draws` | the run's | see above |
    | `cross_fitted` | false | whether each training stay gets a predictor that was not fitted on it |
    | `device` | `"cpu"` | where the predictor runs |
    | `replay` | none | a ready `Replay`, in place of all the above but `actions` |
    | `multi_discrete`, `observation` | false, `"full"` | see above |
    | `guards` | none | true, or `Guards`: the labs that they claim are checked whatever the action |
    | `delay` | 0 | hours, up to 72, until a checked result is known; the first draw's are known at once |
    | `render_mode` | none | the stay so far, as a table with `"ansi"` or as a picture with `"rgb_array"` |
    """

    task_id = LAB_REDUCTION
    metadata = {"render_modes": list(_RENDERERS), "render_fps": 1}  # noqa: RUF012

    def __init__(
        self, replay: Replay | None = None, render_mode: str | None = None, **arguments: Any
    ) -> None:
        if render_mode not in (None, *_RENDERERS):
            raise DrawlessError(unknown("render mode", str(render_mode), list(_RENDERERS)))
        # One stay gains nothing from torch's threads, and in a forked worker they would hang for ever.
        with one_thread():
            self.replay, self.render_mode = open_task(self.task_id, replay, **arguments), render_mode
        self.observation_space = self.replay.layout.observation_space()
        self.action_space = self.replay.layout.action_space()
        self.lab_names, self.panel_names = self.replay.catalogue.names, self.replay.catalogue.panels
        self.cost_limit = self.replay.task.cost_limit
        self._batch = EpisodeBatch(self.replay, 1, same_step=False, autoreset=False)
        self._omitted: list[np.ndarray] = []
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Seeds the choice of this stay and of later ones.
            options: `{"stay": ...}` picks the stay, by its id as text or its position as an integer.

        Returns:
            The observation before the stay's second draw, and an info with the position of the `stay`.
        """
        super().reset(seed=seed)
        with one_thread():
            observations, stays = self._batch.reset(self.np_random, wanted_stay(options))
        self._stay = int(stays[0])
        self._omitted, self._running = [np.zeros(len(self.lab_names), bool)], True
        return observations[0], self._info(None)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Decide the coming draw.

        Args:
            action: A 1 for each lab to check, or in panel mode the number whose bits are the panels to
                check.

        Returns:
            The next observation, the reward, whether the stay has ended, whether `max_draws` has cut it
                short, and the info.
        """
        if not self._running:
            raise gymnasium.error.ResetNeeded("no episode is running: call reset first")
        with one_thread():
            step = self._batch.step(self.np_random, np.asarray(action)[None])
        self._omitted.append(step.omitted[0])
        terminated, truncated = bool(step.terminated[0]), bool(step.truncated[0])
        self._running = not (terminated or truncated)
        reward = sum(step.rewards[:, 0].tolist())
        return step.observations[0], reward, terminated, truncated, self._info(step)

    def action_masks(self) -> np.ndarray:
        """Mark the open actions: one entry each if they are `Discrete`, and else omit and check by turns."""
        return self._batch.action_masks()[0]

    def render(self) -> Any:
        """Show the stay so far. An omitted result is `--`, a delayed one `..`, and an undecided one `?`."""
        if self.render_mode is None or not self._omitted:
            return None
        pending = self._batch.pending if self._running else None
        return _RENDERERS[self.render_mode](view_stay(self.replay, self._stay, self._omitted, pending))

    def _info(self, step: StepResult | None) -> dict[str, Any]:
        values = self._batch.info(step)[:, 0].tolist()
        return dict(zip(self._batch.info_keys, values, strict=True), stay=self._stay)


class LabBudget(LabReduction):
    """Replays one ICU stay with a hard allowance of draws. Spend them where they reveal the most harm.

    A draw that is taken now cannot be taken later, and nothing tells how long the stay goes on. The episode,
    the info and the other arguments are those of `LabReduction`.

    ## Action

    `Discrete(2)`: 1 takes the whole draw, and 0 omits it. An allowance of panels or millilitres makes
    `actions="panels"` the default.

    An action that costs more than is left checks nothing, and spends nothing. Only ordered labs are paid for.
    A tube holds 5 mL for chemistry, 4 for a blood count, 3 for coagulation and 2 for a blood gas.
    Guards spend from the allowance first, and yield where it cannot pay for all that they claim.

    ## Observation

    The 14 blocks and four entries of `LabReduction`, and then `left`: what is left of the allowance.

    ## Reward

    Minus the harm hidden. Omitting a lab earns nothing.

    | Part | For each omitted lab |
    |---|---|
    | `action_limit` | -5 if it was beyond an action limit and the last seen value was not |
    | `sharp_change` | -5 if it was a sharp change from the last seen value |
    | `critical` | -25 if it was critical |

    ## Arguments

    | Argument | Default | Meaning |
    |---|---|---|
    | `allowance` | 2 draws | what a stay may spend after its first draw, which is free |
    | `unit` | `"draws"` | or `"panels"`, or `"millilitres"`, which pay for each tube that is needed |
    | `refill` | 0 | added at each full 24 hours from the first draw; what is not spent carries over |
    | `run` | `"pretrained"` | the forecaster that ships with the package, on synthetic data without `data` |
    | `cross_fitted` | true on `"train"` | see `LabReduction` |
    """

    task_id = LAB_BUDGET


class SafeLabReduction(LabReduction):
    """Replays one ICU stay as a constrained task: omit all that you can, and hide few important results.

    The episode, the action, the observation, the info and the other arguments are those of `LabReduction`.

    ## Reward

    +1 for each omitted lab. No harm is charged.

    ## Cost

    `info["cost"]` counts the step's omitted results that were important: a new critical, a sharp change from
    the last seen value, or beyond an action limit when that value was not. An agent should keep the mean sum
    over a stay within `cost_limit`, which is also an attribute. The environment does not enforce it.

    ## Arguments

    | Argument | Default | Meaning |
    |---|---|---|
    | `cost_limit` | 0.1 | important results hidden in a stay, on average |
    | `run` | `"pretrained"` | the forecaster that ships with the package, on synthetic data without `data` |
    | `cross_fitted` | true on `"train"` | see `LabReduction` |
    """

    task_id = SAFE_LAB_REDUCTION
