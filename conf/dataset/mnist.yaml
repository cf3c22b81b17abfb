_target_: bmjax.experiments.components.datasets.mnist
pixels: thresholded
