# @package _global_
# Five generators, at equal steps.
defaults:
  - small_moment
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      generator: scm,fpfn,kernel_synth,mean_kernel_synth,released
