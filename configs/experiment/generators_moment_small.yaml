# @package _global_
# Five generators at one small budget.
defaults:
  - small_moment
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      generator: scm,fpfn,kernel_synth,mean_kernel_synth,released
