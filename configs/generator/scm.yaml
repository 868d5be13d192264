# A TabPFN-style structural causal model. Every value is our choice.
_target_: cauker.generator.SCM
length: 512
nodes: [8, 64]
observed: 4
redirection_shape: 2.0
redirection_rate: 5.0
noise_std: [1.0e-4, 0.3]
activations: [identity, log, sigmoid, abs, sine, tanh, rank, square, power, softplus, step, modulo]
replace_constant: false
