# The built-in run `pretrained`. `make pretrained DATA=folder` runs this in a folder of the open data.
data: [physionet2012, physionet2019-a, physionet2019-b, mimic3-demo]
audit: false
learn_labs: [Hct, Glucose, INR, PTT, Lactate, Albumin, Bilirubin, ALT, AST, ALP]
fit_folds: [forecaster]
risk: {wrong_calls: null, important_hidden: 0.05, new_criticals_hidden: 0.05}
predictors:
  forecaster:
    policies: [threshold, one-step]
  lstm: {}
policies:
  one-step: {objective: harm}
