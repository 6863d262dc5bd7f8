# Which whole panels a hospital could stop, what that saves, and what it would miss. Nothing is trained.
study: stewardship
start_from: pretrained
fine_tune: false
folds: 5
actions: panels
target_metric: panels_avoided
target_reduction: 0.25
risk: {wrong_calls: null, important_hidden: 0.05, new_criticals_hidden: 0.05}
audit: false
predictors:
  forecaster:
    policies: [one-step, rules, retest-interval, two-normals, random]
    guarded: [one-step, rules]
  lstm:
    policies: [threshold]
policies:
  one-step: {objective: harm}
