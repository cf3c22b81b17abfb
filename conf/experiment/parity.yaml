# @package _global_
# What hidden units are for. No pair of bits says anything of their parity, so with
# architecture.hidden=0 the machine can only guess.
defaults:
  - override /architecture: input_output
  - override /dataset: parity

learning:
  steps: 4000
