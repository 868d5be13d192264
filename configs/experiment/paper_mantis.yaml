# @package _global_
# The CauKer authors' first release, the likelier source of the paper's figures.
# Their 4 GPUs: trainer.devices=4 trainer.accumulate_grad_batches=1 takes the same steps.
defaults:
  - override /model: mantis
  - override /data: cauker_100k
  - override /data@score.data: ucr

seed: 42
batch_size: 256
keep: best_epoch

trainer:
  max_epochs: 100
  accumulate_grad_batches: 4
  precision: float32

objective:
  temperature: 0.1
  crop: 0.2
  crop_per_series: false
  projector: false
  gather_negatives: false

optimizer:
  name: adamw
  lr: 1.0e-3
  weight_decay: 0.05
  betas: [0.9, 0.999]
  clip_norm: null
  schedule: cosine
  warmup: 0.1  # 10 of the 100 epochs
  floor: 0.0
