_target_: bmjax.experiments.components.architectures.input_output
hidden: 8
scale: 0.1
spread: 4.0
