_target_: bmjax.experiments.components.datasets.clusters
patterns: 4
bits: 64
noise: 0.1
rows: 4000
inputs: null
