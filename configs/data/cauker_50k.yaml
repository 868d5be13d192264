defaults:
  - cauker_endless
  - _self_

size: 50_000
