_target_: bmjax.experiments.components.datasets.parity
bits: 4
inputs: ${.bits}
