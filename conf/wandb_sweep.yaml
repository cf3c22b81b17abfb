# For `wandb sweep conf/wandb_sweep.yaml`. W&B reads this file; Hydra does not.
project: bmjax
method: random
metric: { name: kl, goal: minimize }
parameters:
  learning.rate: { distribution: log_uniform_values, min: 0.003, max: 0.1 }
  learning.tolerance: { values: [null, 0.001] }
  architecture.hidden: { values: [4, 8] }
command: ["${env}", bmjax, train, "${args_no_hyphens}"]
