# Logistic regression on standardised features.
name: logistic
classifier: logistic
ragged: pad
readout:      # keywords for embed; null is the model's published choice
  layer: null
  pooling: null
  lengths: null
  differences: null
  channels: null
  precision: null
