_target_: bmjax.experiments.components.schedules.logarithmic
scale: null
cycles: null
