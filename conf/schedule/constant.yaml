_target_: bmjax.experiments.components.schedules.constant
temperature: null
cycles: null
