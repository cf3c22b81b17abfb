defaults:
  - /shared@_here_: learning
  - _self_

estimator:
  _target_: bmjax.estimators.mean_field
  chains: 256
  cycles: 5
  iterations: 10
  temperature: 1.0
rate: 0.01
weight_decay: 0.008
watch_mixing: true
