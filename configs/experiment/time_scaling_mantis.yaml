# @package _global_
# Accuracy along training, on a synthetic and a real corpus.
defaults:
  - paper_mantis
  - _self_

score:
  every_epochs: 5

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cauker_1m,uea_10pct
