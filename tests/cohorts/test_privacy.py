import gzip

import pytest

from drawless.cohorts import DataSettings, DrawlessError, load_cohort
from drawless.cohorts.readers import csv_chunks

ROWS = "".join(f"Quill,{hour},4\n" for hour in range(40))
BAD = {
    "a short row": (
        "a.csv",
        f"Title\n\npatient_id,time,K\n{ROWS}Quill,1\n{ROWS}",
        {},
        "line 44 has 2 fields",
    ),
    "a long row": (
        "a.csv.gz",
        gzip.compress(f"id,time,K\r\n{ROWS}Quill,1,2,3".encode()),
        {},
        "line 42 has 4",
    ),
    "no header": ("a.csv", ROWS, {"columns": {"time": "when"}}, "no header has the column 'when'"),
    "names as tests": ("a.csv", "id,time,Name,value\n1,0,Quill,4", {}, "data.columns.lab"),
    "names near a mapping": ("a.csv", "id,time,Name,value\n1,0,Quill,4", {"labs": {"Quil": "K"}}, "no test"),
    "a challenge's row": ("123.txt", "Time,Parameter,Value\n00:00,K,4\n\n01:00,Quill", {}, "line 4 has 2"),
    "a challenge's cell": ("123.txt", "Time,Parameter,Value\n00:00,K,Quill\n01:00,K,4", {}, "line 2 has a"),
    "a note among the times": (
        "a.csv",
        "time,id,K\n0,1,4\n5,1,4\nPatient: Quill,,",
        {},
        "cannot read a time",
    ),
    "two people": ("a.csv", "id,time,K,sex\nQuill,0,4,F\nQUILL,1,4,M", {}, "differ in sex"),
}


@pytest.mark.parametrize("fault", BAD)
def test_an_error_quotes_no_patients_row(fault, write, monkeypatch):
    name, content, settings, cause = BAD[fault]
    monkeypatch.setattr(csv_chunks, "_BLOCK_BYTES", 100)
    with pytest.raises(DrawlessError, match=cause) as error:
        load_cohort(DataSettings(path=write(f"source/{name}", content).parent, **settings))
    assert "quill" not in str(error.value).lower()
