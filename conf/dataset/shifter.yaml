_target_: bmjax.experiments.components.datasets.shifter
bits: 8
inputs: 16
