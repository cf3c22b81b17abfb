_target_: bmjax.experiments.components.datasets.noisy_bars
side: 4
noise: 0.05
rows: 4000
inputs: null
