steps: 10000
estimator:
  _target_: bmjax.estimators.persistent
  chains: 256
  cycles: 5
  temperature: 1.0
  order: sequential
optimizer: adam
optimizer_options: {}
weight_decay: 0.008
hidden_bias_decay: 0.0
rate: 0.03
decay: linear
l2: 0.0
batch_size: 256
centre: true
start: matched
noise: [0.0, 0.0]
tolerance: null
