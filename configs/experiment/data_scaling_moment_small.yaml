# @package _global_
# Accuracy against the corpus's size, at one epoch each.
defaults:
  - small_moment
  - _self_

trainer:
  max_epochs: 1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cauker_10k,cauker_50k,cauker_100k
