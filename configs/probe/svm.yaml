# An RBF support vector machine, with C from a five-fold search.
name: svm
classifier: svm
ragged: pad
readout:      # keywords for embed; null is the model's published choice
  layer: null
  pooling: null
  lengths: null
  differences: null
  channels: null
  precision: null
