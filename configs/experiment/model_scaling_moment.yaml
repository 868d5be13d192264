# @package _global_
# Accuracy against parameters, on three synthetic and three real corpora.
defaults:
  - paper_moment
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: moment,moment_base,moment_large
      data: cauker_100k,cauker_1m,cauker_10m,uea_1pct,uea_10pct,uea_100pct
