"""The papers that reports name. A report cites each in full, since it may be read without the manual."""

LAB_REDUCTION = (
    'Yu, Li, Bernstam and Jiang, "A deep learning solution to recommend laboratory reduction strategies in '
    'ICU", Int J Med Inform 144:104282, 2020'
)
SELF_FEEDING = "Yu, Zhang, Bernstam and Jiang, J Biomed Inform 104:103394, 2020"
CUMULATIVE_MEAN = (
    'Dervishi, "Cumulative Mean of the Laboratory Tests on Risk Prediction Model for Adult Intensive Care '
    'Patients", Austin J Biotechnol Bioeng 4(3):1081, 2017'
)
DAILY_MORTALITY = (
    '"Early Prediction of Patient Mortality Based on Routine Laboratory Tests and Predictive Models in '
    'Critically Ill Patients"'
)
DETERIORATION = (
    '"Prediction of Clinical Deterioration in Hospitalized Adult Patients with Hematologic Malignancies '
    'Using a Neural Network Model"'
)
ORDERS = '"Deep into Laboratory: An Artificial Intelligence Approach to Recommend Laboratory Tests"'
VIEWS = "Prytherch and others, Resuscitation 81:932, 2010"
BETTING = "Ming, Shen and Wang, arXiv:2603.10329, 2026"
