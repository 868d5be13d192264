# @package _global_
# Accuracy against parameters, at one small budget.
defaults:
  - small_moment
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.depth: 1,2,4
