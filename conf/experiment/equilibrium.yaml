# @package _global_
study:
  _target_: bmjax.experiments.studies.spin_glasses.equilibrium
  units: 8
  chains: 50000
  temperatures: [5, 3.5, 2.5, 1.8, 1.3, 1, 0.8, 0.6, 0.45, 0.33, 0.25]
