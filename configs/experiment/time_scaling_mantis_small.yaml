# @package _global_
# Accuracy against steps. Each length is a run with a whole schedule of its own.
defaults:
  - small_mantis
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      trainer.max_steps: 40,160,640,2560
