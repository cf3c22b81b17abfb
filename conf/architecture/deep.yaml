_target_: bmjax.experiments.components.architectures.deep
hidden: [16, 8]
scale: 0.1
