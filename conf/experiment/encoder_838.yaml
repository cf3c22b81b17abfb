# @package _global_
defaults:
  - encoder_424

dataset:
  size: 8
architecture:
  hidden: 3
learning:
  steps: 4000
  noise: [0.15, 0.02]
tracking:
  every: 20
