defaults:
  - /shared@_here_: learning
  - _self_

steps: 400
estimator:
  _target_: bmjax.estimators.persistent
  chains: 1000
  cycles: 10
  uniform_rows: 1.0
# With a smaller eps the weights of rare pairs outrun the chains, and fresh chains fit badly.
optimizer_options: { b1: 0.5, b2: 0.95, eps: 0.01 }
# A step moves the energy further the more pairs there are, and a long family would overshoot.
full_rate_units: 85
weight_prior: 0.3
averaging: 0.9
target_fit: 0.975
