defaults:
  - data: ucr_sample
  - probe: auto
  - model: null
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null   # a model or run folder, a checkpoint, a Hugging Face name; null is pretrained
loader: cauker.models.load   # the function that opens the checkpoint
untrained: false   # score the same architecture with fresh weights
references: []     # also score any of: raw, minirocket
resamples: 1       # stratified splits to average over; the first is the official one
shots: null        # training series to keep of each class; null is all
predictions: true  # write what each test series was taken for
seed: 42           # of the forest, the padding and untrained weights; not of the splits
jobs: null         # cores to use; null is all
device: auto       # cuda if there is one, else cpu
out: outputs/evaluate/${now:%Y-%m-%d_%H-%M-%S-%f}

# Only `out` is written to.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}
    subdir: ${swept_name:${hydra.overrides.task}}
  callbacks:
    note_swept:
      _target_: cauker.cli.evaluate.NoteSwept
  help:
    template: |
      Score a frozen encoder on labelled datasets. With -m, run a sweep.

        cauker-evaluate checkpoint=outputs/run/model data=ucr out=scores
        cauker-evaluate checkpoint=pretrained probe=best data.root=my_datasets
        cauker-evaluate model=mantis untrained=true data.datasets=[GunPoint,OSULeaf]
        cauker-evaluate --config-dir lab model=my_network checkpoint=outputs/run
        cauker-evaluate -m shots=1,2,5,10 resamples=10 references=[minirocket] out=few_shot

      data:  ucr_sample, ucr, uea
      probe: paper, best, fast, forest, svm, logistic, ridge; auto is best for the shipped encoder, else paper

      Any setting below can be given as name=value.

      $CONFIG
