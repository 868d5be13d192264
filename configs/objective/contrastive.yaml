# @package _global_
objective:
  _target_: cauker.models.objectives.contrastive.Contrastive
  temperature: 0.1
  crop: 0.2                # each view loses up to this share of the series
  crop_per_series: true    # false: one crop for the whole batch, as published
  projector: true          # false: the loss reads the embedding itself
  gather_negatives: false  # true: contrast with the series of every device
