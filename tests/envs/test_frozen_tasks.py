"""Each id keeps its spaces and its returns. A change that moves one of these numbers needs a new id."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from drawless.envs import Observation, open_task
from drawless.experiments import open_policy, score
from drawless.predictors import CrossFitted

# The size of an observation, the action space, and on the synthetic test stays the mean return and cost of
# checking what is a day old, and the mean return of checking what may cross a normal limit.
FROZEN = {
    "LabReduction-v0": (160, MultiBinary(12), -30.871, 2.617, -71.621),
    "LabBudget-v0": (173, Discrete(2), -41.621, 4.688, -46.095),
    "SafeLabReduction-v0": (172, MultiBinary(12), 64.126, 2.617, 86.396),
}


@pytest.mark.parametrize("task", FROZEN)
def test_the_spaces_and_two_fixed_policies_returns(task):
    size, action_space, by_age, cost, by_forecast = FROZEN[task]
    env = gymnasium.make(f"drawless.envs:{task}", split="test")
    assert (env.observation_space, env.action_space) == (Box(-100, 100, (size,), np.float32), action_space)
    replay = env.unwrapped.replay
    assert replay.episodes.synthetic

    def play(field, threshold):
        def act(batch):
            seen = Observation.of(batch)
            return replay.layout.actions((getattr(seen, field) > threshold) & seen.free)

        return score(act, replay)

    assert play("since", 1)[["mean_return", "mean_cost"]].tolist() == pytest.approx([by_age, cost], abs=0.01)
    # Another processor's rounding may tip a few decisions.
    assert play("p_transition", 0.3)["mean_return"] == pytest.approx(by_forecast, abs=0.05)


@pytest.mark.parametrize("task", ["LabBudget-v0", "SafeLabReduction-v0"])
@pytest.mark.parametrize(
    "options", [{}, {"observation": "raw", "multi_discrete": True, "guards": True, "delay": 6}]
)
def test_both_checkers_pass_without_warnings(task, options):
    with warnings.catch_warnings(action="error"):
        env = gymnasium.make(f"drawless.envs:{task}", split="test", **options)
        check_env(env.unwrapped, skip_render_check=True)
        check_for_sb3(env)


def test_the_new_tasks_are_cross_fitted_on_the_stays_that_their_predictor_learned(real_data):
    def is_cross_fitted(task, **arguments):
        return isinstance(
            open_task(task, data=real_data / "physionet2012", **arguments).predictor, CrossFitted
        )

    assert is_cross_fitted("LabBudget-v0")
    assert is_cross_fitted("SafeLabReduction-v0")
    assert not is_cross_fitted("LabBudget-v0", split="test")
    assert not is_cross_fitted("LabReduction-v0", run="pretrained")


def test_a_pretrained_policy_opens_on_the_labs_of_any_data(episodes):
    data = episodes.with_labs(episodes.catalogue.select(["Na", "K", "Hgb"]))
    policy = open_policy("pretrained", data=data)
    assert policy.layout.catalogue.names == ("Na", "K", "Hgb")
    assert 0 < score(policy, run="pretrained", data=data)["reduction"] < 1
