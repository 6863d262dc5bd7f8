import numpy as np
import pandas as pd
import pytest

from drawless.cohorts import DataSettings, DrawlessError, demographics, load_cohort, read_rows

UNCLEAR = demographics.UNCLEAR_AGE
AGES = {
    65: ["65", "65.0", "65 y", "65yo", "65 Years old", "65-year-old", "065Y", "65 y 3 m", "65+", "> 65"],
    64.5: ["60-69", "[60 - 69]", "60 to 69 yrs.", "60s", "60's", "64,5"],
    91: [">89", "> 89", "90+", "300", "90 or older"],
    18: ["18", ">=18", "216 months"],
    12: ["12", "10-14", "144 mo"],
    0.5: ["6 months", "6m", "<1", "0.5"],
    0.057: ["3 wk", "21 days"],
    0: ["newborn", "0"],
    UNCLEAR: ["15-19", "10s", "<30", ">12", "child", "see notes", "999", "-3", "65 kg", "2024-03-01"],
    np.nan: ["", None, "unknown", "N/A", "NULL", "?", "Not recorded"],
}


@pytest.mark.parametrize("years", AGES)
def test_an_age_is_an_adults_only_where_that_is_clear(years):
    read = demographics.ages(pd.Series(AGES[years]))
    np.testing.assert_allclose(read, years, atol=1e-3)
    np.testing.assert_array_equal(demographics.ages(pd.Series(read)), read)


@pytest.mark.parametrize(
    ("header", "cells", "time", "years"),
    [
        ("Age (months)", "24", "0", 2),
        ("age_days", "1461", "0", 4),
        ("age,age_unit", "36,Months", "0", 3),
        ("DOB", "05/31/2023", "2024-03-01", 0),
        ("DOB", "05/31/1950", "2024-03-01", 73),
        ("DOB", "31.05.50", "2024-03-01", 73),
        ("DOB", "04/02/2006", "2024-03-01", 17),  # 18 only if the day comes first
        ("DOB", "2020", "2024-03-01", 3),
        ("DOB", "2030-01-01", "2024-03-01", UNCLEAR),
        ("DOB", "2023-05-31", "6.5", UNCLEAR),
        ("DOB", "last spring", "2024-03-01", UNCLEAR),
        ("DOB", "45000", "2024-03-01", UNCLEAR),
        ("DOB,age", "withheld,70", "2024-03-01", 70),
        ("DOB", "unknown", "2024-03-01", np.nan),
    ],
)
def test_an_ages_unit_and_a_birth_date_are_read_with_the_same_care(header, cells, time, years, write):
    rows = read_rows(write("one.csv", f"time,K,{header}\n{time},4,{cells}")).table
    np.testing.assert_allclose(rows["age"], years)


def test_a_cohort_of_adults_counts_whom_it_leaves_out(load):
    cohort = load("stay_id,time,K,age\na,0,4,70s\nb,0,4,\nc,0,4,6 months\nd,0,4,15-19\ne,0,4,teen")
    assert cohort.stays["stay_id"].tolist() == ["a", "b"]
    assert cohort.dropped == {"patient under 18": 1, "age not clearly an adult's": 2}
    with pytest.raises(DrawlessError, match="no age is clearly an adult's"):
        load("stay_id,time,K,age\na,0,4,group C")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("Trial ID,time,K\nS1,0,6.9\nS2,0.3,4", "the column 'Trial ID'"),
        ("Name,time,K\nAnn,0,6.9\nBea,0.3,4", "the column 'Name'"),
        ("Name,time,test,value\nAnn,0,K,6.9\n,1,K,5\nBea,2,K,4", "the column 'Name'"),
        ("Kennung,time,K\nA-17,0,6.9\nA-18,500,4", "the column 'Kennung'"),
        ("StudyNo,visit,time,K\n1,1,0,6.9\n2,1,0.3,4", "the column 'StudyNo'"),
        ("time,K\n0,6.9\nPatient B\ntime,K\n0.3,4", "the header comes again"),
        ("time,K,sex\n0,6.9,F\n0.3,4,M", "differ in sex"),
        ("time,K,age\n0,6.9,71\n0.3,4,45", "differ in age"),
        ("time,K,age\n2024-03-01,6.9,71\n2024-04-01,4,73", "differ in age"),
        ("time,K,dob\n2024-03-01,6.9,1950-01-01\n2024-03-02,4,1950-02-01", "differ in birth date"),
    ],
)
def test_rows_that_may_be_of_several_people_are_refused(table, cause, write):
    with pytest.raises(DrawlessError, match=f"one.csv: .*{cause}.*patient_id"):
        read_rows(write("one.csv", table))


@pytest.mark.parametrize(
    "table",
    [
        "Name,Specimen ID,Comment,time,K\nAnn,X1,repeat,0,4\nANN,X2,fine,9,5",
        "time,K,sex,age\n0,4,F,70\n9,5,,71",
        "time,K,age\n2020-03-01,4,66\n2024-03-01,5,70",
    ],
)
def test_one_patients_rows_may_differ_in_other_things(table, write):
    assert read_rows(write("one.csv", table)).table["patient_id"].tolist() == ["1", "1"]


def test_the_refusals_remedies_work(write):
    path = write("two.csv", "Study ID,time,K\nS1,0,6.9\nS2,0.3,4")
    for header, patients in (("Study ID", ["S1", "S2"]), ("", ["1", "1"])):
        rows = read_rows(DataSettings(path=path, columns={"patient_id": header})).table
        assert rows["patient_id"].tolist() == patients


def test_sheets_without_ids_are_one_patients_only_if_they_share_no_lab(tmp_path):
    def workbook(*labs):
        with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
            for number, lab in enumerate(labs):
                pd.DataFrame({"time": [0], lab: [9]}).to_excel(writer, sheet_name=f"s{number}", index=False)
        return tmp_path / "a.xlsx"

    assert read_rows(workbook("K", "Hgb")).table["lab"].tolist() == ["K", "Hgb"]
    with pytest.raises(DrawlessError, match="several sheets"):
        read_rows(workbook("K", "K"))


def test_a_cohort_merges_no_two_people_in_a_stay(load):
    with pytest.raises(DrawlessError, match="differ in sex"):
        load("patient_id,time,K,sex\n1,0,6.9,F\n1,5,4,M")
    with pytest.raises(DrawlessError, match="the column 'Study ID'"):
        load("Study ID,visit,time,K\nS1,1,0,6.9\nS2,1,5,4")


@pytest.mark.parametrize(("one", "other"), [("007", "7"), ("AB1", "ab1"), ("012", "12.00")])
def test_spellings_of_one_id_are_one_patient(one, other, load):
    rows = [f"{one},s1,0,4,F,70", f"{other},s2,0,5,F,72", "0099,s3,0,4,M,50", "zZ,s4,0,4,M,50"]
    for order in (rows, rows[::-1]):
        cohort = load("\n".join(["patient_id,stay_id,time,K,sex,age", *order]))
        assert sorted(cohort.stays["patient_id"]) == sorted([one, one, "0099", "zZ"])
    for facts, differing in (("M,70", "sex"), ("F,30", "age")):
        with pytest.raises(DrawlessError, match=f"differ only by .* differ in {differing}"):
            load(f"patient_id,stay_id,time,K,sex,age\n{one},s1,0,4,F,70\n{other},s2,0,5,{facts}")


def test_a_table_of_patients_may_spell_ids_its_own_way(load, write):
    people = write("people.csv", "patient_id,age\nAB,70\n007,50")
    cohort = load("patient_id,time,K\nab,0,4\n7,0,5", patients=people)
    assert cohort.stays[["patient_id", "age"]].to_numpy().tolist() == [["7", 50], ["ab", 70]]

    people = write("people.csv", "stay_id,patient_id\ns1,AB\ns2,ab")
    assert load("stay_id,time,K\ns1,0,4\ns2,0,5", patients=people).patients == 1


def test_spellings_of_one_id_are_one_patient_in_a_database_too(write):
    write("db/clif_hospitalization.csv", "patient_id,hospitalization_id\n012,a\n12,b")
    labs = write(
        "db/clif_labs.csv",
        """hospitalization_id,lab_collect_dttm,lab_category,lab_value,lab_value_numeric,reference_unit
        a,2024-03-01 06:00,potassium,4,4,mmol/L
        b,2024-05-01 06:00,potassium,5,5,mmol/L""",
    )
    assert load_cohort(labs.parent).stays["patient_id"].tolist() == ["012", "012"]


def test_a_study_id_names_the_patient_where_no_other_id_does(load):
    assert load("Study ID,time,K\nS1,0,6.9\nS2,0.3,4").stays["patient_id"].tolist() == ["S1", "S2"]
    assert load("Study ID,visit,time,K\nS1,1,0,6.9\nS1,2,5,4").patients == 2
