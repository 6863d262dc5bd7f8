"""Reports in a real browser: on a laptop, on a phone and in print, and sent without their folder."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from drawless.experiments.report.charts import DotSeries, dot_chart
from drawless.experiments.report.page import Chart, Section, Table, write_report
from drawless.experiments.report.plot_styles import PlotStyle

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
FAULTS = Path(__file__).with_name("layout_faults.js").read_text("utf-8")
# Print is as wide as the text of an A4 page, which is narrower than a Letter page's.
SCREENS = {"laptop": (1280, 800), "phone": (360, 640), "print": (703, 1000)}
pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="needs chromium"), pytest.mark.xdist_group("browser")]


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]).new_page()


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


def faults(page, report, medium, damage=""):
    width, height = SCREENS[medium]
    page.set_viewport_size({"width": width, "height": height})
    page.emulate_media(media="print" if medium == "print" else "screen")
    page.goto(report.as_uri())
    if damage:
        page.add_style_tag(content=damage)
    return page.evaluate(FAULTS, medium)


@pytest.mark.parametrize("medium", SCREENS)
def test_nothing_of_a_report_is_lost(page, small_run, awkward, medium):
    assert faults(page, small_run / "report.html", medium) == []
    assert faults(page, awkward, medium) == []


@pytest.mark.parametrize(
    ("medium", "damage", "fault"),
    [
        ("print", "table { font-size: 14pt !important }", "wide.csv is wider than its frame"),
        ("print", "details + figure { display: none }", "wide.csv is folded away"),
        ("phone", "tbody th { position: static !important }", "wide.csv loses its row names"),
        ("phone", "thead th { position: static !important }", "long.csv loses its column names"),
        ("phone", ".rows img { width: 45px !important }", "dots.pdf has text of"),
    ],
)
def test_the_check_finds_each_kind_of_fault(page, awkward, medium, damage, fault):
    assert any(found.startswith(fault) for found in faults(page, awkward, medium, damage))


def test_a_report_that_is_sent_alone_still_gives_its_files(page, awkward, tmp_path):
    faults(page, Path(shutil.copy(awkward, tmp_path)), "laptop")
    for name in ("tables/long.csv", "figures/dots.pdf"):
        with page.expect_download() as download:
            page.click(f"a[download='{Path(name).name}']")
        assert download.value.path().read_bytes() == (awkward.parent / name).read_bytes()
