# 114,140,928 parameters.
defaults:
  - mantis
  - _self_

width: 512
depth: 12
heads: 16
head_size: 256
mlp: 1024
