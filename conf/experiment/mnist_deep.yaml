# @package _global_
defaults:
  - override /architecture: deep
  - override /dataset: mnist
  - override /learning: mean_field

architecture:
  hidden: [500, 1000]
  scale: 0.01
learning:
  steps: 12000
  estimator: { chains: 96, cycles: 3, iterations: 5 }
  batch_size: 96
  optimizer: bmjax.experiments.components.optimizers.blockwise_adam
  optimizer_options: { factors: { "hidden1:hidden2": 0.1 } }
  rate: 0.004
  weight_decay: 0.0
  l2: 0.0001
evaluation:
  chains: 128
  effort: 6.0
