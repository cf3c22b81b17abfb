# @package _global_
# For any table of zeros and ones: add dataset=NAME, or dataset=file dataset.train=PATH.
defaults:
  - override /architecture: semi_restricted
  - override /learning: tempered

architecture:
  codes: true
  scale: 0.3 # smaller weights are cleared by the penalty before they find a use
learning:
  steps: 25000
  estimator: { chains: 128, rungs: 4, hottest: 2.0 }
  rate: 0.02
  weight_decay: 0.0
  l1_reach: 1.0
search:
  trials: 8
  share: 0.15
  work: 1.6e+9
  axes:
    penalty: { key: learning.l1, values: [0.00003, 0.0001, 0.0003, 0.001, 0.004, 0.012] }
    size: { key: architecture.hidden, values: [8, 32, 128] }
    smoothness: { key: learning.l2, values: [0.00001, 0.0001] }
