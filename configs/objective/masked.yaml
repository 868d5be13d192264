# @package _global_
objective:
  _target_: cauker.models.objectives.masked.Masked
  mask_ratio: 0.3

optimizer:
  lr: 3.0e-4
  clip_norm: 5.0

trainer:
  default_epochs: 10
