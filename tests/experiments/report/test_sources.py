"""The results by source, and the warning that a cohort is unlike the training data."""

import pandas as pd
import pytest

from drawless.cohorts import DataSettings, load_cohort
from drawless.experiments import load_results, run
from drawless.experiments.report import sources
from drawless.experiments.report.run_tables import RunTables


def test_a_pooled_run_gives_each_sources_own_figures(tiny, tmp_path):
    export = load_cohort(DataSettings(synthetic_patients=200)).capped(4).to_frame()
    is_north = export["patient_id"].str[-1].isin(list("01234"))
    export.loc[is_north].to_csv(north := tmp_path / "north.csv", index=False)
    export.loc[~is_north].query("lab != 'Mg'").to_csv(south := tmp_path / "south.csv", index=False)
    config = tiny | {"data": [north, south], "decisions": True}
    results = load_results(folder := run(config, tmp_path / "run"))

    decisions = pd.read_parquet(folder / "decisions.parquet").query("policy == 'threshold'")
    own = decisions.groupby(decisions["patient_id"].str.split("/").str[0])["omitted"].agg(["size", "mean"])
    shown = sources.by_source(RunTables(results)).blocks[-1].frame
    assert shown["source"].tolist() == ["north", "south"]
    assert shown[["results", "reduction"]].to_numpy() == pytest.approx(own.to_numpy())
    assert str(tmp_path) not in (folder / "report.html").read_text("utf-8")


def test_the_groups_coverage_adds_up_to_the_whole(results):
    tables = RunTables(results)
    labs, whole = (tables.rows(name, [tables.headline]) for name in ("lab_fit", "details"))
    groups = tables.rows("subgroups", [tables.headline]).query("by == 'lab'")
    assert groups["coverage"].tolist() == pytest.approx(labs["coverage"].tolist())
    assert (labs["coverage"] @ labs["results"]) / labs["results"].sum() == pytest.approx(
        whole["coverage"].item()
    )
    assert results.tables["subgroups"].query("predictor == 'lstm'")["coverage"].isna().all()
    assert sources.by_source(tables) is None


def test_only_models_from_elsewhere_are_said_to_meet_unlike_patients(results, put):
    results.tables["lab_fit"].loc[:, results.tables["lab_fit"].columns.str.endswith("_differs")] = False
    put(results, "lab_fit", "lab in ['K', 'Mg']", coverage=0.7, coverage_differs=True)
    tables = RunTables(results)
    assert (
        "K has 70.0% results inside the 90% interval (90.0% expected)"
        in sources.forecast_fit(tables).blocks[0]
    )
    assert sources.unlike_in_words(tables) == []
    tables.provenance = tables.provenance.model_copy(update={"evaluates": "run", "unlearned_labs": ("Mg",)})
    assert "unlike the training data in K:" in sources.unlike_in_words(tables)[0]
