# @package _global_
objective:
  _target_: cauker.models.objectives.few_shot.FewShot
  task_size: 32      # series per task; an expert gets batch_size / task_size tasks
  task_length: 128
  penalty: 1.0       # ridge's, relative to the features' total variance
  stage_weight: 2.0  # of the stages' own losses, against the loss of all together
  # task_units: given  # or learned: standardise each task as a whole, as a probe does a dataset

optimizer:
  name: muon
  lr: 3.0e-3
  warmup: 0.01
