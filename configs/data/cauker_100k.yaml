defaults:
  - cauker_endless
  - _self_

size: 100_000
