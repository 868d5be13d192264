# The mechanism of the paper's main text, with the released banks and sizes.
defaults:
  - released
  - _self_

distinct_kernels: true
edge_activations: true
