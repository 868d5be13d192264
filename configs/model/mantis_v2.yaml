# 4,188,672 parameters.
defaults:
  - /objective: contrastive

_target_: cauker.models.MantisV2
length: 512
kernel: 41
width: 256
depth: 6
heads: 8
head_size: 32
mlp: 512
dropout: 0.1
