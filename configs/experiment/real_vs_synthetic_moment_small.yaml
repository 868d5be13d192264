# @package _global_
# CauKer against the real series that aeon ships, at equal steps.
defaults:
  - small_moment
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cauker_100k,uea_100pct,forecasting
