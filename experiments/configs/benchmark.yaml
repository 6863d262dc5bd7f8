# The frozen protocol: stock agents, ours and tuned heuristics on each task. It needs the `benchmark` extra.
study: benchmark
seeds: 3
benchmark:
  tasks:
    budget:
      env: LabBudget-v0
      reference: threshold
      policies: [ppo, ppo-myopic, threshold, threshold-fixed, threshold-timed, first-come, random,
                 stock-ppo, stock-a2c, stock-dqn, stock-recurrent, stock-maskable]
      raw_policies: [stock-ppo, stock-a2c, stock-dqn, stock-recurrent, stock-maskable]
    constrained:
      # No stock agent knows of a cost limit.
      env: SafeLabReduction-v0
      reference: one-step
      policies: [ppo-lagrangian, one-step, threshold-important, random]
    reduction:
      # DQN takes no action by lab, and RecurrentPPO only a MultiDiscrete one.
      env: LabReduction-v0
      options: {multi_discrete: true}
      reference: one-step
      policies: [ppo-by-lab, one-step, random, stock-ppo, stock-a2c, stock-recurrent, stock-maskable]
      raw_policies: [stock-ppo, stock-a2c, stock-recurrent, stock-maskable]
policies:
  ppo: {kind: "drawless.agents.sb3.budget:BudgetPpo"}
  ppo-myopic: {kind: "drawless.agents.sb3.budget:BudgetPpo", gamma: 0}
  ppo-lagrangian: {kind: "drawless.agents.sb3.lagrangian:LagrangianPpo"}
  ppo-by-lab: {kind: ppo, steps: 100000, checkpoints: 4}
  threshold: {kind: "drawless.agents.baselines.task_thresholds:AllowanceThreshold"}
  threshold-fixed: {kind: "drawless.agents.baselines.task_thresholds:AllowanceThreshold", exponents: [0]}
  threshold-timed:
    kind: "drawless.agents.baselines.task_thresholds:AllowanceThreshold"
    exponents: [1, 2, 3]
    growths: [0, 0.5, 1, 2]
  threshold-important: {kind: "drawless.agents.baselines.task_thresholds:ImportanceThreshold"}
  first-come: {kind: check-all}
  stock-ppo: &stock
    kind: "drawless.agents.sb3.stock:StockAgent"
    model: PPO
    algorithm: &ppo {n_steps: 16, batch_size: 256, n_epochs: 2, learning_rate: 0.003, gae_lambda: 0.7, ent_coef: 0.01}
  stock-maskable: {<<: *stock, model: MaskablePPO}
  stock-recurrent:
    <<: *stock
    model: RecurrentPPO
    algorithm: {<<: *ppo, policy_kwargs: {lstm_hidden_size: 32}}
  stock-a2c: {<<: *stock, model: A2C, algorithm: {learning_rate: 0.003, ent_coef: 0.01}}
  stock-dqn:
    <<: *stock
    model: DQN
    algorithm: {buffer_size: 100000, batch_size: 256, train_freq: 1, learning_rate: 0.001, target_update_interval: 5000}
