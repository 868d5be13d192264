defaults:
  - uea_subset
  - _self_

fraction: 1.0
