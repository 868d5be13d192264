# @package _global_
# The base of the MOMENT experiments that fit on two cores.
defaults:
  - override /model: moment
  - override /data: cauker_100k

batch_size: 64

model:
  width: 128
  depth: 2
  heads: 2
  mlp: 256
  dropout: 0.0

optimizer:
  lr: 5.0e-4  # Muon at 3e-3 ends below the control

trainer:
  max_steps: 640

# Real series that need no download, and none that the run is scored on.
real:
  uea: ${aeon_data:}
  uea_datasets: [BasicMotions, JapaneseVowels]
  forecasting: ${aeon_data:}/Daphnet_S06R02E0
