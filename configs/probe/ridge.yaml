# Ridge on standardised features, with the penalty chosen by leave-one-out error.
name: ridge
classifier: ridge
ragged: pad
readout:      # keywords for embed; null is the model's published choice
  layer: null
  pooling: null
  lengths: null
  differences: null
  channels: null
  precision: null
