# 28,563,456 parameters.
defaults:
  - mantis
  - _self_

depth: 12
heads: 16
