# KernelSynth with CauKer's means.
defaults:
  - kernel_synth
  - _self_

means: [zero, linear, exponential, spikes]
