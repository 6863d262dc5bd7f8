# The built-in run `pretrained`. `make pretrained DATA=folder` runs this in a folder of the open data.
data:
  path: [physionet2012, mimic3-demo, physionet2019-a, physionet2019-b]
  # These are kept for judging it, and PhysioNet 2019 holds a few of their patients.
  without_patients_of: [mimic4-demo, eicu-hourly, eicu-demo]
audit: false
learn_labs: [Hct, Glucose, INR, PTT, Lactate, Albumin, Bilirubin, ALT, AST, ALP]
fit_folds: [forecaster]
risk: {wrong_calls: null, important_hidden: 0.05, new_criticals_hidden: 0.05}
predictors:
  forecaster:
    policies: [threshold, one-step]
    units: 72
    components: 4
    lab_dropout: 0.05
    training: {learning_rate: 0.006, batch_size: 192, weight_decay: 0.2, epochs: 36, patience: 5}
  lstm: {}
policies:
  one-step: {objective: harm}
