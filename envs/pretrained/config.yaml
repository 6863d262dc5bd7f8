study: reduction
data:
  path: null
  synthetic_patients: 2000
  adults: true
  emergency_only: false
  icu_only: false
  without_patients_of: []
  ranges: {}
  add_labs: {}
  panels: {}
  patients: null
  columns: {patient_id: null, stay_id: null, time: null, date: null, time_unit: null,
    result_time: null, lab: null, loinc: null, value: null, unit: null, operator: null,
    status: null, specimen: null, order: null, sex: null, age: null, birth_date: null,
    race: null, emergency: null, died: null}
  labs: {}
  units: {}
  day_first: null
  time_zone: null
seed: 0
seeds: 1
device: cpu
workers: null
cluster: null
decisions: false
actions: labs
max_draws: null
reward:
  saved: 1.0
  wrong_call: 5.0
  sharp_change: 5.0
  critical: 25.0
  value_error: 0.5
  missed_transition: 0.0
  action_limit: 5.0
  draw_avoided: 0.0
  labs: {}
guards:
  never_seen: true
  last_critical: true
  stale_hours: 48.0
  beyond_action: true
  moving: true
  always_check: []
target_reduction: 0.2
target_metric: reduction
risk: {wrong_calls: null, new_criticals_hidden: 0.05, changes_hidden: null, important_hidden: 0.05,
  confidence: 0.95}
threshold_step: null
savings:
  currency: USD
  prices: {basic: 8.5, calcium: 5.0, magnesium: 6.5, phosphate: 4.5, blood count: 6.5,
    coagulation: 10.0, liver: 8.0, lactate: 11.5, comprehensive: 10.5}
  tubes:
    chemistry:
      panels: [basic, calcium, magnesium, phosphate, liver]
      millilitres: 5.0
    haematology:
      panels: [blood count]
      millilitres: 4.0
    citrate:
      panels: [coagulation]
      millilitres: 3.0
    blood gas:
      panels: [lactate]
      millilitres: 2.0
audit: false
folds: 2
fit_folds: [forecaster]
start_from: null
fine_tune: true
learn_labs: [Hct, Glucose, INR, PTT, Lactate, Albumin, Bilirubin, ALT, AST, ALP]
training: {}
predictors:
  forecaster:
    kind: forecaster
    base: null
    policies: [threshold, one-step]
    guarded: [threshold, one-step]
    reward:
      saved: 1.0
      wrong_call: 5.0
      sharp_change: 5.0
      critical: 25.0
      value_error: 0.5
      missed_transition: 0.0
      action_limit: 5.0
      draw_avoided: 0.0
      labs: {}
    train_frontier: false
    necessity: cost
    caution: 1.2
    coming_draw: true
    inputs: [vitals, other_labs, clock]
    units: 72
    head_units: 32
    components: 4
    hidden_share: 0.7
    lab_dropout: 0.05
    input_dropout: 0.2
    panel_share: 0.5
    dropout: 0.2
    fine_tuning_rate: 0.1
    training: {learning_rate: 0.006, batch_size: 192, epochs: 36, patience: 5, weight_decay: 0.2,
      averaging: 0.25}
  lstm:
    kind: lstm
    base: null
    policies: [threshold]
    guarded: []
    reward:
      saved: 1.0
      wrong_call: 5.0
      sharp_change: 5.0
      critical: 25.0
      value_error: 0.5
      missed_transition: 0.0
      action_limit: 5.0
      draw_avoided: 0.0
      labs: {}
    train_frontier: false
    inputs: [time, demographics]
    corruption: 0.05
    units: 60
    head_units: 128
    max_vital_hours: 200
    training: {learning_rate: 0.003, batch_size: 64, epochs: 200, patience: 6, weight_decay: 0.25,
      averaging: 0.25}
policies:
  threshold: {kind: threshold}
  one-step:
    kind: one-step
    objective: harm
    harm: {action_limit: 5.0, sharp_change: 5.0, critical: 25.0}
    bonus: {tube: 0.1, needle: 0.5}
provenance:
  format: 2
  versions:
    drawless: '0.2.0'
    gymnasium: '1.4.0'
    lightgbm: '4.7.0'
    numpy: '2.4.6'
    pandas: '3.1.2'
    scikit-learn: '1.9.1'
    stable-baselines3: '2.9.2'
    torch: '2.13.0+cpu'
  source: physionet2012 + mimic3 + physionet2019
  fingerprint: '93b0f18b909dd180'
  results: 900163
  labs: [Na, K, Cl, HCO3, BUN, Cr, Ca, Mg, PO4, Hgb, Plt, WBC, Hct]
  trained_on: physionet2012 + mimic3 + physionet2019
  usual_gap_hours: 6.0
  evaluates: null
  split: test
  outcomes: '4d89509136d5a7bf'
  unlearned_labs: []
  stand_in: null
  fitted_patients_left_out: 0
  fitted_patients_judged: 0
  fitted_patients_unknown: false
  fitted_on: [physionet2012, mimic3-demo, physionet2019-a, physionet2019-b]
  portable: true
