# The defaults that every option of the learning group starts from.
steps: 10000
optimizer: adam
optimizer_options: {}
rate: 0.03
full_rate_units: null
decay: linear
l1: 0.0
l1_reach: null
l2: 0.0
weight_prior: null
field_prior: null
steps_per_unit: null
weight_decay: 0.0
hidden_bias_decay: 0.0
pseudocount: 0.0
averaging: 0.0
batch_size: 256
centre: true
start: matched
noise: [0.0, 0.0]
tolerance: null
target_fit: null
coupling_range: null
field_range: null
patience: null
watch_mixing: false
