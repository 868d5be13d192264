# 114,140,928 parameters.
defaults:
  - /objective: contrastive

_target_: cauker.models.Mantis
length: 512
width: 512
depth: 12
heads: 16
head_size: 256
mlp: 1024
dropout: 0.1
