import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import (
    DataSettings,
    DrawlessError,
    describe,
    fingerprint,
    load_cohort,
    read_rows,
    read_time,
)
from drawless.cohorts.readers import csv_chunks
from drawless.cohorts.readers.export import blocks

SI = {"Cr": (88.4, "µmol/L"), "Hgb": (10, "g/L"), "BUN": (0.357, "mmol/L"), "Ca": (0.2495, "mmol/L")}
SI |= {"Mg": (0.4114, "mmol/L"), "PO4": (0.3229, "mmol/L")}


def csv(table, **options):
    return table.to_csv(index=False, **options).encode()


def dated(spelling):
    return lambda table: csv(table, date_format=spelling)


def wide(table):
    return table.pivot(
        index=["patient_id", "stay_id", "time", "sex", "age"], columns="lab", values="value"
    ).reset_index()


def in_two_zones(table):
    zones = [["Asia/Kolkata", "America/New_York"][row % 2] for row in table.index]
    return csv(
        table.assign(
            time=[t.tz_localize("UTC").tz_convert(z) for t, z in zip(table.time, zones, strict=True)]
        )
    )


SAVED = {
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "tabs": lambda t: csv(t, sep="\t"),
    "byte-order mark and Windows line ends": lambda t: b"\xef\xbb\xbf" + csv(t, lineterminator="\r\n"),
    "blank rows": lambda t: csv(t).replace(b"\n", b"\n\n  \n,,,,,,\n"),
    "title and footer": lambda t: b"Lab export, ward 4\nPatient;Time\n\n" + csv(t) + b"End of report\n",
    "no last line end": lambda t: csv(t).rstrip(),
    "spaces": lambda t: csv(t).replace(b",", b" , "),
    "shuffled": lambda t: csv(t.sample(frac=1, random_state=0).iloc[:, ::-1]),
    "twice": lambda t: csv(t) * 2,
    "other headers": lambda t: csv(
        t, header=["MRN", "Encounter ID", "Collected At", "Test", "Result", "Gender", "AGE"]
    ),
    "other names": lambda t: csv(t.replace({"Na": "NA", "K": "2823-3", "Hgb": "Haemoglobin", "Cr": "crea"})),
    "wide": lambda t: csv(wide(t)),
    "wide with units": lambda t: csv(
        wide(t).rename(columns={"Na": "NA", "Hgb": "Hb (g/dL)", "Cr": "crea_mg_dl"})
    ),
    "day first": dated("%d.%m.%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M:%S %p"),
    "month names": dated("%a, %d %b %Y %H:%M"),
    "SAS": dated("%d%b%Y:%H:%M:%S"),
    "ISO": dated("%Y-%m-%dT%H:%M:%S.000Z"),
    "HL7": dated("%Y%m%d%H%M"),
    "military time": dated("%m/%d/%Y %H%M"),
    "French": dated("%d/%m/%Y %Hh%M"),
    "Oracle": dated("%d-%b-%Y %I.%M.%S.000000 %p"),
    "clock first": dated("%H:%M %d.%m.%Y"),
    "ctime": dated("%a %b %d %H:%M:%S %Y"),
    "durations": lambda t: csv(t.assign(time=t.time - t.time.min())),
    "date beside a number": lambda t: csv(
        t.assign(date=t.time.dt.strftime("%Y%m%d"), time=t.time.dt.strftime("%H%M").astype(int))
    ),
    "date beside the hour": lambda t: csv(
        t.assign(date=t.time.dt.date, hour=t.time.dt.hour).drop(columns="time")
    ),
    "date beside hours": lambda t: csv(
        t.assign(date=t.time.dt.date, time=(t.time - t.time.min()) // pd.Timedelta("1h"))
    ),
    "LOINC names": lambda t: csv(t.replace({"Cr": "Creatinine [Mass/volume] in Serum or Plasma"})),
    "zones": in_two_zones,
    "date beside time": lambda t: csv(t.assign(date=t.time.dt.date, time=t.time.dt.time)),
    "hours": lambda t: csv(t.assign(time=(t.time - t.time.min()) / pd.Timedelta("1h"))),
    "minutes": lambda t: csv(
        t.assign(time=t.time.astype("datetime64[s]").astype(int) // 60).rename(columns={"time": "Time (min)"})
    ),
}


@pytest.fixture
def clean(results, load):
    return load(csv(results))


def test_a_clean_table_is_read_in_full(results, clean):
    assert (clean.format, clean.patients, clean.results, clean.dropped) == ("table", 6, len(results), {})
    assert clean.stays.loc[0, ["patient_id", "stay_id", "sex", "age"]].tolist() == ["001", "s1", 1, 60]
    assert clean.draws.hours[:5].tolist() == [0, 17, 34, 51, 68]
    np.testing.assert_array_equal(clean.draws.values.ravel(), results["value"].astype(np.float32))


@pytest.mark.parametrize("how", SAVED)
def test_a_table_as_people_save_it_gives_the_same_cohort(how, results, clean, load):
    assert fingerprint(load(SAVED[how](results))) == fingerprint(clean)


@pytest.mark.parametrize("shape", [pd.DataFrame.copy, wide])
def test_every_container_gives_the_same_cohort(shape, results, clean, tmp_path):
    table = shape(results)
    table.to_parquet(tmp_path / "a[1].parquet")
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(csv(table)))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("export/early.csv", csv(table.iloc[:13]))
        archive.writestr("export/late.csv", csv(table.iloc[13:]))
    for name in ("a[1].parquet", "a.xlsx", "a.csv.gz", "a.zip"):
        assert fingerprint(load_cohort(tmp_path / name)) == fingerprint(clean), name


@pytest.mark.parametrize("block", [150, 151, 997])
def test_blocks_are_not_cut_inside_quotes(block, results, clean, load, monkeypatch):
    monkeypatch.setattr(csv_chunks, "_BLOCK_BYTES", block)
    assert fingerprint(load(csv(results.assign(note='a,"b"\nc\n')))) == fingerprint(clean)


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("column", [0, 2, 4])
@pytest.mark.parametrize("second", [3, 4])
def test_two_stray_quotes_swallow_no_rows(line_break, column, second, load):
    rows = [["patient_id", "time", "lab", "value"], *([str(patient), "0", "K", "4"] for patient in range(4))]
    for row, note in enumerate(["note", "", '"', "", ""]):
        rows[row].insert(column, '"' if row == second else note)
    with pytest.raises(DrawlessError, match="line 3 opens a quote"):
        load(line_break.join(map(",".join, rows)).encode())


@pytest.mark.parametrize("column", [0, 2, -1])
def test_a_comment_of_several_lines_is_read(column, results, clean, load):
    listing = ", ".join(["Na 140"] * (results.shape[1] + 1))
    noted = results.copy()
    noted.insert(column % (results.shape[1] + 1), "note", f'{listing}\n{listing}\n\n5" line, 1,000 mL')
    assert fingerprint(load(csv(noted))) == fingerprint(clean)


def in_si(results, labs):
    factors = results["lab"].map({lab: SI[lab][0] for lab in labs}).fillna(1)
    return results.assign(
        value=results["value"] * factors, unit=results["lab"].map({lab: SI[lab][1] for lab in labs})
    )


def test_si_units_are_converted_from_a_column_or_the_settings(results, clean, load):
    table = in_si(results, SI)
    np.testing.assert_array_equal(load(csv(table)).draws.values, clean.draws.values)
    converted = load(csv(table.drop(columns="unit")), units={lab: unit for lab, (_, unit) in SI.items()})
    np.testing.assert_array_equal(converted.draws.values, clean.draws.values)


@pytest.mark.parametrize("lab", SI)
def test_si_values_without_a_unit_stop_and_name_the_lab(lab, results, load):
    with pytest.raises(DrawlessError, match=f"labs.csv: {lab}: no unit is given.*units.{lab}"):
        load(csv(in_si(results, [lab]).drop(columns="unit")))


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_row_of_units_under_the_header_gives_the_units(name, results, clean, tmp_path):
    table = wide(in_si(results, SI).drop(columns="unit"))
    units = {lab: f"[{unit}]" for lab, (_, unit) in SI.items()} | {"time": "dd.mm.yyyy", "age": "years"}
    table = pd.concat([pd.DataFrame([units]), table])[table.columns]
    (table.to_csv if name.endswith("csv") else table.to_excel)(tmp_path / name, index=False)
    cohort = load_cohort(tmp_path / name)
    assert (fingerprint(cohort), cohort.dropped) == (fingerprint(clean), {})


def test_a_row_of_units_also_serves_one_patients_times_and_age(write):
    rows = read_rows(write("one.csv", "time,age,BUN\nmin,months,mmol/l\n90,24,16.1")).table
    assert rows[["seconds", "age", "value"]].to_numpy().tolist() == [[5400, 2, pytest.approx(45.1)]]
    with pytest.raises(DrawlessError, match="two units"):
        read_rows(write("one.csv", "time,BUN (mg/dL)\n,mmol/l\n0,16.1"))


def test_with_dates_only_a_day_keeps_its_most_dangerous_value(load, clean, tmp_path):
    cohort = load("stay_id,date,Hgb\n1,2024-03-14,6.1\n1,2024-03-14,9.5\n1,2024-03-15,9")
    assert cohort.draws.values.ravel().tolist() == [pytest.approx(6.1), 9]
    assert not load_cohort(tmp_path / "labs.csv").episodes().times_of_day
    assert "no times of day" in describe(cohort)
    assert clean.times_of_day


def test_a_lab_with_a_wrong_unit_or_only_text_is_not_dropped_in_silence(results, load):
    with pytest.raises(DrawlessError, match="Cr: its values do not fit mg/dL"):
        load(csv(in_si(results, ["Cr"]).replace("µmol/L", "mg/dL")))
    with pytest.raises(DrawlessError, match="K: most of its values are text"):
        load(csv(results.assign(value=results["value"].astype(str).mask(results["lab"] == "K", "see note"))))


def test_every_row_is_a_result_or_counted(load, listed):
    cohort = load("""
        patient_id,time,lab,value,specimen
        a,0,K,4.0,
        a,0,K,4.0,
        a,0.5,K,4.2,
        a,2,K,,
        a,3,K,clotted,
        a,4,K,99,
        a,5,K,<4,
        a,,K,4.4,
        ,6,K,4.5,
        a,7,K,9,Urine
        a,8,Kalium2,4.6,
    """)
    assert listed(cohort) == [("a-1", 0, "K", 4.2)]
    assert cohort.dropped == {"other test": 2} | dict.fromkeys(
        [
            *(
                "charted twice",
                "another value in the same draw",
                "no value",
                "not a number",
                "implausible value",
            ),
            *("censored, not surely abnormal", "no time", "outside any stay"),
        ],
        1,
    )
    assert cohort.unread == ("Kalium2",)


def test_mappings_cover_other_names(load, listed):
    table = "Fall,Wann,Was,Wieviel\n7,0,L1,140\n7,0,1234,4\n7,0,Mg,0.8"
    columns = {"stay_id": "fall", "time": "Wann", "lab": "Was", "value": "Wieviel"}
    cohort = load(table, columns=columns, labs={"L1": "Na", 1234: "potassium", "Mg": None})
    assert listed(cohort) == [("7", 0, "Na", 140), ("7", 0, "K", 4)]
    with pytest.raises(DrawlessError, match="unknown column 'Wan'; did you mean 'Wann'"):
        load(table, columns=columns | {"time": "Wan"})


def test_without_stay_ids_a_gap_of_over_seven_days_starts_a_stay(load):
    cohort = load("patient_id,time,K\n7,0,4\n7,168,4.1\n7,336.1,4.2\n6,0,4.3")
    assert cohort.stays["stay_id"].tolist() == ["6-1", "7-1", "7-2"]
    assert cohort.draws.lengths.tolist() == [1, 2, 1]


@pytest.mark.parametrize("none", ["", "NA", "NULL", "\\N"])
def test_ids_saved_as_floats_or_as_missing_are_the_same_ids(none, load, listed):
    cohort = load(f"patient_id,stay_id,time,K\n7.0,10.0,0,4\n7,{none},5,4.1\n7,10,9,4.2")
    assert cohort.stays["patient_id"].tolist() == ["7"]
    assert listed(cohort) == [("10", 0, "K", 4), ("10", 5, "K", 4.1), ("10", 9, "K", 4.2)]


def test_a_column_that_may_hold_the_patients_is_listed(load):
    assert load("Who,stay_id,time,lab,value\na,1,0,K,4").unread == ("Who",)


def test_stays_numbered_within_patients_are_kept_apart(load):
    cohort = load("patient_id,visit,time,K\na,1,0,4\nb,1,0,5\nb,1,9,6\nb,,5,5.5")
    assert cohort.stays["patient_id"].tolist() == ["a", "b"]
    assert cohort.draws.values.ravel().tolist() == [4, 5, 5.5, 6]


def test_a_second_table_gives_patients_and_demographics(write):
    labs = write("export/labs.csv", "stay_id,time,K\n01,2024-03-01,4\n02,2024-03-01,5\n03,2024-03-01,6")
    write("export/runs/old/decisions.csv", "stay_id,hours,lab,value\n9,0,K,4")
    people = write(
        "export/people.csv",
        """stay_id;patient_id;name;sex;DOB;race;died
        1;a;A;female;31.05.1950;Black or African American;yes
        2;a;A;;31.05.1950;;no
        3;b;B;M;20100531;White;no""",
    )
    for settings in (DataSettings(path=labs.parent), DataSettings(path=labs, patients=people)):
        cohort = load_cohort(settings)
        assert cohort.stays[["patient_id", "stay_id", "sex", "age", "race", "died"]].to_numpy().tolist() == [
            ["a", "01", 1, 73, 1, 1],
            ["a", "02", 2, 73, 5, 0],
        ]
        assert cohort.dropped == {"patient under 18": 1}


def test_vitals_other_labs_and_haematocrit_go_where_they_belong(load, listed):
    table = "stay_id,time,Hb,Hct,Temp,Glucose (mmol/L)\n1,0,10,30,,\n1,0.5,,,98.6,5"
    cohort = load(table, outcomes=True)
    assert listed(cohort) == [("1", 0, "Hgb", 10)]
    assert listed(cohort, "vitals") == [("1", 1, "temperature", 37)]
    assert listed(cohort, "other_labs") == [("1", 0, "Hct", 30), ("1", 1, "Glucose", 90.08)]
    assert cohort.dropped == {"Hct, where there is Hgb": 1, "other test": 1}
    assert load(table, labs={"Hb": None}).catalogue.names == ("Hct",)


def test_dates_that_could_be_either_need_a_choice(load):
    table = "stay_id,time,K\n1,01/02/2024 06:00,4\n1,02/02/2024 06:00,5"
    with pytest.raises(DrawlessError, match=r"labs.csv: .*'01/02/2024'.*day_first"):
        load(table)
    assert load(table, day_first=True).draws.hours[1] == 24
    assert load(table, day_first=False).draws.hours[1] == 31 * 24


@pytest.mark.parametrize(("other", "platelets"), [("4.5", "1,050"), ("4,5", "1.050"), ("4,5", "1 050")])
def test_the_table_says_what_marks_thousands(other, platelets, load):
    assert load(f"stay_id;time;K;Plt\n1;0;{other};{platelets}").draws.values.tolist() == [[4.5, 1050]]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\r\n", "empty"),
        ("patient_id,time,lab,value", "no rows"),
        ("patient_id,lab,value\n1,K,4", "no column 'time'"),
        ("who,time,K\na,0,4\nb,0,5", "no column 'patient_id'"),
        ("patient_id,time,K\n1,1 March 2024 06h30m15s,4", "cannot read the time"),
        ("patient_id,time,lab\n1,0,K", "no column 'value'"),
        ("a,b\n1,2", "unknown format"),
        ("patient_id,time,lab,value\n1,0,Zn,4", "no result of a known lab.*'Zn'"),
        ("patient_id,time,lab,value\n1,0,K,", "no usable lab results .no value: 1"),
        ("patient_id,time,lab,value,value\n1,0,K,4,5", "two columns are named 'value'"),
        ("patient_id,time,lab,value\n1,0,K,4\n1,2", "truncated or broken: line 3 has 2 fields"),
        ("patient_id,time,lab,value\n1,0,K,4,1", "has 5 fields"),
        ('patient_id,time,lab,value,note\n1,0,K,4,"open\n1,5,K,5,', "quote"),
        ("patient_id,time,K\n1,0,4\n,1,5\n,2,6", "2 of 3 rows have no id"),
        ("time,K\nyesterday,4", "cannot read the time 'yesterday'"),
        ("time,K\n06:30,4", "cannot read the time"),
        ("time,K\n45352.25,4", "spreadsheet's date"),
        ("time,K\n13/01/2024,4\n01/14/2024,5", "mix day-first and month-first"),
        ("time,K\n24-01-02,4\n24-01-03,5", "four digits"),
        ("time,K\n2024-01-02 06:00Z,4\n2024-01-03 06:00,5", "time zone"),
        ("time;Plt\n0;1,050", "decimals or thousands"),
        ("time,K,sex\n0,4,1", "sex is coded as numbers"),
        ("time,Cr,unit\n0,88,µmol/L".encode("cp1252"), "not UTF-8"),
        ("time,K\n0,4".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_gets_one_line_with_its_name_and_the_cause(table, cause, load):
    with pytest.raises(DrawlessError, match=f"labs.csv.*{cause}") as error:
        load(table)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.zip"])
def test_a_truncated_file_is_named(name, results, tmp_path):
    path = tmp_path / name
    {".parquet": results.to_parquet, ".xlsx": results.to_excel}.get(path.suffix, results.to_csv)(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(DrawlessError, match=f"{name} is truncated or broken"):
        load_cohort(path)


def test_a_table_past_the_limit_is_refused(results, load, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_ROWS", 100)
    with pytest.raises(DrawlessError, match="more than 100 rows"):
        load(csv(results))


def test_rows_keep_what_cleaning_would_drop(write):
    rows, clock, *_ = read_rows(
        write(
            "one.csv",
            """time,lab,value,unit,sex
            2024-03-01 06:00,Hb,105,g/L,F
            2024-03-01 06:00,K,41,,F
            2024-03-01 06:00,Zinc,1,,F
            2024-03-02 06:00,NA,,,F
            2024-03-02 06:00,crea,88,,F
            soon,Cl,100,,F""",
        )
    )
    assert rows["lab"].tolist() == ["Hgb", "K", "", "Na", "Cr", "Cl"]
    assert rows["problem"].str[:17].tolist() == [
        *("", "implausible value", "other test", "no value", "no unit is given,", "no time")
    ]
    np.testing.assert_array_equal(rows["value"], [10.5, *[np.nan] * 5])
    assert rows.loc[0, ["time", "test", "text", "sex"]].tolist() == ["2024-03-01 06:00", "Hb", "105", 1]
    assert (rows["seconds"][3], clock) == read_time("2 March 2024, 6am") == (1709359200, "local")
