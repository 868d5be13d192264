# @package _global_
# Accuracy against parameters, on three synthetic and three real corpora.
defaults:
  - paper_mantis
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: mantis_0.75m,mantis_2.6m,mantis,mantis_29m,mantis_114m
      data: cauker_100k,cauker_1m,cauker_10m,uea_1pct,uea_10pct,uea_100pct
