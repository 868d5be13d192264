# @package _global_
objective:
  _target_: cauker.models.few_shot.FewShot
  task_size: 32      # series per task; an expert gets batch_size / task_size tasks of length 128
  penalty: 1.0       # ridge's, relative to the features' total variance
  stage_weight: 2.0  # of the stages' own losses, against the loss of all together

  # One family of tasks for each of model.experts, in order. The settings, with their defaults:
  #   length 128
  # The share of tasks in which
  #   unaligned 0.3   a series starts anywhere in its curve
  #   motif 0.25      a class has a short shape, at any place
  #   process 0       a class is a random process, not a curve
  #   ripple 0        time is also warped finely
  #   baseline 0      all series ride on one large, slow curve
  #   noisy 0.6       there is white noise
  #   distorted 0     values are stretched, and less often rounded or spiked
  # Factors on
  #   contrast 1      the difference between classes
  #   modes 1         variation along directions that the whole task shares
  #   clutter 1       unrelated curves and drift
  #   gain 1          slow changes of amplitude
  # The least and the most
  #   warp [0.002, 0.04]    shifting and stretching, as a share of the length
  #   noise [0.004, 0.16]   white noise, against a signal of about 1
  families:
    general: {unaligned: 0.4, process: 0.1, distorted: 0.1, contrast: 1.3, warp: [0.004, 0.06]}
    shifted: {length: 256, unaligned: 0.8, contrast: 2, modes: 2, clutter: 2, warp: [0.006, 0.06]}
    texture: {length: 256, unaligned: 1, process: 0.85, distorted: 0.4, contrast: 2}
    elastic: {unaligned: 0, motif: 0, ripple: 0.5, noisy: 0.3, contrast: 3, gain: 3, warp: [0.05, 0.2]}
    outline: {unaligned: 0, motif: 0, baseline: 0.5, noisy: 0.3, warp: [0.002, 0.02], noise: [0.004, 0.03]}
    spectrum: {unaligned: 0, motif: 0, contrast: 0.5, modes: 4, clutter: 0.5, gain: 0.3, warp: [0.0002, 0.004]}
    gesture: {unaligned: 0, ripple: 0.5, contrast: 2, warp: [0.02, 0.12]}
    profile: {unaligned: 0, motif: 0, noisy: 1, modes: 0.5, clutter: 0.5, warp: [0.002, 0.008], noise: [0.05, 1.2]}

optimizer:
  name: muon
  lr: 3.0e-3
  warmup: 0.01
