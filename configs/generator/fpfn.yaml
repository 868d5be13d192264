# TimePFN's LMC-Synth. The latent and concentration values are our choice.
_target_: cauker.generator.FPFN
length: 512
kernels: released
extra_kernels: []
max_kernels: 5
channels: 160
latent_shape: 2.0
latent_scale: 10.0
concentration: [0.1, 2.0]
replace_constant: false
