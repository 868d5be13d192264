# For evaluation: the 128 UCR datasets, downloaded once.
defaults:
  - ucr_sample
  - _self_

download: UCR
