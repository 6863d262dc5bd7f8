"""With a fixed predictor, no patient's figures come from a choice that they had a part in."""

import numpy as np
import pytest

from drawless.agents import Policy
from drawless.cohorts import split
from drawless.envs import Replay
from drawless.experiments.config import Savings, load_config
from drawless.experiments.evaluation.counts import COUNTS, trace_decisions
from drawless.experiments.evaluation.cross_validation import cross_validate

RISK = {"wrong_calls": None, "new_criticals_hidden": None}


class ByAge(Policy):
    """Omits a lab that was seen less than `setting` days ago."""

    def score(self, observation, memory):
        return observation.since


class Memoriser(Policy):
    """Omits everything of the patients that it was fitted on, whom it knows by their age in years."""

    learns_from_results = True

    def score(self, observation, memory):
        return (
            np.where(np.isin(np.round(100 * observation.age), self.ages)[:, None], 0, np.inf)
            + 0 * observation.since
        )


def validated(replay, fit, **config):
    return cross_validate(replay, fit, load_config(config), Savings().for_labs(replay.catalogue))


def dealt(cohort):
    """The fold of each patient, who has one stay."""
    return (cohort.stays["patient_id"].rank().to_numpy(int) - 1) % 10


def counted(judged, name, count):
    return judged.played.counts[:, judged.rows[name], COUNTS.index(count)]


@pytest.fixture(scope="module")
def pairs(by_hand):
    """Patients with two potassiums, `gaps` hours apart. The longer the gap, the likelier an important one."""
    rng = np.random.default_rng(0)
    gaps = rng.integers(1, 21, 400)
    important = rng.random(400) < gaps / 25
    stays = ([(0, 4.0), (gap, 5.8 if rose else 4.1)] for gap, rose in zip(gaps, important, strict=True))
    return by_hand(("K",), *stays), gaps, important


def test_each_fold_is_judged_at_the_setting_that_is_best_for_the_others(pairs, no_change):
    cohort, gaps, important = pairs
    fold, longest = dealt(cohort), np.arange(21)
    # Just between two steps of the whole cohort, so that folds disagree.
    target = (np.mean(gaps <= 5) + np.mean(gaps <= 6)) / 2 - 1e-4
    tuned, judged = validated(no_change(cohort), lambda replay: ByAge(replay.layout), target_reduction=target)

    def chosen(patients):
        return longest[np.abs((gaps[patients, None] <= longest).mean(axis=0) - target).argmin()]

    own = np.array([chosen(fold != number) for number in range(10)])
    assert set(own) == {5, 6}
    omitted = gaps <= own[fold]
    assert counted(judged, "reduction", "omitted_results").tolist() == omitted.tolist()
    assert counted(judged, "reduction", "omitted_important").tolist() == (omitted & important).tolist()
    assert judged.trace("reduction")["omitted"].tolist() == omitted.tolist()
    assert 5 < 24 * tuned.settings["reduction"] <= 6


def test_the_folds_of_a_policy_that_learns_are_joined_in_the_order_of_all_stays(episodes, no_change):
    replay = no_change(episodes)

    class Learner(ByAge):
        learns_from_results = True

    _, judged = validated(replay, lambda patients: Learner(patients.layout), folds=3)
    trace, everything = judged.trace("reduction"), trace_decisions(replay, ByAge(replay.layout), 0)
    identity = ["row", "stay", "lab", "value"]
    assert trace[identity].equals(everything[identity])
    omitted = trace.groupby("stay")["omitted"].sum().tolist()
    assert omitted == counted(judged, "reduction", "omitted_results").tolist()
    assert sum(omitted) > 0


def test_all_patients_certify_the_setting_and_only_the_others_each_folds(pairs, no_change):
    cohort, gaps, important = pairs
    limit, fold = 0.2, dealt(cohort)
    risk = RISK | {"important_hidden": limit}
    tuned, judged = validated(no_change(cohort), lambda replay: ByAge(replay.layout), risk=risk)

    def certified(patients):
        """For shares of 0 or 1, the best bet wins n times the divergence of the rate from the limit."""
        for longest in range(1, 21):
            hidden = gaps[patients & important] <= longest
            rate = max(hidden.mean(), 1e-12)
            divergence = rate * np.log(rate / limit) + (1 - rate) * np.log((1 - rate) / (1 - limit))
            if rate >= limit or len(hidden) * divergence < np.log(20):
                return longest - 1

    everybody = certified(fold >= 0)
    assert (tuned.certificate.calibration_patients, int(24 * tuned.settings["risk"])) == (400, everybody)
    assert tuned.certificate.certified_reduction == pytest.approx(np.mean(gaps <= everybody))
    own = np.array([certified(fold != number) for number in range(10)])
    assert len(set(own)) > 1
    assert counted(judged, "risk", "omitted_results").tolist() == (gaps <= own[fold]).tolist()


def test_a_small_cohort_is_told_a_risk_that_it_can_certify_and_what_that_omits(pairs, no_change):
    replay = no_change(pairs[0].select(np.arange(60)))

    def certificate(limit):
        risk = RISK | {"important_hidden": limit}
        return validated(replay, lambda _: ByAge(replay.layout), risk=risk)[0].certificate

    refused = certificate(0.05)
    assert not refused.certified
    assert refused.tightest_reduction > 0
    assert certificate(refused.tightest_important_hidden).certified_reduction == refused.tightest_reduction
    assert not certificate(refused.tightest_important_hidden - 0.01).certified


def test_a_risk_that_all_patients_only_just_certify_shows_what_its_setting_omits(by_hand, no_change):
    # With none of 29 hidden, a limit of 10% passes. With none of 28 it does not.
    steady, rising = [(0, 4.0), (2, 4.1)], [(0, 4.0), (12, 5.8)]
    replay = no_change(by_hand(("K",), *[steady] * 31, *[rising] * 29))
    tuned, judged = validated(replay, lambda _: ByAge(replay.layout), risk=RISK | {"important_hidden": 0.1})
    assert tuned.certificate.certified_reduction == pytest.approx(31 / 60)
    assert counted(judged, "risk", "omitted_results").tolist() == [1] * 31 + [0] * 29
    assert judged.trace("risk")["omitted"].sum() == 31


def test_a_policy_that_learns_is_fitted_without_each_fold_and_is_not_certified(pairs, no_change):
    # Of one part of the split, as where the predictor was fitted on the others.
    cohort = split(pairs[0], "test").select(np.arange(60))
    cohort.stays["age"] = 20.0 + np.arange(60)

    def fit(replay: Replay):
        policy = Memoriser(replay.layout)
        policy.ages = replay.episodes.stays["age"].to_numpy()
        return policy

    tuned, judged = validated(no_change(cohort), fit, target_reduction=0.9, folds=3)
    assert (len(judged.policy.ages), tuned.certificate) == (60, None)
    assert judged.played.settings.max() > 0
    assert not judged.played.counts[..., COUNTS.index("omitted_results")].any()
    assert not judged.trace("reduction")["omitted"].any()
