_target_: bmjax.experiments.components.architectures.encoder
hidden: 2
scale: 0.1
