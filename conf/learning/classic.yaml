# The procedure as first written: anneal both phases afresh, count, and add rate × (p⁺ - p⁻).
steps: 1000
estimator:
  _target_: bmjax.experiments.components.schedules.annealed
  schedule: ${schedule}
  repeats: 4
  count_cycles: 10
  order: random
  until_equilibrium: false
optimizer: sgd
optimizer_options: {}
weight_decay: 0.0
hidden_bias_decay: 0.0
rate: 0.5
decay: constant
l2: 0.0
batch_size: null
centre: false
start: built
noise: [0.0, 0.0]
tolerance: 0.001
