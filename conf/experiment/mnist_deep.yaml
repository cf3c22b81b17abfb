# @package _global_
defaults:
  - /learning@pretraining: persistent
  - override /architecture: deep
  - override /dataset: mnist
  - override /learning: mean_field

architecture:
  hidden: [500, 1000]
  scale: 0.01
# The first layer learns as in mnist_rbm.
pretraining:
  steps: 100000
  estimator: { chains: 96, cycles: 8 }
  batch_size: 96
  rate: 0.003
  weight_decay: 0.0
  l2: 0.0003
learning:
  steps: 12000
  estimator: { chains: 96, cycles: 5, iterations: 3 }
  batch_size: 96
  optimizer: bmjax.experiments.components.optimizers.blockwise_adam
  optimizer_options: { factors: { "hidden1:hidden2": 3.0 } }
  rate: 0.001
  weight_decay: 0.0
  l2: 0.0002
evaluation:
  chains: 128
  effort: 6.0
