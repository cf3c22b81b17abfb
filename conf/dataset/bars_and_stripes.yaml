_target_: bmjax.experiments.components.datasets.bars_and_stripes
side: 4
inputs: null
