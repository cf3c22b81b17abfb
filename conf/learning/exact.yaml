defaults:
  - /shared@_here_: learning
  - _self_

steps: 300
estimator:
  _target_: bmjax.estimators.exact
  temperature: 1.0
rate: 0.2
