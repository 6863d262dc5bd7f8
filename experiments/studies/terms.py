"""The last section of each companion report, which explains the methods and measures that it names."""

from ..report import citations
from ..report.page import Section, Terms

_SHARED = {
    "AUROC": "The area under the ROC curve: the chance that a case scores higher than a non-case. A guess "
    "has 0.5, and a perfect model 1.",
    "95% interval": "From a bootstrap over the test patients, who chose nothing. A difference is clear if "
    "its interval does not hold zero.",
}
_ALARMS = {
    "sensitivity, specificity": "The share of the cases that score at least the cut-off, and the share of "
    "the others that score less.",
}
MORTALITY = {
    "published equation": f"The logistic equation of {citations.CUMULATIVE_MEAN}. It reads age and each "
    "lab's cumulative mean, which is the mean of its results so far. Its five risk levels are that paper's "
    "too.",
    "refitted equation": "An equation of the same kind, whose variables and weights were chosen on the "
    "patients who are not tested here.",
    "boosted trees": "LightGBM's decision trees, on summaries of all the labs and vitals.",
    "day 1, day 2, ...": "The best of many models that read one day's labs, as in "
    f"{citations.DAILY_MORTALITY}.",
    "learners": "A decision tree, a logistic regression and a random forest. A boosted one is AdaBoost on "
    "many such models, and a bagged one is their mean over resamples.",
    "rankings": "Ways to order the features by what each says of death: the gain ratio and the fall in Gini "
    "impurity at its best cut, its correlation, Welch's t-test, and ReliefF, which compares similar stays.",
    "AUPRC": "The area under the curve of precision (alarms that are right) against recall (deaths that are "
    "found). A guess scores the share who died.",
    **_ALARMS,
    "odds ratio": "The factor by which the odds of death grow with one unit, or one standard deviation (SD). "
    "A Wald interval comes from the fit's standard error.",
    "Hosmer-Lemeshow": "A test that compares the predicted with the observed deaths, in bands of risk. Its p "
    "is the chance of so large a gap if the risks were right.",
}
DETERIORATION = {
    "network": f"A neural network with one hidden layer, after {citations.DETERIORATION}. It reads age, sex, "
    "five vitals and up to ten labs.",
    "ViEWS": f"The VitalPAC early warning score ({citations.VIEWS}), which adds up points for abnormal vital "
    "signs. Its points for a pulse of 40 or less and a systolic pressure of 250 or more have not been "
    "checked against that paper. The best-case ViEWS, if shown, adds points for the outcome itself.",
    "boosted trees": "LightGBM's decision trees, on all the labs and the vitals' recent course.",
    "the clock alone": "The hours since a record's first vitals, used as a score.",
    "case, notice": "An hour is a case if the event follows within the span that the answer gives. The "
    "notice is the start of that span.",
    **_ALARMS,
    "PPV, NPV": "The share of the alarms that are cases, and of the quiet hours that are not. Both depend on "
    "the prevalence, which is the share of the hours that are cases.",
    "F1": "The harmonic mean of PPV and sensitivity.",
}
ORDERS = {
    "network": "A neural network with three hidden layers and one output for each test, after "
    f"{citations.ORDERS}.",
    "frequency": "The baseline, which gives every stay the tests that are commonest among training stays.",
    "macro, micro": "A macro score is the mean of each test's own. A micro score pools all tests.",
    "precision, recall": "The share of the recommended tests that were ordered, and of the ordered tests "
    "that were recommended. F1 is their harmonic mean. A test is recommended from the cut-off on.",
    "average precision": "For each ordered test, the share of the tests ranked at least as high that were "
    "ordered too, averaged over a stay's tests and then over the stays.",
    "Hamming loss": "The share of all pairs of a stay and a test that were called wrongly.",
}


def methods_section(terms: dict[str, str]) -> Section:
    """Make the section from one study's terms, and those that all studies share."""
    return Section("Methods and terms", [Terms(terms | _SHARED)])
