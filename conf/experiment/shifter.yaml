# @package _global_
defaults:
  - override /architecture: input_output
  - override /dataset: shifter

architecture:
  hidden: 24
learning:
  steps: 4000
measures:
  valid: &recall
    _target_: bmjax.experiments.components.measures.recall
    split: valid
    given: [[0, 16]]
    repeats: 4
    start: 4.0
    stop: 0.25
    cycles: 200
  test:
    <<: *recall
    split: test
