from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawless.agents import Guarded, PolicyTrainingData, load_policy, policy_kind, save_policy
from drawless.agents.rollout import roll_out
from drawless.cohorts import CATALOGUE
from drawless.cohorts.savings import Savings
from drawless.envs import Layout, Observation, Rules
from drawless.predictors import Fitting

LABS = CATALOGUE.select(["Na", "K", "Mg", "PO4", "Hgb"])
PRICES = np.array([8.5, 6.5, 4.5, 6.5]) / 6.5
TUBES = {"chemistry": [0, 1, 2], "haematology": [3]}


def by_harm(catalogue=LABS, **options):
    kind = policy_kind("one-step")
    return kind(Layout(catalogue, Rules()), kind.Options(objective="harm", **options))


def observed(layout, **fields):
    blank = Observation.of(np.zeros((1, *layout.observation_shape), np.float32))
    everything = np.ones((1, layout.labs), np.float32)
    return replace(blank, **{"ordered": everything, "free": everything > 0} | fields)


@given(st.integers(0, 10_000), st.sampled_from([None, "chemistry", "haematology", "blood gas"]))
def test_it_takes_the_best_of_all_choices_of_panels(seed, other_tube):
    rng = np.random.default_rng(seed)
    policy = by_harm(
        harm={"action_limit": 2, "sharp_change": 3, "critical": 7}, bonus={"tube": 1, "needle": 2}
    )
    chances = rng.random((3, 1, 5), np.float32) ** 3
    ordered = rng.random((1, 5)) < 0.8
    free = ordered & (rng.random((1, 5)) < 0.9)
    observation = observed(
        policy.layout,
        **dict(zip(("p_action", "p_change", "p_critical"), chances, strict=True)),
        ordered=ordered.astype(np.float32),
        free=free,
        other_tubes=other_tube and {other_tube: np.array([True])},
    )
    harm = (np.tensordot([2, 3, 7], chances, 1) * ordered)[0] @ LABS.in_panel
    panels, claimed = ordered[0] @ LABS.in_panel, (ordered & ~free)[0] @ LABS.in_panel

    def worth(omitted, setting):
        left = panels & ~omitted
        tubes = sum(
            panels[on].any() and not left[on].any() and tube != other_tube for tube, on in TUBES.items()
        )
        needle = panels.any() and not left.any() and not other_tube
        return setting * (PRICES @ omitted + tubes + 2 * needle) - harm @ omitted

    for setting in (0.1, 0.3, 0.6, 1, 2, 4):
        checked = policy.decide(policy.score(observation, []), setting)
        np.testing.assert_array_equal(checked, policy.with_whole_panels(checked))
        chosen = (~checked & ordered)[0] @ LABS.in_panel
        best = max(worth(panels & ~claimed & omits, setting) for omits in product([False, True], repeat=4))
        assert not (chosen & claimed).any()
        assert worth(chosen, setting) == pytest.approx(best, abs=1e-4)


def test_a_guard_on_one_lab_keeps_its_whole_panel_where_actions_are_labs(by_hand, no_change):
    replay = no_change(by_hand(LABS.names, [(0, 140, 3.0, 2, 3, 14), (12, 140, 4.0, 2, 3, 14)]))
    (step,) = roll_out(replay, Guarded(by_harm()), [1.0])
    assert step.omitted.tolist() == [[False, False, True, True, True]]


def test_saved_prices_hold_on_other_labs_and_in_any_currency(by_hand, no_change, tmp_path):
    replay = no_change(by_hand(["K", "Mg"], [(0, 4, 2), (12, 4, 2)]))
    scores = []
    for rate in (1, 150):
        policy = by_harm(replay.catalogue, bonus={"tube": 0, "needle": 0})
        savings = Savings(prices={"BMP": 30 * rate, "magnesium": 10 * rate})
        policy.fit(PolicyTrainingData(replay.episodes, replay, lambda: replay, savings=savings), Fitting())
        save_policy(policy, tmp_path / str(rate), {"reduction": 1})
        loaded = load_policy(tmp_path / str(rate), Layout(LABS, Rules()))
        scores.append(
            loaded.score(observed(loaded.layout, p_action=np.full((1, 5), 0.06, np.float32)), [])[0]
        )
    # Two labs at 5 * 0.06 against 1.5 mean prices, and one against half.
    np.testing.assert_allclose(np.array(scores)[:, :3], [[0.4, 0.4, 0.6]] * 2, rtol=1e-5)
    assert np.isfinite(scores).all()
