# @package _global_
# A short pretraining that ends in a table of trained against untrained accuracy.
defaults:
  - override /model: mantis_0.75m
  - override /data: cauker_100k

batch_size: 64

model:
  dropout: 0.0

objective:
  crop: 0.3

optimizer:
  lr: 2.0e-3

trainer:
  max_steps: 1200
