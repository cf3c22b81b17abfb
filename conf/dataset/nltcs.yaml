_target_: bmjax.experiments.components.datasets.density
name: nltcs
inputs: null
