# Our curves for the few-shot objective: events, beats, steps and bursts beside smooth processes.
_target_: cauker.generator.Shapes
length: 512
kinds: [rough, smooth, events, beats, mixed_events, steps, switches, bursts, cusps]
