defaults:
  - cauker_endless
  - _self_

size: 5_000_000
