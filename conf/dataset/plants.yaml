_target_: bmjax.experiments.components.datasets.density
name: plants
inputs: null
