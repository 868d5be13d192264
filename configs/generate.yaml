defaults:
  - generator: released
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

out: ???        # ends in .npy, .parquet or .arrow
size: 100_000
seed: 0
device: auto    # cuda if there is one, else cpu
progress: true

# The corpus file is the only thing written.
hydra:
  output_subdir: null
  run:
    dir: .
  help:
    template: |
      Write a generated corpus to one .npy, .parquet or .arrow file.

        cauker-generate size=1000000 out=corpus.arrow
        cauker-generate generator=kernel_synth generator.length=1024 seed=1 out=corpus.parquet

      Any setting below can be given as name=value.

      $CONFIG
