# @package _global_
defaults:
  - override /architecture: completion
  - override /dataset: digits

architecture:
  hidden: 32
learning:
  steps: 3000
