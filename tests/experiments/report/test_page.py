import re

import numpy as np
import pandas as pd
import pytest

from drawless.experiments.report.page import Chart, Points, Section, Table, write_report
from drawless.experiments.report.style import subplots

MARKUP = "<script>alert(1)</script>"


def page_of(folder, *blocks, synthetic=False):
    return write_report(folder, "Title", [Section("Answer", blocks)], synthetic).read_text(encoding="utf-8")


def bars(*names):
    figure, (axes,) = subplots()
    axes.barh(names, range(len(names)))
    return Chart("bars", figure, "Bars")


def test_users_text_stays_text_on_the_page(tmp_path):
    table = Table("t", pd.DataFrame({MARKUP: [MARKUP]}), MARKUP)
    page = write_report(tmp_path, MARKUP, [Section(MARKUP, [MARKUP, table])], False).read_text()
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 7


def test_saved_text_is_no_formula_and_negative_numbers_stay_numbers(tmp_path):
    page_of(tmp_path, Table("t", pd.DataFrame({"=a": ["=1+1", " @x", "Na"], "change": [-1.5, 0, 2]}), ""))
    saved = pd.read_csv(tmp_path / "tables" / "t.csv")
    assert saved.to_dict("list") == {"'=a": ["'=1+1", "' @x", "Na"], "change": [-1.5, 0, 2]}


def test_an_interval_shares_its_estimates_cell(tmp_path):
    frame = pd.DataFrame({"ppv": [0.25, np.nan], "ppv_low": [0.2, np.nan], "ppv_high": [0.301, np.nan]})
    page = page_of(tmp_path, Table("t", frame.assign(stays=[12345, 1]), "", percent=("ppv",)))
    assert re.findall(r'<th scope="col"[^>]*>(.*?)</th>', page) == ["PPV", "stays"]
    cells = re.findall(r'<t(?:d|h scope="row")[^>]*>(.*?)</t[dh]>', page)
    assert cells == ["25.0%<small>20.0 to 30.1</small>", "12,345", "\N{EN DASH}", "1"]


@pytest.mark.parametrize("synthetic", [True, False])
def test_every_output_says_when_its_data_is_synthetic(tmp_path, synthetic):
    chart = bars("Na")
    page = page_of(tmp_path, chart, Table("t", pd.DataFrame({"a": [1]}), ""), synthetic=synthetic)
    caption = re.findall("<figcaption>.*Bars", page)[0]
    saved = (tmp_path / "tables" / "t.csv").read_text()
    stamp = " ".join(text.get_text() for text in chart.figure.texts)
    assert ["synthetic" in text.lower() for text in (page, caption, stamp, saved)] == [synthetic] * 4
    assert "not a medical device" in page


def test_dollar_signs_in_a_label_are_drawn_and_the_page_needs_no_network(tmp_path):
    page = page_of(tmp_path, bars(r"$\nonsense{$", "K"))
    assert (tmp_path / "figures" / "bars.pdf").read_bytes().startswith(b"%PDF")
    assert "://" not in page


def test_one_table_never_overwrites_another(tmp_path):
    table = Table("t", pd.DataFrame({"a": [1]}), "")
    with pytest.raises(ValueError, match="one name: t"):
        page_of(tmp_path, table, table)


def test_points_groups_and_summaries_stay_text(tmp_path):
    frame = pd.DataFrame({"group": [MARKUP, "b", "b"], "value": [1, 2, 3]})
    page = page_of(tmp_path, Points([MARKUP]), Table("t", frame, "", grouped="group", folded=MARKUP))
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 3


def test_a_grouped_column_heads_its_rows_once_and_stays_in_the_file(tmp_path):
    frame = pd.DataFrame({"predictor": ["a", "a", "b"], "score": [1, 20.126, 3]})
    page = page_of(tmp_path, Table("t", frame, "", decimals={"score": 2}, grouped="predictor"))
    body = re.sub('<b class="repeated">a</b>', "", page[page.index("<tbody>") : page.index("</table>")])
    assert re.sub("<[^>]*>", " ", body).split() == ["a", "1.00", "20.13", "b", "3.00"]
    assert pd.read_csv(tmp_path / "tables" / "t.csv").equals(frame)
