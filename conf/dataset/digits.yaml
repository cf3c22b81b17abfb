_target_: bmjax.experiments.components.datasets.digits
inputs: null
pixels: binary
