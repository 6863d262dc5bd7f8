import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from drawless.experiments.evaluation.normalised import interquartile_mean, normalised, with_seeds_resampled


def test_the_interquartile_mean_drops_a_quarter_of_the_runs_at_each_end():
    eight = np.array([[100, 3, 1, -50, 2, 6, 0, 7.0]])
    assert interquartile_mean(eight).tolist() == [(1 + 2 + 3 + 6) / 4]
    assert interquartile_mean(eight[:, :6]).tolist() == [(1 + 2 + 3 + 6) / 4]
    assert interquartile_mean(eight[:, :3]).tolist() == [104 / 3]


def test_a_run_without_a_score_is_not_trimmed_away():
    assert np.isnan(interquartile_mean(np.array([[1, 2, 3, np.nan]]))).all()


def test_scores_run_from_the_floor_to_the_reference():
    floor, reference = np.array([[-9.0, -7], [-4, -4]]), np.array([[-6.0, -6], [-5, -5]])
    scores = normalised(np.array([[-5.0, -9], [0, 0]]), floor, reference)
    assert scores[0].tolist() == [1.5, -0.5]
    # In the second resample the reference is worse than the floor.
    assert np.isnan(scores[1]).all()


@given(st.integers(0, 1000), st.floats(0.1, 10), st.floats(-100, 100))
def test_scores_do_not_depend_on_the_rewards_scale(seed, scale, shift):
    returns = np.random.default_rng(seed).random((3, 2, 5)) + np.array([1, 0, 2])[:, None, None]
    np.testing.assert_allclose(normalised(*(scale * returns + shift)), normalised(*returns))


def test_resampling_seeds_keeps_the_figure_itself_and_each_resamples_patients():
    by_seed = 10 * np.arange(2001)[:, None] + np.arange(3)
    drawn = with_seeds_resampled(by_seed, np.random.default_rng(0))
    assert drawn[0].tolist() == [0, 1, 2]
    assert (drawn // 10 == by_seed // 10).all()
    assert abs(np.mean([len(set(row)) == 3 for row in drawn]) - 6 / 27) < 0.03
