_target_: bmjax.experiments.components.architectures.semi_restricted
hidden: 16
scale: 0.1
codes: false
