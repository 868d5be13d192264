defaults:
  - generator: released
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

out: outputs/analysis_${now:%Y-%m-%d_%H-%M-%S}
analyses: null    # any of gallery, dtw, layers, umap; default: the first two, or with a checkpoint the last two
checkpoint: null  # whatever cauker.models.load opens, a pattern with *, or a list of them
untrained: true   # add each architecture with fresh weights, as the control
seed: 0
device: auto      # cuda if there is one, else cpu

dtw:
  size: 200
  clusters: 8
  standardise: false  # true: compare shapes alone, without level and scale
layers:
  size: 2048  # generated series; scores compare only at one size
umap:
  levels: 20   # values of each factor
  repeats: 30  # series at each value

loader:
  _target_: cauker.models.load

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    template: |
      Draw the paper's analyses of a generator or of trained encoders, with their numbers.

        cauker-analyze out=figures                     gallery and clustered DTW matrix
        cauker-analyze analyses=gallery generator=v2
        cauker-analyze checkpoint=runs/mantis          affinity and CKA by layer, and UMAP
        cauker-analyze analyses=layers 'checkpoint=sweeps/data/*/model'

      Any setting below can be given as name=value.

      $CONFIG
