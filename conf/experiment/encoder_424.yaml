# @package _global_
defaults:
  - override /architecture: encoder
  - override /dataset: encoder
  - override /learning: encoder

learning:
  steps: 1810
tracking:
  every: 10
measures:
  codes:
    _target_: bmjax.experiments.components.measures.codes
    apart: 1
