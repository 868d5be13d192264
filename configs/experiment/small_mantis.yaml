# @package _global_
# The base of the Mantis experiments that fit on two cores.
defaults:
  - override /model: mantis_0.75m
  - override /data: cauker_10k

batch_size: 64

trainer:
  max_epochs: 2

# Real series that need no download, and none that the run is scored on.
real:
  uea: ${aeon_data:}
  uea_datasets: [BasicMotions, JapaneseVowels]
  forecasting: ${aeon_data:}/Daphnet_S06R02E0
