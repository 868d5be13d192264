# The distribution of the authors' released script.
_target_: cauker.generator.CauKer
length: 512
kernels: released
extra_kernels: []
max_kernels: 7
distinct_kernels: false
product_share: 0.5
means: [zero, linear, exponential, spikes]
means_per_root: 2
nodes: 18
max_parents: 6
observed: 4
activations: [linear, relu, sigmoid, sine, modulo, leaky_relu]
edge_activations: false
weight_std: 1.0
bias_std: 1.0
replace_constant: false
