# For evaluation: the 30 multivariate UEA datasets, downloaded once.
defaults:
  - ucr_sample
  - _self_

download: UEA
