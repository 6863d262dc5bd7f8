import gzip
from io import StringIO

import pandas as pd
import pytest

from drawless.cohorts import DataSettings, DrawlessError, fingerprint, load_cohort

MIMIC3 = {
    "ADMISSIONS": "subject_id,hadm_id,admittime,dischtime,edregtime,"
    """admission_type,ethnicity,hospital_expire_flag
        1,10,2150-01-01 12:00:00,2150-01-05 00:00:00,2150-01-01 08:00:00,EMERGENCY,ASIAN - THAI,1
        1,11,2149-01-01 00:00:00,2149-01-02 00:00:00,,ELECTIVE,ASIAN - THAI,0""",
    "PATIENTS": "subject_id,gender,dob\n1,F,1850-01-01 00:00:00",
    "ICUSTAYS": "hadm_id,intime,outtime\n10,2150-01-02 09:00:00,2150-01-03 09:00:00",
    "TRANSFERS": """hadm_id,curr_careunit,intime,outtime
        10,,2150-01-01 12:00:00,2150-01-02 09:00:00
        10,MICU,2150-01-02 09:00:00,2150-01-03 09:00:00""",
    "LABEVENTS": """subject_id,hadm_id,itemid,charttime,value,valuenum
        1,,50971,2150-01-01 09:00:00,GREATER THAN 10,
        1,10,50808,2150-01-01 09:00:00,1.1,1.1
        1,10,51265,2150-01-02 10:00:00,<5,
        1,10,50971,2150-01-02 10:00:00,UNABLE TO REPORT,
        1,10,50813,2150-01-02 10:00:00,2,2
        1,,50971,2150-02-01 00:00:00,4,4
        1,11,50971,2149-01-01 09:00:00,4,4""",
    "CHARTEVENTS": """hadm_id,itemid,charttime,valuenum,error
        10,223761,2150-01-02 10:00:00,98.6,0
        10,220045,2150-01-02 10:00:00,200,1
        10,227442,2150-01-02 11:00:00,4,0""",
    "D_LABITEMS": "itemid,label,fluid\n50808,Free Calcium,Blood\n50971,Potassium,Blood",
    "DIAGNOSES_ICD": "hadm_id,icd9_code\n10,5849\n10,5845\n10,E8788",
    "PRESCRIPTIONS": "hadm_id,drug\n10,Heparin\n10,heparin 5000 UNIT",
}


def test_mimic3_by_hand(folder, listed, codes_of):
    cohort = load_cohort(folder(MIMIC3), outcomes=True)
    assert cohort.format == "mimic3"
    assert listed(cohort) == [("10", 0, "K", 10), ("10", 25, "Plt", 5)]
    assert listed(cohort, "vitals") == [("10", 25, "temperature", 37)]
    assert listed(cohort, "other_labs") == [("10", 25, "Lactate", 2)]
    assert cohort.stays.drop(columns="sepsis_onset").loc[:, :"clock"].to_numpy().tolist() == [
        ["1", "10", 1, 3, 91, 1, 1, -1, 87, 24, 9]
    ]
    assert cohort.icu.to_numpy().tolist() == [[0, 24, 48]]
    assert cohort.dropped == {"not a number": 1, "outside any stay": 1, "admission without ICU time": 1}
    assert codes_of(cohort) == {
        "diagnosis": ["584", "E878"],
        "drug": ["heparin"],
        "test": ["50813", "51265", "Free Calcium", "Potassium"],
    }


def test_icu_only_keeps_the_hours_in_the_icu(folder, listed):
    cohort = load_cohort(DataSettings(path=folder(MIMIC3), icu_only=True))
    assert listed(cohort) == [("10", 25, "Plt", 5)]
    assert cohort.dropped["outside the ICU"] == 1


def test_full_mimic3_spelling_and_row_order_change_nothing(folder, write, codes_of):
    for name, text in MIMIC3.items():
        table = (
            pd.read_csv(StringIO(text), dtype=str, skipinitialspace=True).iloc[::-1].rename(columns=str.upper)
        )
        full = write(
            f"full/{name}.csv.gz", gzip.compress(table.to_csv(index=False, quoting=1).encode())
        ).parent
    ours, theirs = load_cohort(folder(MIMIC3), outcomes=True), load_cohort(full, outcomes=True)
    assert fingerprint(ours) == fingerprint(theirs) == fingerprint(load_cohort(full))
    assert (ours.dropped, codes_of(ours)) == (theirs.dropped, codes_of(theirs))


@pytest.mark.parametrize("none", ["", "NA"])
def test_labevents_saved_again_by_pandas_or_r_keep_their_admissions(none, folder):
    before = fingerprint(load_cohort(folder(MIMIC3)))
    labs = pd.read_csv(folder(MIMIC3) / "LABEVENTS.csv").to_csv(index=False, na_rep=none)
    assert ",10.0," in labs
    assert fingerprint(load_cohort(folder(MIMIC3 | {"LABEVENTS": labs}))) == before


@pytest.mark.parametrize("hadm_id", [None, 10.0, pd.Categorical(["10"] * 2)])
def test_labevents_in_parquet_may_have_ids_of_any_type(hadm_id, folder, listed):
    source = folder({"admissions": MIMIC3["ADMISSIONS"]})
    labs = {"itemid": 50971, "charttime": pd.to_datetime(["2150-01-02", "2150-01-03"]), "valuenum": [4, 5]}
    pd.DataFrame(labs | {"subject_id": 1, "hadm_id": hadm_id}).to_parquet(source / "labevents.parquet")
    assert listed(load_cohort(source)) == [("10", 0, "K", 4), ("10", 24, "K", 5)]


def test_only_labevents_and_admissions_are_needed(folder):
    cohort = load_cohort(folder({name: MIMIC3[name] for name in ("LABEVENTS", "ADMISSIONS")}), outcomes=True)
    assert (cohort.stays["stay_id"].tolist(), cohort.icu) == (["11", "10"], None)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ADMISSIONS": None}, "the table 'admissions' is missing"),
        ({"LABEVENTS": "subject_id,itemid,valuenum\n1,50971,4"}, "LABEVENTS.csv: no column 'charttime'"),
        ({"LABEVENTS": MIMIC3["LABEVENTS"][:-20]}, "LABEVENTS.csv is truncated"),
        ({"LABEVENTS": "subject_id,itemid,charttime,valuenum"}, "no usable lab results"),
        ({"ADMISSIONS": "subject_id,hadm_id,admittime,dischtime"}, "no usable lab results .outside any stay"),
        (
            {"PATIENTS": MIMIC3["PATIENTS"] + "\n1,M,"},
            "PATIENTS.csv: rows 1 and . under the header have one subject_id",
        ),
        ({"copy/LABEVENTS": MIMIC3["LABEVENTS"]}, "name the folder of one source"),
        ({"clif_labs": "a\n1"}, r"several sources \(mimic, clif\)"),
    ],
)
def test_a_broken_database_is_named(change, cause, folder):
    with pytest.raises(DrawlessError, match=cause):
        load_cohort(folder({name: text for name, text in (MIMIC3 | change).items() if text}))


def test_mimic4_by_hand(write, listed, codes_of):
    write("iv/hosp/patients.csv", "subject_id,gender,anchor_age,anchor_year\n1,M,50,2148")
    write("iv/hosp/diagnoses_icd.csv", "hadm_id,icd_code,icd_version\n10,E871,10\n10,E8788,9")
    write(
        "iv/hosp/admissions.csv",
        """subject_id,hadm_id,admittime,dischtime,admission_type,race
        1,10,2150-01-01 00:00:00,2150-01-05 00:00:00,EW EMER.,HISPANIC/LATINO - CUBAN""",
    )
    labs = write(
        "iv/hosp/labevents.csv",
        """labevent_id,subject_id,hadm_id,itemid,charttime,value,valuenum,comments
        1,1,10,50983,2150-01-02 00:00:00,___,140,"Checked,\ntwice."
        2,1,10,51006,2150-01-02 00:00:00,,,<3*.
        3,1,10,50971,2150-01-02 00:00:00,,,4""",
    )
    cohort = load_cohort(labs.parents[1], outcomes=True)
    assert (cohort.format, listed(cohort)) == ("mimic4", [("10", 0, "Na", 140), ("10", 0, "BUN", 3)])
    assert cohort.stays[["age", "race", "emergency"]].to_numpy().tolist() == [[52, 2, 1]]
    assert codes_of(cohort)["diagnosis"] == ["E87", "E878"]


EICU = {
    "patient": "patientunitstayid,patienthealthsystemstayid,uniquepid,gender,age,hospitaladmitoffset,"
    """unitdischargeoffset,unitadmitsource,hospitaldischargestatus
        1,10,002-1,Female,> 89,-60,600,Emergency Department,Expired
        2,10,002-1,Female,> 89,-1260,60,Floor,Expired""",
    "lab": "patientunitstayid,labresultoffset,labname,labresult,labresulttext,labmeasurenamesystem,"
    """labmeasurenameinterface,labresultrevisedoffset
        1,-60,potassium,6.5,6.5,mmol/L,mmol/L,0
        1,-60,potassium,4.5,4.5,mmol/L,mmol/L,30
        2,0,magnesium,2,2,mg/dL,meq/L,0
        2,0,HCO3,20,20,mmol/L,mmol/L,0""",
    "vitalPeriodic": "patientunitstayid,observationoffset,heartrate\n1,2,80\n1,7,90",
    "diagnosis": 'patientunitstayid,icd9code\n2,"584.9, N17.9"\n1,',
    "medication": "patientunitstayid,drugname\n1,5 ML VIAL : DILTIAZEM HCL 25 MG/5ML IV SOLN",
}


def test_eicu_by_hand(folder, listed, codes_of):
    cohort = load_cohort(folder(EICU), outcomes=True)
    assert (cohort.format, listed(cohort)) == ("eicu", [("10", 0, "K", 4.5), ("10", 21, "Mg", 2)])
    assert listed(cohort, "vitals") == [("10", 2, "heart_rate", 80)]
    facts = cohort.stays[["patient_id", "age", "emergency", "died", "icu_transfer"]]
    assert facts.to_numpy().tolist() == [["002-1", 91, 1, 1, 21]]
    assert cohort.icu.to_numpy().tolist() == [[0, 1, 11], [0, 21, 22]]
    assert cohort.dropped == {"revised later": 1}
    assert [codes_of(cohort)[kind] for kind in ("diagnosis", "drug")] == [["584"], ["diltiazem hcl"]]


def test_text_among_eicus_offsets_is_no_time(folder):
    cohort = load_cohort(folder(EICU | {"lab": EICU["lab"].replace("2,0,mag", "2,x,mag")}))
    assert cohort.dropped["no time"] == 1


def test_clif_by_hand(folder, listed, codes_of):
    tables = {
        "clif_hospitalization": """patient_id,hospitalization_id,age_at_admission,discharge_category
            p,h,40,Expired""",
        "clif_patient": "patient_id,sex_category,race_category,ethnicity_category\np,Male,White,Hispanic",
        "clif_labs": "hospitalization_id,lab_collect_dttm,lab_name,lab_category,lab_value,lab_value_numeric,"
        """reference_unit
            h,2024-03-01 06:00:00+00:00,Platelets,platelet_count,<5,5,10*3/uL\t
            h,2024-03-01 06:00:00+00:00,"Sodium, Whole Blood",sodium,130,130,mmol/L
            h,2024-03-01 06:00:00+00:00,Calcium,calcium_ionized,4.5,4.5,mg/dL
            h,2024-03-01 06:00:00-05:00,Creatinine,creatinine,177,177,umol/L""",
        "clif_vitals": """hospitalization_id,recorded_dttm,vital_category,vital_value
            h,2024-03-01 06:30:00+00:00,temp_c,38""",
        "clif_hospital_diagnosis": "hospitalization_id,diagnosis_code\nh,N17.9",
    }
    cohort = load_cohort(folder(tables), outcomes=True)
    assert (cohort.format, listed(cohort)) == ("clif", [("h", 0, "Plt", 5), ("h", 5, "Cr", 2)])
    assert listed(cohort, "vitals") == [("h", 1, "temperature", 38)]
    assert cohort.stays[["sex", "race", "age", "died"]].to_numpy().tolist() == [[0, 2, 40, 1]]
    assert (cohort.dropped, codes_of(cohort)["diagnosis"]) == ({"blood-gas result": 1}, ["N17"])


ADMITTED = "subject_id,hadm_id,admittime,dischtime\n1,10,2150-01-01,2150-01-09"
LABEVENTS = "subject_id,hadm_id,itemid,charttime,value,valuenum,comments"


def test_mimic_matches_an_admission_on_patient_and_id_together(folder, listed):
    tables = {
        "admissions": f"{ADMITTED}\n2,10,2150-01-01,2150-01-09\n3,30,2150-01-01,2150-01-09",
        "icustays": """subject_id,hadm_id,intime,outtime
            1,10,2150-01-01,2150-01-02
            2,10,2150-01-01,2150-01-03
            3,30,2150-01-01,2150-01-04""",
        "labevents": f"""{LABEVENTS}
            1,10,50971,2150-01-01 00:00:00,,4.1,
            2,10,50971,2150-01-01 00:00:00,,4.2,
            3,30,50971,2150-01-01 00:00:00,,4.3,
            1,30,50971,2150-01-02 00:00:00,,5.1,
            9,30,50971,2150-01-03 00:00:00,,6.9,""",
    }
    cohort = load_cohort(folder(tables))
    assert listed(cohort) == [
        ("1-1", 0, "K", 4.1),
        ("1-1", 24, "K", 5.1),
        ("2-1", 0, "K", 4.2),
        ("30", 0, "K", 4.3),
    ]
    assert (cohort.icu["end"].tolist(), cohort.dropped) == ([24, 48, 72], {"outside any stay": 1})


def test_a_bound_in_mimics_comments_is_read_where_the_value_is_blank_or_hidden(folder, listed):
    labs = f"""{LABEVENTS}
        1,10,51265,2150-01-02 06:00:00,,,<5*.  Checked twice.
        1,10,51265,2150-01-03 06:00:00,___,,<6*.
        1,10,51265,2150-01-04 06:00:00,___,30,<7 were clumped."""
    cohort = load_cohort(folder({"admissions": ADMITTED, "labevents": labs}))
    assert [row[3] for row in listed(cohort)] == [5, 6, 30]


@pytest.mark.parametrize("outcomes", [False, True])
@pytest.mark.parametrize("d_labitems", [{}, {"d_labitems": "itemid,label,fluid\n51009,Vancomycin,Blood"}])
def test_mimic_hands_over_the_tests_that_need_a_needle(d_labitems, outcomes, folder, taken):
    # Vancomycin, INR and a gas's potassium count. Urine sodium, PEEP, MCH, a held tube and a blank do not.
    others = ["51009,{},,9", "51237,{},,1", "50822,{},,4", "51100,{},,40", "50819,{},,5", "51248,{},,30"]
    others += ["50887,{},HOLD,", "51237,{},,"]
    rows = [
        f"1,10,{row.format(f'2150-01-0{day} 06:00:00')},"
        for day, other in enumerate(others, 1)
        for row in ("50971,{},,4", other)
    ]
    tables = {"admissions": ADMITTED, "labevents": "\n".join([LABEVENTS, *rows])}
    cohort = load_cohort(folder(tables | d_labitems), outcomes=outcomes)
    assert taken(cohort) == [{"other blood test"}, {"INR"}, {"other gas test"}, *[set()] * 5]


def test_eicu_hands_over_the_tests_that_need_a_needle(folder, taken):
    others = ["TSH", "Total CO2", "bedside glucose", "urinary sodium", "Vent Rate", "Temperature", "-lymphs"]
    rows = [f"1,{90 * draw},{name},4" for draw, other in enumerate(others) for name in ("potassium", other)]
    labs = "\n".join(["patientunitstayid,labresultoffset,labname,labresult", *rows])
    assert taken(load_cohort(folder(EICU | {"lab": labs}))) == [
        {"other blood test"},
        {"other gas test"},
        *[set()] * 5,
    ]


HOSPITALIZED = "patient_id,hospitalization_id,admission_dttm\np,h,2024-03-01 00:00:00"
CLIF_LABS = "hospitalization_id,lab_collect_dttm,lab_category,lab_value_numeric"


@pytest.mark.parametrize(
    ("column", "blood", "other"),
    [
        ("lab_specimen_category", "plasma_blood", "urine"),
        ("lab_specimen_category", "", "other"),
        ("lab_specimen_name", "SER", "Peritoneal fluid"),
        ("lab_loinc_code", "2160-0", "2161-8"),
        ("lab_name", "CREATININE", "CREATININE URINE"),
    ],
)
def test_clif_leaves_out_other_specimens(column, blood, other, folder, listed):
    labs = f"""{CLIF_LABS},{column}
        h,2024-03-01 06:00:00,creatinine,0.9,{blood}
        h,2024-03-01 14:00:00,creatinine,38,{other}"""
    cohort = load_cohort(folder({"clif_hospitalization": HOSPITALIZED, "clif_labs": labs}))
    assert (listed(cohort), cohort.dropped) == ([("h", 0, "Cr", 0.9)], {"not blood": 1})


def test_clif_hands_over_the_tests_that_need_a_needle(folder, taken):
    others = ["ferritin", "pco2_venous", "glucose_fingerstick", "monocytes_percent"]
    rows = [
        f"h,2024-03-0{day},{name},4" for day, other in enumerate(others, 1) for name in ("potassium", other)
    ]
    cohort = load_cohort(
        folder({"clif_hospitalization": HOSPITALIZED, "clif_labs": "\n".join([CLIF_LABS, *rows])})
    )
    assert taken(cohort) == [{"other blood test"}, {"other gas test"}, set(), set()]


def test_zoned_times_beside_zoneless_ones_are_refused(folder):
    clif = {
        "clif_hospitalization": "patient_id,hospitalization_id\np,h",
        "clif_labs": f"{CLIF_LABS}\nh,2024-03-01 06:00:00-06:00,sodium,140",
        "clif_vitals": """hospitalization_id,recorded_dttm,vital_category,vital_value
            h,2024-03-01 06:00,map,70""",
    }
    cause = "in clif_labs.csv has a time zone, but 'recorded_dttm' in clif_vitals.csv has no time zone"
    with pytest.raises(DrawlessError, match=cause):
        load_cohort(folder(clif))


def test_a_date_of_birth_needs_no_zone(folder):
    zoned = {name: text.replace(":00,", ":00Z,").replace(":00\n", ":00Z\n") for name, text in MIMIC3.items()}
    tables = {name: zoned[name] for name in ("ADMISSIONS", "PATIENTS", "LABEVENTS")}
    assert load_cohort(folder(tables)).stays["age"].tolist() == [91, 91]


LIPASE = {"unit": "U/L", "normal": [10, 60]}
MIMIC_LIPASE = {
    "admissions": ADMITTED,
    "labevents": f"{LABEVENTS}\n1,10,50956,2150-01-02,,77,\n1,10,50844,2150-01-03,,900,",
    "d_labitems": "itemid,label,fluid,loinc_code\n50956,Lipase,Blood,3040-3\n50844,Lipase,Ascites,",
}
EICU_LIPASE = EICU | {"lab": "patientunitstayid,labresultoffset,labname,labresult\n1,0,lipase,77"}
CLIF_LIPASE = {
    "clif_hospitalization": HOSPITALIZED,
    "clif_labs": f"{CLIF_LABS},lab_name,lab_loinc_code\nh,2024-03-01,,77,LIPASE,3040-3",
}


@pytest.mark.parametrize(
    ("tables", "found_by"),
    [
        (MIMIC_LIPASE, {"ids": {"mimic": "50956"}}),
        (MIMIC_LIPASE, {"spellings": "lipase"}),
        (MIMIC_LIPASE, {"loinc": "3040-3"}),
        (EICU_LIPASE, {"ids": {"eicu": "lipase"}}),
        (EICU_LIPASE, {"spellings": "LIPASE"}),
        (CLIF_LIPASE, {"spellings": "lipase"}),
        (CLIF_LIPASE, {"loinc": "3040-3"}),
    ],
)
def test_a_users_own_lab_is_found(tables, found_by, folder, listed):
    cohort = load_cohort(DataSettings(path=folder(tables), add_labs={"Lip": LIPASE | found_by}))
    assert [row[2:] for row in listed(cohort)] == [("Lip", 77)]


@pytest.mark.parametrize(
    "tables",
    [
        {"ICUSTAYS": "hadm_id,intime,outtime"} | {name: MIMIC3[name] for name in ("LABEVENTS", "ADMISSIONS")},
        {
            "clif_hospitalization": HOSPITALIZED,
            "clif_labs": f"{CLIF_LABS}\nh,2024-03-01,sodium,140",
            "clif_adt": "hospitalization_id,in_dttm,out_dttm,location_category\nh,2024-03-01,2024-03-02,ward",
        },
    ],
)
def test_a_source_without_icu_time_keeps_its_stays(tables, folder):
    cohort = load_cohort(folder(tables), outcomes=True)
    assert cohort.icu is None
    assert "admission without ICU time" not in cohort.dropped
