# @package _global_
# The recipe of the encoder that ships with the package.
defaults:
  - override /model: pyramid
  - override /generator: localised
  - override /data: cauker_endless
  - override /probe: best

batch_size: 128

model:
  passes: 12  # of the read-out; the weights do not depend on it

objective:
  task_units: learned  # as the probe shows a dataset to the encoder

trainer:
  max_steps: 12000
