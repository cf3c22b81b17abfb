# @package _global_
# For any table of zeros and ones: add dataset=NAME, or dataset=file dataset.train=PATH.
defaults:
  - override /architecture: semi_restricted
  - override /learning: tempered

architecture:
  codes: true
  scale: 0.1
learning:
  steps: 16000
  estimator: { chains: 128, rungs: 4, hottest: 2.0 }
  rate: 0.02
  weight_decay: 0.0
  pseudocount: 1.0
  l1_reach: 1.0
search:
  trials: 9
  share: 0.15
  work: 1.1e+9
  axes:
    penalty:
      - learning.l1: 0.00003
      - learning.l1: 0.0001
      - learning.l1: 0.0003
      - learning.l1: 0.001
      - learning.l1: 0.004
      - learning.l1: 0.012
      - learning.l1: 0.04
    chains:
      - learning.estimator: ${learning.estimator}
      - learning.estimator: { _target_: bmjax.estimators.persistent, chains: 256, cycles: 8 }
    smoothness:
      - learning.l2: 0.00001
      - learning.l2: 0.0001
    size: # A few units need large first weights, or the penalty clears them before they are useful.
      - { architecture.hidden: 8, architecture.scale: 0.3 }
      - { architecture.hidden: 32, architecture.scale: 0.3 }
      - { architecture.hidden: 128, architecture.scale: 0.05 }
    sharpness: # Large weights and weak penalties help only together, so they share an axis.
      - architecture.scale: 1.0
        learning.l1: 0.0001
        learning.l2: 0.0
        learning.estimator: ${learning.estimator} # Plain chains stick among such weights.
      - {}
