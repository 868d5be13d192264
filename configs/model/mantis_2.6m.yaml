# 2,592,768 parameters.
defaults:
  - mantis
  - _self_

depth: 3
heads: 4
