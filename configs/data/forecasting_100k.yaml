defaults:
  - forecasting
  - _self_

size: 100_000
