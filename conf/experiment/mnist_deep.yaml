# @package _global_
defaults:
  - /learning@pretraining: persistent
  - override /architecture: deep
  - override /dataset: mnist
  - override /learning: persistent

architecture:
  hidden: [500, 500]
  scale: 0.01
# The first layer learns as in mnist_rbm.
pretraining:
  steps: 100000
  estimator: { chains: 96, cycles: 8 }
  batch_size: 96
  rate: 0.003
  weight_decay: 0.0
  l2: 0.0003
# The clamped phase is sampled. Mean field is poor for units that are tied as closely as these.
learning:
  steps: 60000
  estimator: { chains: 96, cycles: 5 }
  batch_size: 96
  optimizer: bmjax.experiments.components.optimizers.blockwise_adam
  optimizer_options: { factors: { "visible:hidden1": 0.7, "hidden1:hidden2": 1.0 } }
  rate: 0.002
  weight_decay: 0.0
  l2: 0.0002
evaluation:
  chains: 128
  effort: 6.0
