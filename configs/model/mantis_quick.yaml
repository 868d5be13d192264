# 461,952 parameters, for the quick start: three narrow blocks learn more in a minute than one wide.
defaults:
  - /objective: contrastive

_target_: cauker.models.Mantis
length: 512
width: 128
depth: 3
heads: 4
head_size: 32
mlp: 256
dropout: 0.0
