# An RBF support vector machine, with C from a five-fold search.
name: svm
classifier: svm
ragged: pad
units: learned       # or given: keep each channel's level and scale as they come
new_lengths: refuse  # of test series well outside training's; or resampled, same_rate, keep
readout:      # keywords for embed; null is the model's published choice
  layer: null
  pooling: null
  lengths: null
  differences: null
  channels: null
  precision: null
