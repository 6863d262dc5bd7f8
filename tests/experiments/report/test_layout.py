"""Reports in a real browser: on a laptop, on a phone and in print, and sent without their folder."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from drawless.experiments.report.charts import DotSeries, dot_chart
from drawless.experiments.report.page import Chart, Section, Table, write_report
from drawless.experiments.report.plot_styles import PlotStyle
from drawless.experiments.report.style import legend_below, subplots

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A report with a very wide, a very long and a folded table, and a chart with long names."""
    wide = {"lab": ["a-very-long-name-" * 3, "b"], "note": ["Some words. " * 20, "x" * 60]}
    for number in range(24):
        wide |= {f"sensitivity_{number}{end}": [-12345.678, 0.5] for end in ("", "_low")}
        wide[f"sensitivity_{number}_high"] = [23456.789, 0.6]
    long = {"group": np.repeat(["one", "two"], 30), "model": "same", "fill": [f"f{n}" for n in range(30)] * 2}
    dots = pd.DataFrame({"reduction": [0.1, 0.2]}).eval("reduction_low = 0\nreduction_high = 1")
    figure, _ = dot_chart(["WWWW MMMM " * 4, "x" * 50], ["reduction"] * 5, [DotSeries(dots, PlotStyle("k"))])
    blocks = [
        Table("wide", pd.DataFrame(wide), "Wide", folded="Folded"),
        Table("long", pd.DataFrame(long).assign(value=1.5), "Long", grouped="group"),
        Chart("dots", figure, "Dots"),
    ]
    return write_report(tmp_path_factory.mktemp("awkward"), "Title", [Section("Answer", blocks)], False)


def test_nothing_of_a_report_is_lost(small_run, awkward, layout_faults):
    assert layout_faults(small_run / "report.html") == []
    assert layout_faults(awkward) == []


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("table { font-size: 14pt !important }", "print: wide.csv is wider than its frame"),
        ("details + figure { display: none }", "print: wide.csv is folded away"),
        ("tbody th { position: static !important }", "phone: wide.csv loses its row names"),
        ("thead th { position: static !important }", "phone: long.csv loses its column names"),
        (".rows img { width: 45px !important }", "phone: dots.pdf has text of"),
    ],
)
def test_the_check_finds_each_fault_of_layout(awkward, layout_faults, damage, fault):
    assert any(found.startswith(fault) for found in layout_faults(awkward, damage))


def test_the_check_finds_a_repeated_colour_an_unlabelled_axis_and_a_dead_link(tmp_path, layout_faults):
    figure, (axes,) = subplots()
    axes.plot([0, 1], "k-", [1, 0], "k--", label="first")[1].set_label("second")
    legend_below(figure)
    report = write_report(tmp_path, "Title", [Section("Answer", [Chart("lines", figure, "Lines")])], False)
    report.write_text(report.read_text("utf-8") + '<a href="tables/gone.csv">CSV</a>', "utf-8")
    assert {fault.split(": ")[1] for fault in layout_faults(report)} == {
        "lines.pdf repeats a colour",
        "lines.pdf has an unlabelled axis",
        "tables/gone.csv is a dead link",
    }


def test_a_report_that_is_sent_alone_still_gives_its_files(report_page, layout_faults, awkward, tmp_path):
    layout_faults(Path(shutil.copy(awkward, tmp_path)))
    for name in ("tables/long.csv", "figures/dots.pdf"):
        with report_page.expect_download() as download:
            report_page.click(f"a[download='{Path(name).name}']")
        assert download.value.path().read_bytes() == (awkward.parent / name).read_bytes()
