# 2,592,768 parameters.
defaults:
  - /objective: contrastive

_target_: cauker.models.Mantis
length: 512
width: 256
depth: 3
heads: 4
head_size: 128
mlp: 512
dropout: 0.1
