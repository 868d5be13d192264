defaults:
  - cauker_endless
  - _self_

size: 500_000
