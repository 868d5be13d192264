# @package _global_
# Accuracy against parameters, at one small budget.
defaults:
  - small_mantis
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: mantis_0.75m,mantis_2.6m,mantis
