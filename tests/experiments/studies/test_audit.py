from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from drawless.cohorts import DrawlessError, TimeSeries, in_split, split
from drawless.cohorts.synthetic import synthetic_cohort
from drawless.experiments.report.audit import audit_section
from drawless.experiments.report.page import write_report
from drawless.experiments.studies.audit import Auditor, fit_auditor, thinned
from drawless.predictors.outcomes.deterioration import EarlyWarning, WarningNetwork
from drawless.predictors.outcomes.equation import Equation, Variable
from drawless.predictors.training import Fitting

COHORT = synthetic_cohort(400)
TEST = split(COHORT, "test")


@pytest.fixture(scope="module")
def auditor():
    return fit_auditor(COHORT, Fitting())


def omitting(cohort, mask, predicted=np.nan):
    row, lab = np.nonzero(mask & ~np.isnan(cohort.draws.values))
    return cohort.stays.loc[cohort.draws.stay[row], ["patient_id", "stay_id"]].assign(
        hours=cohort.draws.hours[row], lab=np.array(cohort.draws.names)[lab], predicted_value=predicted
    )


def potassium(*stays):
    """Stays with K and vitals at hours 0, 4, 8 and 12, and a transfer from the ward at hour 18."""
    count = len(stays)
    offsets, hours = 4 * np.arange(count + 1), np.tile([0.0, 4, 8, 12], count)
    return replace(
        COHORT,
        stays=COHORT.stays[:count].assign(icu_transfer=18.0),
        draws=TimeSeries(("K",), offsets, hours, np.float32(stays).reshape(-1, 1)),
        vitals=TimeSeries(("sbp",), offsets, hours, np.ones((4 * count, 1), np.float32)),
        other_labs=TimeSeries.empty(count),
        icu=None,
    )


def test_an_omitted_result_is_replaced_by_the_last_checked_one_or_the_prediction():
    cohort = potassium([4, 5, 6, 7], [3, 2, np.nan, 1])
    records = thinned(cohort, omitting(cohort, np.isin(cohort.draws.values, [5, 6, 3]), [4.5, np.nan, 9]))
    carried, predicted = (record.draws.values[:, 0] for record in records.values())
    np.testing.assert_array_equal(carried, [4, 4, 4, 7, np.nan, 2, np.nan, 1])
    np.testing.assert_array_equal(predicted, [4, 4.5, 4, 7, 9, 2, np.nan, 1])


def test_lost_and_delayed_warnings_and_changed_levels_match_a_hand_count():
    network = WarningNetwork(inputs=8, hidden=1)
    with torch.no_grad():
        for weight in network.parameters():
            weight.zero_()
        network.typical[7] = 5
        network.layers[0].weight[0, 7] = network.layers[2].weight[0, 0] = 1
    above_five = EarlyWarning("icu_transfer", 4, 12, ["K"], network, cutoff=0.5)
    variable = Variable(name="K", label="K", unit="", coefficient=10, typical=4, range=(2, 8))
    stays = [[4, 6, 4, 4], [4, 6, 4, 7], [4, 7, 7, 7], [4, 4, 4, 4]]
    cohort = potassium(*stays * 11)
    cohort.stays["patient_id"] = cohort.stays.index.astype(str)
    auditor = Auditor(Equation(intercept=-43, variables=(variable,)), above_five)
    audit = auditor.audit(cohort, omitting(cohort, cohort.draws.values == 6, 6)).set_index(["fill", "model"])
    figures = ["events", "warnings", "warnings_lost", "warnings_delayed", "delay_hours"]
    assert audit.loc[("carried forward", "deterioration network"), figures].tolist() == [
        44,
        33,
        1 / 3,
        1 / 3,
        8,
    ]
    assert audit.loc[("predicted", "deterioration network"), figures[2:4]].tolist() == [0, 0]
    assert audit["level_lowered"].xs("refitted equation", level="model").tolist() == [1 / 4, 0]
    few = potassium(*stays)
    assert auditor.audit(few, omitting(few, few.draws.values == 6, 6))["delay_hours"].isna().all()


def test_omitting_nothing_changes_nothing(auditor):
    audit = auditor.audit(TEST, omitting(TEST, False))
    assert len(audit) == 6
    assert (audit[["auroc_change", "level_changed", "warnings_lost", "warnings_gained"]].fillna(0) == 0).all(
        axis=None
    )


def test_no_other_lab_gives_an_omitted_one_back():
    def with_other(name):
        telling = COHORT.stays["died"].to_numpy(np.float32)[COHORT.other_labs.stay, None]
        return replace(COHORT, other_labs=replace(COHORT.other_labs, names=(name,), values=telling))

    for name, read in (("Lactate", True), ("Hct", False), ("AnionGap", False), ("pH", False)):
        assert (name in fit_auditor(with_other(name), Fitting()).equation.names) == read


def test_test_patients_teach_the_auditor_nothing(auditor):
    tested = in_split(COHORT, "test")
    draws = replace(
        COHORT.draws, values=COHORT.draws.values * (1 + tested[COHORT.draws.stay, None]).astype("f")
    )
    other = fit_auditor(replace(COHORT, draws=draws), Fitting())
    assert (other.equation, other.warning.cutoff) == (auditor.equation, auditor.warning.cutoff)


def test_a_saved_auditor_gives_the_same_audit_and_its_report_names_no_patient(auditor, tmp_path):
    auditor.save(tmp_path / "auditor")
    omitted = omitting(TEST, TEST.draws.hours[:, None] > 0)
    audit = auditor.audit(TEST, omitted)
    pd.testing.assert_frame_equal(Auditor.load(tmp_path / "auditor").audit(TEST, omitted), audit)
    assert audit["level_changed"].min() > 0.1
    section = audit_section(audit.assign(predictor="lstm", policy="threshold", seed=0))
    write_report(tmp_path, "Audit", [section], synthetic=True)
    saved = pd.read_csv(tmp_path / "tables" / "audit_mortality.csv")
    assert saved["level_changed"].tolist() == pytest.approx(audit["level_changed"].dropna().tolist())
    assert not saved.isin(list(TEST.stays["patient_id"])).any(axis=None)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(-0.009, -0.001, "No:"), (-0.02, 0, "These patients cannot"), (-0.05, -0.02, "Yes")],
)
def test_the_audit_states_its_finding_for_the_policy_asked_about(low, high, verdict):
    row = {"predictor": "lstm", "seed": 0, "model": "deterioration network", "fill": "carried forward"}
    row |= {"events": 100, "warnings": 40, "full_auroc": 0.7, "auroc_change": (low + high) / 2}
    row |= {f"warnings_lost{end}": 0.25 for end in ("", "_low", "_high")} | {"warnings_gained": 0.05}
    other = row | {"policy": "random", "auroc_change_low": -0.3, "auroc_change_high": -0.2}
    ours = row | {"policy": "threshold", "auroc_change_low": low, "auroc_change_high": high}
    finding = audit_section(pd.DataFrame([other, ours]), ("lstm", "threshold")).blocks[0]
    assert finding.startswith(verdict)
    assert finding.endswith(f"({low:+.3f} to {high:+.3f}), and it loses 10 of its 40 warnings and gains 3.")


def test_data_without_outcomes_has_no_auditor_but_can_be_audited_by_one(auditor):
    bare = replace(
        TEST, stays=TEST.stays.assign(died=np.nan, icu_transfer=np.nan), vitals=TimeSeries.empty(len(TEST))
    )
    assert (
        fit_auditor(replace(COHORT, stays=COHORT.stays.assign(died=np.nan, icu_transfer=np.nan)), Fitting())
        is None
    )
    audit = auditor.audit(bare, omitting(bare, bare.draws.hours[:, None] > 0))
    assert audit["auroc_change"].isna().all()
    assert (audit["level_changed"] > 0).all()


@pytest.mark.parametrize("wrong", [{"hours": 1.0}, {"stay_id": "elsewhere"}, {"lab": "Na"}])
def test_a_result_that_the_cohort_lacks_is_refused(wrong):
    cohort = potassium([4, 5, 6, 7])
    with pytest.raises(DrawlessError, match="1 of the omitted results"):
        thinned(cohort, omitting(cohort, cohort.draws.values == 7).assign(**wrong))
