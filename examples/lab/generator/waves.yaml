defaults:
  - released
  - _self_

extra_kernels:
  - {_target_: mine.DampedWave, cycles: 12, memory: 0.3}
activations:
  - relu
  - _target_: mine.soft_sign
