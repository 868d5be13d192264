# @package _global_
# A short pretraining that ends in a table of trained against untrained accuracy.
defaults:
  - override /model: mantis_quick
  - override /data: cauker_100k

batch_size: 64

# Stretched to the model's 512 points, as most real series are. It learns faster than length 512.
generator:
  length: 128

optimizer:
  lr: 2.0e-3

trainer:
  max_steps: 1500
