# The protocol of Ackley, Hinton and Sejnowski (1985).
defaults:
  - /shared@_here_: learning
  - _self_

estimator:
  _target_: bmjax.experiments.components.schedules.annealed
  schedule:
    _target_: bmjax.experiments.components.schedules.table
    stages: [[20, 2], [15, 2], [12, 2], [10, 4]]
  repeats: 2
  count_cycles: 10
  order: random
  until_equilibrium: false
optimizer: sign_sgd
rate: 2.0
decay: constant
batch_size: null
centre: false
start: zero
noise: [0.15, 0.05]
