_target_: bmjax.experiments.components.datasets.encoder
size: 4
