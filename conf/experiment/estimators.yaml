# @package _global_
# The keys `dataset` and `architecture` are the easy data and the fully connected machine.
defaults:
  - costs
  - /architecture@study.architectures.restricted: restricted
  - _self_
  - /dataset@study.datasets.clustered: clusters
  - /learning@study.compared.automatic: automatic
  - override /dataset: noisy_bars

replicas: 5
evaluation:
  effort: 0.1
study:
  _target_: bmjax.experiments.studies.comparison.comparison
  skipped: [mean_field, exact, classic, classic_to_equilibrium]
  datasets:
    easy: ${dataset}
  architectures:
    completion: ${architecture}
  shares: [0.01, 0.03, 0.1, 0.3]
  clock: wall
