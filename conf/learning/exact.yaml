steps: 300
estimator:
  _target_: bmjax.estimators.exact
  temperature: 1.0
optimizer: adam
optimizer_options: {}
weight_decay: 0.0
hidden_bias_decay: 0.0
rate: 0.2
decay: linear
l2: 0.0
batch_size: 256
centre: true
start: matched
noise: [0.0, 0.0]
tolerance: null
