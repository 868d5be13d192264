"""Pretrain the network in lab/mine.py under the loss beside it, and then use its weights."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from lab.mine import Tiny

from cauker.models import load

LAB = Path(__file__).parent / "lab"

with tempfile.TemporaryDirectory() as out:
    # In a shell: cauker-train --config-dir lab model=tiny objective=arrow_of_time ...
    command = [sys.executable, "-m", "cauker.cli.train", "--config-dir", str(LAB)]
    command += ["model=tiny", "objective=arrow_of_time", f"out='{out}'"]
    command += ["data.size=1000", "generator.length=128", "batch_size=32", "trainer.max_steps=30"]
    command += ["score.data.datasets=[GunPoint]", "probe=ridge"]
    subprocess.run(command, check=True)

    # The model folder holds weights and no code, so it is given the network.
    encoder = load(out, network=Tiny(width=32))

print("Embeddings:", tuple(encoder.embed(torch.randn(5, 300)).shape))
