_target_: bmjax.experiments.components.schedules.linear
start: null
stop: null
cycles: null
