_target_: bmjax.experiments.components.recordings.mat
train: ???
array: null
unit_axis: ???
