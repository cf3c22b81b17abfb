_target_: bmjax.experiments.components.datasets.density
name: mushrooms
inputs: null
