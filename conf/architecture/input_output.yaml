_target_: bmjax.experiments.components.architectures.input_output
hidden: 8
scale: 1.0
