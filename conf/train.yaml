defaults:
  - _self_
  - launch
  - architecture: completion
  - dataset: bars_and_stripes
  - schedule: geometric
  - learning: automatic
  - tracking: wandb
  - experiment: null

init: null
seed: 0
replicas: 1
checkpoint_seconds: 30
measures: {}
study: null
search: null
contacts: null
pretraining: null
evaluation:
  chains: 256
  steps: null
  effort: 1.0
