_target_: bmjax.experiments.components.schedules.table
stages: [[4, 4], [2, 4], [1.5, 4], [1, 8]] # temperature, cycles
