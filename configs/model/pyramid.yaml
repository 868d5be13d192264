# The architecture of the encoder that ships with the package.
defaults:
  - /objective: few_shot

_target_: cauker.models.Pyramid
length: 256
experts: [standard, standard, standard, standard, standard, standard, raw, raw]  # what each is shown
widths: [32, 64, 64, 64, 64]
streams: [32, 32, 32, 32]
