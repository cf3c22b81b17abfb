_target_: bmjax.experiments.components.architectures.masked
mask: ???
scale: 0.1
