_target_: bmjax.experiments.components.datasets.density
name: dna
inputs: null
