# 308,349,448 parameters (the paper's 783M counts all of Flan-T5).
defaults:
  - /objective: masked

_target_: cauker.models.Moment
length: 512
width: 1024
depth: 24
heads: 16
head_size: 64
mlp: 2816
dropout: 0.1
