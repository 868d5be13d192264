# The authors' second script, without losing the series whose factorisation fails.
defaults:
  - released
  - _self_

kernels: v2
activations: [sigmoid, sine, modulo, tanh, softplus, swish, gaussian]
