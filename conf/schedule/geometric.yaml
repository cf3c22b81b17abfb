_target_: bmjax.experiments.components.schedules.geometric
start: null
stop: null
cycles: null
