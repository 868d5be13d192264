# Mantis-8M: 8,103,936 parameters.
defaults:
  - /objective: contrastive

_target_: cauker.models.Mantis
length: 512
width: 256
depth: 6
heads: 8
head_size: 128
mlp: 512
dropout: 0.1
