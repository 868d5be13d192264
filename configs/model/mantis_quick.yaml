# 461,952 parameters, for the quick start: three narrow blocks learn more in a minute than one wide.
defaults:
  - mantis
  - _self_

width: 128
depth: 3
heads: 4
head_size: 32
mlp: 256
dropout: 0.0
