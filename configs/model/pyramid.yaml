# The architecture of the encoder that ships with the package.
defaults:
  - /objective: few_shot

_target_: cauker.models.Pyramid
length: 256
widths: [128, 256, 384, 384, 384]
streams: [48, 64, 96, 96]
