# A weighted mix. Swap a source with, for example, data@data.sources.real=forecasting.
defaults:
  - /data@sources.real: file
  - /data@sources.synthetic: cauker_100k
  - _self_

_target_: cauker.data.mix.MixedCorpus
weights:
  real: 0.5
  synthetic: 0.5
size: null  # series per epoch; default: enough to visit all of every source
