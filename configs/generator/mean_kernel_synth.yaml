# KernelSynth with CauKer's means.
_target_: cauker.generator.KernelSynth
length: 512
kernels: released
extra_kernels: []
max_kernels: 5
distinct_kernels: false
product_share: 0.5
means: [zero, linear, exponential, spikes]
means_per_root: 2
replace_constant: false
