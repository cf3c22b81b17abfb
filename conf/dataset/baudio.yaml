_target_: bmjax.experiments.components.datasets.density
name: baudio
inputs: null
