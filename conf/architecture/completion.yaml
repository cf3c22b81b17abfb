_target_: bmjax.experiments.components.architectures.completion
hidden: 8
scale: 0.1
