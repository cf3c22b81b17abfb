# For architecture.hidden=0.
defaults:
  - /shared@_here_: learning
  - _self_

steps: 2000
estimator:
  _target_: bmjax.estimators.pseudolikelihood
l2: 0.001
