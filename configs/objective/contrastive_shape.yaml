# @package _global_
# A harder contrast, for small networks. They soon learn the published one by level and scale alone.
defaults:
  - contrastive
  - _self_

objective:
  crop: 0.7
  projector: false
  standardize: true  # each view loses its level and scale
