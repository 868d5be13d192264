# @package _global_
# Accuracy against parameters, at equal steps.
defaults:
  - small_mantis
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.width: 16,32,64,128
