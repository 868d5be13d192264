# 28,563,456 parameters.
defaults:
  - /objective: contrastive

_target_: cauker.models.Mantis
length: 512
width: 256
depth: 12
heads: 16
head_size: 128
mlp: 512
dropout: 0.1
