_target_: bmjax.experiments.components.architectures.restricted
hidden: 16
scale: 0.1
