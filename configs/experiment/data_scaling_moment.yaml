# @package _global_
# Accuracy against the corpus's size, at equal epochs.
defaults:
  - paper_moment
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cauker_100k,cauker_500k,cauker_1m,cauker_5m,cauker_10m,uea_1pct,uea_5pct,uea_10pct,uea_50pct,uea_100pct
