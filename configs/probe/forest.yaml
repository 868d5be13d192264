# A random forest of 100 trees.
name: forest
classifier: forest
ragged: pad
readout:      # keywords for embed; null is the model's published choice
  layer: null
  pooling: null
  lengths: null
  differences: null
  channels: null
  precision: null
