_target_: bmjax.experiments.components.datasets.file
train: ???
valid: null
test: null
inputs: null
categories: null
