# Each model's published protocol: a random forest for Mantis, an SVM for MOMENT.
name: paper
classifier: paper
ragged: pad
units: given
new_lengths: keep
readout:      # keywords for embed; null is the model's published choice
  layer: null
  pooling: null
  lengths: null
  differences: null
  channels: null
  precision: null
