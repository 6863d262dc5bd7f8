# The most tests saved within a limit on the important results hidden: a Lagrangian PPO against tuned thresholds.
extends: benchmark
benchmark:
  tasks: {budget: false, reduction: false}
