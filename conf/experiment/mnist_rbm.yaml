# @package _global_
defaults:
  - override /architecture: restricted
  - override /dataset: mnist
  - override /learning: persistent

architecture:
  hidden: 500
  scale: 0.01
learning:
  steps: 100000
  estimator: { chains: 96, cycles: 8 }
  batch_size: 96
  rate: 0.003
  weight_decay: 0.0
  l2: 0.0003
evaluation:
  chains: 128
  effort: 6.0
