# MOMENT small: 18,891,976 parameters (the paper's 77M counts all of Flan-T5).
defaults:
  - /objective: masked

_target_: cauker.models.Moment
length: 512
width: 512
depth: 8
heads: 6
head_size: 64
mlp: 1024
dropout: 0.1
