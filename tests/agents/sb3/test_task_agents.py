import numpy as np
import pytest

from drawless.agents import load_policy, save_policy
from drawless.agents.task_tuning import best_setting, returns_and_costs
from drawless.cohorts import DrawlessError
from drawless.envs import Replay, open_task
from drawless.predictors import Prediction, Predictor, Reward

BUDGET_PPO = "drawless.agents.sb3.budget:BudgetPpo"
LAGRANGIAN = "drawless.agents.sb3.lagrangian:LagrangianPpo"
STOCK = "drawless.agents.sb3.stock:StockAgent"
THRESHOLD = "drawless.agents.baselines.task_thresholds:AllowanceThreshold"
IMPORTANCE = "drawless.agents.baselines.task_thresholds:ImportanceThreshold"
BRIEF = {"steps": 5000, "environments": 32, "checkpoints": 1, "expected_share": 0, "learning_rate": 0.01}


class ByTheHour(Predictor):
    """Gives every lab the chance of a sharp change that `options` lists for the draw's hour."""

    def step(self, known, memory, interval=False):
        chance = np.float32(self.options)[known.hours.astype(int), None] + 0 * known.last
        return Prediction(chance, chance, known.last, p_change=chance), memory


def replay_of(task, stays, chances, **options):
    return open_task(task, Replay(stays, ByTheHour(chances, stays.catalogue, Reward())), **options)


def played(replay, policy):
    return returns_and_costs(replay, policy, [policy.setting])[:, 0].tolist()


@pytest.fixture(scope="module")
def worse_later(by_hand):
    """One draw is allowed. Hiding the first costs 5 (a sharp change), and hiding the last 35 (all harms)."""
    stays = by_hand(["K"], [(0, 4.0), (1, 5.3), (2, 4.7), (3, 7.0)])
    return replay_of("LabBudget-v0", stays, [0.1] * 4, allowance=1)


@pytest.mark.parametrize(("gamma", "harm"), [(1, 5), (0, 35)])
def test_only_an_agent_that_looks_ahead_saves_its_draw(gamma, harm, worse_later, fit_policy, tmp_path):
    save_policy(fit_policy(BUDGET_PPO, worse_later, gamma=gamma, **BRIEF), tmp_path, {"return": 0})
    assert played(worse_later, load_policy(tmp_path, worse_later.layout, "return")) == [-harm, 1]


@pytest.mark.parametrize("model", ["PPO", "A2C", "DQN", "RecurrentPPO", "MaskablePPO"])
def test_a_stock_agent_trains_and_loads_without_a_pickle(model, worse_later, fit_policy, tmp_path):
    algorithm = {"learning_starts": 0, "buffer_size": 100} if model == "DQN" else {"n_steps": 4}
    if "PPO" in model:
        algorithm |= {"batch_size": 16, "n_epochs": 1}
    agent = fit_policy(STOCK, worse_later, model=model, steps=32, environments=4, algorithm=algorithm)
    save_policy(agent, tmp_path, {"return": agent.setting})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "weights.safetensors"]
    loaded = load_policy(tmp_path, worse_later.layout, "return")
    untrained = type(agent)(agent.layout, agent.options)
    trained, read, first = (each.model.policy.parameters_to_vector() for each in (agent, loaded, untrained))
    assert read.tolist() == trained.tolist() != first.tolist()
    assert played(worse_later, loaded) == played(worse_later, agent)


@pytest.mark.parametrize(("exponents", "harm"), [([0], 5), ([0, 1], 0)])
def test_a_threshold_gains_from_knowing_what_is_left(exponents, harm, by_hand, fit_policy, tmp_path):
    # The first and the last result matter. The harmless one between them looks worse than the first.
    stays = by_hand(["K"], [(0, 4.0), (1, 5.3), (2, 4.7), (3, 3.4)])
    replay = replay_of("LabBudget-v0", stays, [0, 0.2, 0.3, 0.35])
    policy = fit_policy(THRESHOLD, replay, exponents=exponents)
    save_policy(policy, tmp_path, {"return": best_setting(replay, policy)[0]})
    assert played(replay, load_policy(tmp_path, replay.layout, "return"))[0] == -harm


@pytest.mark.parametrize(("growths", "harm"), [([0], 35), ([0, 24], 5)])
def test_a_threshold_gains_from_knowing_the_time(growths, harm, worse_later, fit_policy):
    policy = fit_policy(THRESHOLD, worse_later, exponents=[0], growths=growths)
    assert best_setting(worse_later, policy)[1] == -harm


@pytest.fixture(scope="module")
def steady_and_falling(by_hand):
    """Na never moves, and Hgb falls sharply at each of three draws."""
    return by_hand(["Na", "Hgb"], [(draw, 140, 17.5 - 2.5 * draw) for draw in range(4)])


@pytest.mark.parametrize(("limit", "saving", "cost"), [(0, 0, 0), (1.5, 2, 1), (3, 6, 3)])
def test_a_setting_is_tuned_to_the_most_saving_within_the_limit(
    limit, saving, cost, steady_and_falling, fit_policy
):
    replay = replay_of("SafeLabReduction-v0", steady_and_falling, [0, 0.3, 0.1, 0.2], cost_limit=limit)
    policy = fit_policy(IMPORTANCE, replay)
    policy.setting, mean_return = best_setting(replay, policy)
    assert played(replay, policy) == [mean_return, cost] == [saving, cost]


@pytest.mark.parametrize(("limit", "saving", "cost"), [(0.1, 3, 0), (10, 6, 3)])
def test_the_lagrangian_agent_saves_what_its_limit_allows(
    limit, saving, cost, steady_and_falling, fit_policy, tmp_path
):
    # The forecast is the same for both labs, so no threshold on it tells them apart.
    replay = replay_of("SafeLabReduction-v0", steady_and_falling, [0.5] * 4, cost_limit=limit)
    save_policy(fit_policy(LAGRANGIAN, replay, **BRIEF), tmp_path, {"return": 0})
    assert played(replay, load_policy(tmp_path, replay.layout, "return")) == [saving, cost]


def test_the_lagrangian_agent_needs_a_limit(worse_later, fit_policy):
    with pytest.raises(DrawlessError, match="needs a task with a cost_limit"):
        fit_policy(LAGRANGIAN, worse_later)
