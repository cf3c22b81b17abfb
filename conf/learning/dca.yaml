# bmjax.families.fit has the same settings.
defaults:
  - /shared@_here_: learning
  - _self_

# Unless steps is set, there are this many for each column, from 300 to 1,000 in all.
steps: null
steps_per_unit: 5
# Equilibrium needs many cycles of each chain, more than it needs many chains.
estimator:
  _target_: bmjax.estimators.persistent
  chains: 256
  cycles: 25
  uniform_rows: 1.0
# With a smaller eps, rare pairs' weights change faster than the chains follow, and fresh chains fit badly.
optimizer_options: { b1: 0.5, b2: 0.95, eps: 0.01 }
# The more pairs there are, the further a step moves the energy, so long sequences need a lower rate.
full_rate_units: 85
# The prior on each weight is this over the square root of the columns, unless weight_prior is set.
field_prior: 1.8
averaging: 0.98
# The fit is measured, and all the steps are made: the last ones bring the chains to equilibrium.
target_fit: 1.0
