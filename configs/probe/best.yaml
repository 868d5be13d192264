# One banded ridge model on the encoder's richest read-out, with unequal series at their own lengths.
name: best
classifier: banded
ragged: keep
units: learned       # or given: keep each channel's level and scale as they come
new_lengths: refuse  # of test series well outside training's; or resampled, same_rate, keep
readout:      # keywords for embed; null is the rich read-out's choice
  rich: true
  layer: null
  pooling: null
  lengths: null
  differences: null
  channels: null
  precision: null
