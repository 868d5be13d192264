defaults:
  - uea_subset
  - _self_

fraction: 0.29
