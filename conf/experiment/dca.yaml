# @package _global_
# A protein or RNA family: add dataset.train=ALIGNMENT, and for the precision dataset.structure=PDB.
defaults:
  - override /architecture: completion
  - override /dataset: file
  - override /learning: dca

architecture:
  hidden: 0
  scale: 0.0
contacts:
  pseudocount: 0.5
  smoothing: 1.0
  # With steps, a second fit under this prior is scored in place of the model.
  steps: 0
  chains: 1000
  cycles: 4
  weight_prior: 0.15
checkpoint_seconds: 120
evaluation:
  effort: 4.0
tracking:
  every: 25
