# 84,967,304 parameters (the paper's 248M counts all of Flan-T5).
defaults:
  - moment
  - _self_

width: 768
depth: 12
heads: 12
mlp: 2048
