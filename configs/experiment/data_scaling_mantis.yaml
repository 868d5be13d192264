# @package _global_
# Accuracy against the corpus's size, at equal epochs.
defaults:
  - paper_mantis
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cauker_10k,cauker_50k,cauker_100k,cauker_1m,cauker_10m,uea_0.1pct,uea_1pct,uea_5pct,uea_10pct,uea_29pct,uea_100pct
