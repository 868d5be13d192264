"""Generate series with the kernel and the activation in lab/mine.py.

In a shell: cauker-generate --config-dir lab generator=waves out=waves.npy
"""

import torch
from lab.mine import DampedWave, soft_sign

from cauker.generator import CauKer, KernelSynth

kernel = DampedWave(cycles=12, memory=0.3)

# Alone, the kernel gives series whose spectrum peaks at its number of cycles.
waves = KernelSynth(kernels=[kernel], max_kernels=1)(200, seed=0)
spectrum = torch.fft.rfft(waves).abs().square().mean(dim=0)
print("Strongest frequency:", int(spectrum.argmax()), "cycles")

# Beside the released kernels, it is one of those that a graph's roots draw from.
generator = CauKer(extra_kernels=[kernel], activations=["relu", soft_sign])
print("Series:", tuple(generator(100, seed=0).shape))
