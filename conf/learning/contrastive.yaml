defaults:
  - /shared@_here_: learning
  - _self_

estimator:
  _target_: bmjax.estimators.contrastive
  cycles: 5
  temperature: 1.0
rate: 0.01
weight_decay: 0.008
