# 753,664 parameters.
defaults:
  - /objective: contrastive

_target_: cauker.models.Mantis
length: 512
width: 256
depth: 1
heads: 2
head_size: 128
mlp: 512
dropout: 0.1
