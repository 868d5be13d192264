# @package _global_
# The most accurate Mantis that we know how to train on two cores: our objective on our roots.
defaults:
  - override /model: mantis_quick
  - override /objective: few_shot
  - override /generator: localised
  - override /data: cauker_endless

batch_size: 128

model:
  depth: 2

objective:
  task_length: 256

trainer:
  max_steps: 5000
