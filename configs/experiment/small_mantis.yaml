# @package _global_
# The base of the Mantis experiments that fit on two cores. Dropout would undo so short a run.
defaults:
  - override /model: mantis_quick
  - override /objective: contrastive_shape
  - override /data: cauker_100k

batch_size: 128

model:
  depth: 1

optimizer:
  name: muon
  lr: 3.0e-3

trainer:
  max_steps: 640

# Real series that need no download, and none that the run is scored on.
real:
  uea: ${aeon_data:}
  uea_datasets: [BasicMotions, JapaneseVowels]
  forecasting: ${aeon_data:}/Daphnet_S06R02E0
