defaults:
  - cauker_endless
  - _self_

size: 1_000_000
