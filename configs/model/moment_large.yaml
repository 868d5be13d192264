# 308,349,448 parameters (the paper's 783M counts all of Flan-T5).
defaults:
  - moment
  - _self_

width: 1024
depth: 24
heads: 16
mlp: 2816
