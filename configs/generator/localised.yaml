# CauKer with roots that are localised in time. The graphs are shallow and their activations gentle,
# so that a root's events survive into the observed nodes.
defaults: [released, _self_]

_target_: cauker.generator.LocalisedCauKer
shapes: [rough, smooth, events, beats, mixed_events, steps, switches, bursts, cusps]
shape_share: 0.85  # of the roots; the others are composed Gaussian processes
nodes: 6
max_parents: 2
observed: 3
activations: [linear, leaky_relu, tanh, softplus, abs, power]
replace_constant: true
