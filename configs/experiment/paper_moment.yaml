# @package _global_
# MOMENT's own recipe, for the 10 epochs that the CauKer paper trains it.
defaults:
  - override /model: moment
  - override /data: cauker_100k
  - override /data@score.data: ucr

seed: 13
batch_size: 256
keep: best_epoch

trainer:
  max_epochs: 10
  accumulate_grad_batches: 8  # a batch of 2048
  precision: auto             # bfloat16, unless the device would have to emulate it

objective:
  mask_ratio: 0.3

optimizer:
  name: adamw
  lr: 1.0e-4
  weight_decay: 0.05
  betas: [0.9, 0.999]
  clip_norm: 5.0
  schedule: cosine_by_epoch
  warmup_steps: 1000
  floor: 0.1
