# One banded ridge model on the encoder's richest read-out, with unequal series at their own lengths.
name: best
classifier: banded
ragged: keep
readout:      # keywords for embed; null is the rich read-out's choice
  rich: true
  layer: null
  pooling: null
  lengths: null
  differences: null
  channels: null
  precision: null
