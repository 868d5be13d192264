# @package _global_
# CauKer against the real series that aeon ships, at equal steps.
defaults:
  - small_mantis
  - _self_

trainer:
  max_epochs: null
  max_steps: 300

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cauker_10k,uea_100pct,forecasting
