# Where planning pays: two draws are allowed after a stay's first, and the aim is to hide the least harm.
extends: benchmark
benchmark:
  tasks:
    budget:
      policies: [ppo, ppo-myopic, threshold, threshold-fixed, threshold-timed, first-come, random]
      raw_policies: []
    constrained: false
    reduction: false
