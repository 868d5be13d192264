# @package _global_
# Accuracy against the corpus's size, at equal steps.
defaults:
  - small_moment
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.size: 64,128,512,4096,32768
