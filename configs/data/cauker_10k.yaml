defaults:
  - cauker_endless
  - _self_

size: 10_000
