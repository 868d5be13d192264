# @package _global_
# The recipe of the encoder that ships with the package.
defaults:
  - override /model: pyramid
  - override /generator: shapes
  - override /data: cauker_endless
  - override /probe: best

batch_size: 128

trainer:
  max_steps: 5000
