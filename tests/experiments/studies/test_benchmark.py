import shutil

import numpy as np
import pytest

from drawless.agents import load_policy
from drawless.cohorts import DataSettings, DrawlessError
from drawless.envs import open_task
from drawless.experiments import load_results, run, score
from drawless.experiments.config import load_config
from drawless.experiments.config.benchmark import BenchmarkSettings, Entry
from drawless.experiments.pipeline import runner
from drawless.experiments.report.terminal import summarise
from drawless.experiments.studies.benchmark.tables import benchmark_tables
from drawless.experiments.studies.benchmark.tasks import Scores

BRIEF = {"steps": 64, "environments": 4, "checkpoints": 1}
TINY = {
    "extends": "benchmark",
    "seeds": 1,
    "workers": 1,
    "data": {"synthetic_patients": 40},
    "benchmark": {
        "tasks": {
            "budget": {
                "options": {"max_draws": 5},
                "policies": ["ppo", "threshold", "first-come", "random"],
                "raw_policies": ["stock-a2c"],
            },
            "constrained": {
                "options": {"max_draws": 5},
                "policies": ["ppo-lagrangian", "one-step", "random"],
            },
            "reduction": False,
        }
    },
    "policies": {"ppo": BRIEF, "ppo-lagrangian": BRIEF, "stock-a2c": BRIEF, "threshold": {"exponents": [1]}},
}


def tables_of(returns):
    """The tables of tasks whose policies have these returns by seed, alike in every resample of patients."""
    tasks = {
        task: {"env": "", "reference": "best", "policies": list(by_policy)}
        for task, by_policy in returns.items()
    }
    scores = {
        Entry(task, policy): [
            Scores({"reduction": 0}, np.full(1001, each), np.zeros(1001)) for each in by_seed
        ]
        for task, by_policy in returns.items()
        for policy, by_seed in by_policy.items()
    }
    return benchmark_tables(BenchmarkSettings(tasks=tasks), range(2), scores)


def test_the_tables_match_a_hand_worked_case():
    tables = tables_of(
        {
            "harm": {"random": [-12.0, -12.0], "best": [-8.0, -8.0], "mine": [-7.0, -5.0]},
            "saving": {"random": [1.0, 1.0], "best": [11.0, 11.0], "mine": [6.0, -99.0]},
        }
    )
    standings = tables["standings"].set_index(["task", "policy"]).loc["harm"]
    assert standings["score"].to_dict() == {"random": 0, "best": 1, "mine": 1.5}
    assert standings.loc["mine", ["score_low", "score_high"]].tolist() == [1.25, 1.75]
    pair = tables["differences"].set_index(["task", "policy", "rival_policy"]).loc["harm", "mine", "best"]
    assert pair[["difference", "gain", "gain_low", "gain_high"]].tolist() == [2, 2 / 8, 1 / 8, 3 / 8]
    # The four runs score -10, 0.5, 1.25 and 1.75.
    assert tables["overall"][["policy", "score"]].to_numpy().tolist() == [["mine", (0.5 + 1.25) / 2]]


@pytest.fixture(scope="module")
def tiny_run(tmp_path_factory):
    """A run that was interrupted before its report, lost one policy's work, and was resumed."""
    folder = tmp_path_factory.mktemp("benchmark") / "run"

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "write_benchmark", interrupt)
        run(TINY, folder)
    weights = folder / "models/seed-0/budget/policies/ppo/weights.safetensors"
    first = weights.read_bytes()
    shutil.rmtree(weights.parent)
    shutil.rmtree(folder / "work/scores/seed-0/budget/ppo")
    run(TINY, folder, resume=True)
    assert weights.read_bytes() == first
    return folder


def test_a_run_has_its_tables_curves_and_report(tiny_run):
    tables = load_results(tiny_run).tables
    assert tables["leaderboard"]["policy"].tolist() == [
        *("ppo", "threshold", "first-come", "random", "stock-a2c"),
        *("ppo-lagrangian", "one-step", "random"),
    ]
    assert set(tables["history"]["policy"]) == {"ppo", "stock-a2c", "ppo-lagrangian"}
    assert list(tiny_run.glob("tensorboard/seed-0/budget+raw/stock-a2c/events.*"))
    assert {path.suffix for path in tiny_run.glob("models/**/*.*")} == {".json", ".safetensors", ".csv"}
    for text in ((tiny_run / "report.html").read_text("utf-8"), summarise(tiny_run)):
        assert "synthetic data" in text.lower()
        assert "On budget, ppo" in text
        assert "the limit of 0.1. Untuned, it hides" in text


def test_a_saved_policy_scores_as_on_the_leaderboard(tiny_run):
    replay = open_task("LabBudget-v0", split="test", data=DataSettings(synthetic_patients=40), max_draws=5)
    board = load_results(tiny_run).tables["leaderboard"].set_index("policy")
    for name in ("ppo", "threshold"):
        policy = load_policy(tiny_run / "models/seed-0/budget/policies" / name, replay.layout, "return")
        assert score(policy, replay)["mean_return"] == pytest.approx(board.loc[name, "mean_return"])


def test_the_short_configs_are_parts_of_the_benchmark():
    whole = load_config("benchmark")
    for name in ("budget", "constrained"):
        part = load_config(name)
        assert set(part.benchmark.entries) < set(whole.benchmark.entries)
        assert part.policies.items() <= whole.policies.items()
    ppo, myopic = (whole.policies[name].model_dump() for name in ("ppo", "ppo-myopic"))
    assert myopic == ppo | {"gamma": 0} != ppo


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward.critical": 50}, "takes no `reward`"),
        ({"policies.threshold": False}, "unknown reference 'threshold'"),
        ({"policies.random": False}, "need the policy `random`"),
        ({"benchmark.tasks.budget.options.split": "test"}, "`split` cannot be given here"),
        ({"benchmark.tasks.budget.options.alowance": 3}, "did you mean 'allowance'"),
        ({"benchmark.tasks.budget.raw_policies": ["ppo"]}, "needs the full observation"),
        ({"benchmark.tasks.constrained.policies": ["ppo", "one-step", "random"]}, "needs .* an allowance"),
        ({"benchmark.tasks.constrained.raw_policies": ["stock-dqn"]}, "stock-dqn: .*Discrete"),
    ],
)
def test_a_protocol_that_cannot_be_played_is_refused_before_anything_is_written(changes, message, tmp_path):
    with pytest.raises(DrawlessError, match=message):
        run(TINY, tmp_path / "run", changes)
    assert not (tmp_path / "run").exists()
