# @package _global_
# Accuracy after each epoch, on a synthetic and a real corpus.
defaults:
  - small_moment
  - _self_

trainer:
  max_epochs: 4

score:
  every_epochs: 1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cauker_10k,uea_100pct
