defaults:
  - /shared@_here_: learning
  - _self_

estimator:
  _target_: bmjax.estimators.tempered
  chains: 64
  cycles: 1
  rungs: 8
  hottest: 4.0
  temperature: 1.0
  order: sequential
weight_decay: 0.002
watch_mixing: true
