defaults:
  - /shared@_here_: learning
  - _self_

estimator:
  _target_: bmjax.estimators.persistent
  chains: 256
  cycles: 5
  temperature: 1.0
  order: sequential
  uniform_rows: 0.0
weight_decay: 0.008
watch_mixing: true
