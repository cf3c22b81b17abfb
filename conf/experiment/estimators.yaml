# @package _global_
defaults:
  - /learning@study.compared.persistent: persistent
  - /learning@study.compared.exact: exact
  - /learning@study.compared.classic: classic
  - /learning@study.compared.classic_to_equilibrium: classic

replicas: 3
study:
  _target_: bmjax.experiments.studies.costs.estimators
  compared:
    exact: { steps: 150 }
    classic: { steps: 3000, tolerance: null }
    classic_to_equilibrium:
      steps: 300
      tolerance: null
      estimator: { until_equilibrium: true }
