# @package _global_
# The paper's Table 1: five generators, 100K series each.
defaults:
  - paper_mantis
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      generator: scm,fpfn,kernel_synth,mean_kernel_synth,released
