# 84,967,304 parameters (the paper's 248M counts all of Flan-T5).
defaults:
  - /objective: masked

_target_: cauker.models.Moment
length: 512
width: 768
depth: 12
heads: 12
head_size: 64
mlp: 2048
dropout: 0.1
