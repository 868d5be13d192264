# As best, with fewer passes through the network.
defaults: [best, _self_]

name: fast
readout:
  passes: 8
