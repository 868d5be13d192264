# 753,664 parameters.
defaults:
  - mantis
  - _self_

depth: 1
heads: 2
