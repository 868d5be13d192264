defaults:
  - optional hydra/draft@_global_: objective  # see cauker/cli/objective.py
  - _self_
  - trainer: default
  - logger: csv
  - generator: released
  - data: cauker_100k
  - model: mantis
  - objective: null  # default: the model's own, and contrastive if it names none
  - probe: paper
  - data@score.data: ucr_sample
  - experiment: null
  - override hydra/job_logging: none

out: outputs/${now:%Y-%m-%d_%H-%M-%S}  # the same command with the same out resumes
seed: 0
batch_size: 256  # per device and per accumulated part
weights: null    # go on from any weights that cauker.models.load opens; they bring their objective
keep: last       # or best_epoch: model/ gets the epoch of lowest mean loss

optimizer:
  _target_: cauker.models.optimization.Optimization
  name: adamw         # or muon: Muon on the matrices and AdamW on the rest, at one rate
  lr: 1.0e-3
  weight_decay: 0.05
  betas: [0.9, 0.999]
  clip_norm: null
  schedule: cosine    # or cosine_by_epoch, as MOMENT was published
  warmup: 0.1         # a share of the run
  warmup_steps: null  # for cosine_by_epoch
  floor: 0.0          # where the rate starts and ends, as a share of lr

# Zero-shot accuracy of the result and of its untrained control.
score:
  enabled: true
  every_steps: null   # also score the weights at these intervals
  every_epochs: null
  jobs: null          # default: every core

# Where the real corpora are, for sweeps that mix them with generated ones.
real:
  uea: null           # a folder or zip; default: download it once
  uea_datasets: null  # default: all
  forecasting: null   # a CSV file or a folder of them

checkpoint_every: 1000  # steps
checkpoint_minutes: 10  # and at least this often
keep_checkpoints: 2     # null keeps all
log_every: 20           # steps
progress: true

loader:
  _target_: cauker.models.load

hydra:
  output_subdir: null
  callbacks:
    make_out:
      _target_: cauker.cli.train.MakeOut
    note_swept:
      _target_: cauker.cli.train.NoteSwept
  job_logging:
    root:
      level: WARNING
  run:
    dir: ${out}
  sweep:
    dir: ${out}
    subdir: ${cell_name:${hydra.overrides.task}}
  help:
    template: |
      Pretrain an encoder and score it. With -m, run a sweep.

        cauker-train experiment=quickstart
        cauker-train model=mantis data=cauker_1m out=runs/mantis
        cauker-train --config-dir lab model=my_network objective=few_shot
        cauker-train -m experiment=data_scaling_mantis_small out=sweeps/data

      Choose from these groups with group=name:

      $APP_CONFIG_GROUPS
      Any setting below can be given as name=value.

      $CONFIG
