# @package _global_
# Pseudolikelihood is left out: it cannot learn a machine with linked hidden units.
defaults:
  - /learning@study.compared.contrastive: contrastive
  - /learning@study.compared.persistent: persistent
  - /learning@study.compared.tempered: tempered
  - /learning@study.compared.mean_field: mean_field
  - /learning@study.compared.exact: exact
  - /learning@study.compared.classic: classic
  - /learning@study.compared.classic_to_equilibrium: classic

replicas: 3
study:
  _target_: bmjax.experiments.studies.costs.estimators
  compared:
    exact: { steps: 100 }
    classic: { steps: 2000, tolerance: null }
    classic_to_equilibrium: { steps: 60, tolerance: null, estimator: { until_equilibrium: true } }
