# The protocol of Ackley, Hinton and Sejnowski (1985).
defaults:
  - classic
  - _self_

estimator:
  schedule:
    _target_: bmjax.experiments.components.schedules.table
    stages: [[20, 2], [15, 2], [12, 2], [10, 4]]
  repeats: 2
optimizer: sign_sgd
rate: 2.0
start: zero
noise: [0.15, 0.05]
tolerance: null
