from pathlib import Path

import torch

from cauker.training.checkpoints import AtomicCheckpoints
from cauker.training.monitor import Monitor
from cauker.training.saving import FinalModel

RELEASED = Path(__file__).parents[1] / "release/fixtures/runs/mantis/checkpoints/step-0000003.ckpt"


def test_the_clock_and_best_epoch_of_a_released_checkpoint_reach_their_callbacks(tmp_path):
    checkpoint = torch.load(RELEASED, weights_only=True)
    stored = checkpoint["callbacks"]["Supervisor"]
    stored["best"] = {"weights": {}, "training": {"steps": 2}}
    stored["totals"]["best_loss"] = 1.5
    torch.save(checkpoint, tmp_path / "old.ckpt")

    states = AtomicCheckpoints().load_checkpoint(tmp_path / "old.ckpt")["callbacks"]
    monitor = Monitor(None, None, None)
    final = FinalModel(monitor, None, keep_best=True)
    for callback in (monitor, final):
        callback.load_state_dict(states[callback.state_key])
    assert monitor.totals.seconds > 0
    assert monitor.state_dict() | final.state_dict() == stored["totals"] | {"best": stored["best"]}
