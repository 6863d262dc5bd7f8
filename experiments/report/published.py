"""The paper's own figures, which are from all of MIMIC-III."""

import pandas as pd

SOURCE = "published (other data)"
FLOW = pd.DataFrame(
    [{"rule": "published (other data: all of MIMIC-III)", "patients": 38_773, "results": 4_570_709}]
)
MOST_OMITTED = ("Hgb", "Plt", "Mg")
LITTLE = 0.007
"""The paper calls a difference in accuracy of under 0.7 points little."""

RATES = (
    *("reduction", "transitions_checked", "transition_accuracy", "accuracy"),
    *("prevalence", "npv", "ppv", "sensitivity", "specificity"),
)
TABLE_3 = pd.DataFrame(
    [
        (0.05, 0.20, 43_351, 0.9953, 5.26, 99.91, 99.71, 99.67, 81.85, 99.25, 99.77, 99.83, 98.96),
        (0.10, 0.36, 86_441, 0.9952, 10.50, 99.65, 99.45, 99.38, 69.28, 98.88, 99.60, 99.50, 99.10),
        (0.15, 0.46, 120_750, 0.9928, 14.66, 99.15, 99.61, 98.94, 62.24, 98.26, 99.35, 98.94, 98.94),
        (0.20, 0.56, 166_867, 0.9885, 20.26, 98.10, 98.48, 98.27, 55.12, 97.39, 99.01, 97.84, 98.80),
        (0.25, 0.62, 206_092, 0.9830, 25.03, 96.63, 97.82, 97.45, 50.93, 96.40, 98.50, 96.46, 98.48),
        (0.30, 0.66, 239_628, 0.9779, 29.10, 95.22, 97.35, 96.79, 48.02, 95.64, 98.12, 95.14, 98.31),
        (0.50, 0.76, 387_821, 0.9447, 47.10, 82.58, 94.11, 92.36, 41.68, 90.82, 94.88, 86.33, 96.67),
    ],
    columns=["target", "setting", "omitted_results", "auc", *RATES],
)
TABLE_3[list(RATES)] /= 100
