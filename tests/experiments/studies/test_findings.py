import numpy as np
import pytest

from drawless.experiments.studies import findings

NOISE = np.concatenate([[0], np.linspace(-0.02, 0.02, 200)])
"""Resamples whose 95% interval is 0.019 either way."""
STEADY = np.zeros_like(NOISE)


@pytest.mark.parametrize(
    ("trees", "start"),
    [
        (
            0.75,
            "Prefer the trees, whose lead in AUROC over the next model is clear: +0.050 (+0.031 to +0.069).",
        ),
        (0.71, "No model is clearly best: the lead in AUROC of the trees over the network is +0.010"),
        (0.65, "Prefer the network"),
    ],
)
def test_a_model_is_preferred_only_with_a_clear_lead_over_the_next(trees, start):
    areas = {"score": 0.6 + STEADY, "network": 0.7 + STEADY, "trees": trees + NOISE}
    assert findings.best_model(areas).startswith(start)


@pytest.mark.parametrize(
    ("clock", "start"),
    [
        (0.7, "Yes. The clock alone clearly beats the network: the hours since a record began have an AUROC"),
        (0.66, "Yes. The clock alone beats the network, though within chance"),
        (0.64, "Yes. The network is not clearly better than the clock alone"),
        (0.6, "In part. The network clearly beats the clock alone"),
        (0.5, "Not clearly. The network clearly beats"),
        (0.3, "In part: the events come early in a record."),
    ],
)
def test_the_text_says_when_the_clock_alone_beats_the_network(clock, start):
    assert findings.clock_gives_it_away(clock + NOISE, 0.65 + STEADY, NOISE).startswith(start)


@pytest.mark.parametrize(
    ("lead", "words"), [(0.03, "still leads"), (0, "no clear lead"), (-0.03, "falls behind")]
)
def test_the_lead_at_the_same_hour_needs_a_clear_interval(lead, words):
    assert words in findings.clock_gives_it_away(0.6 + NOISE, 0.65 + STEADY, lead + NOISE)


@pytest.mark.parametrize(
    ("auroc_low", "ppv", "text"),
    [
        (0.49, 0.9, "Not on this evidence: no model is clearly better than a guess."),
        (0.7, 0.1, "Only in part: the best model (trees) warns of 70% of the events, and 10% of its alarms"),
        (0.7, 0.8, "Yes: the best model (trees) warns of 70% of the events, and 80% of its alarms"),
    ],
)
def test_an_event_is_foreseen_only_if_most_are_warned_of_and_most_alarms_are_right(auroc_low, ppv, text):
    row = {"auroc_low": auroc_low, "ppv": ppv, "ppv_low": ppv - 0.05}
    row |= {"events_warned": 0.7, "events_warned_low": 0.6}
    assert findings.can_be_foreseen("trees", row).startswith(text)


@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        (0.3, 0.3, "Nothing shows otherwise"),
        (
            0.001,
            0.3,
            "In part: the risks of the old cannot be taken at face value, while those of the new are",
        ),
        (0.001, 0.04, "No: the risks of the old and the new cannot"),
    ],
)
def test_risks_are_wrong_where_the_test_rejects_them(old, new, start):
    assert findings.risks_are_right({"old": old, "new": new}).startswith(start)


@pytest.mark.parametrize(("low", "start"), [(0.51, "In part"), (0.5, "Not on this evidence")])
def test_the_recommender_must_clearly_beat_frequency(low, start):
    assert findings.orders_can_be_foreseen({"macro_auroc_low": low}).startswith(start)
