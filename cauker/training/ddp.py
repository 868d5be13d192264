"""Lightning's DDP and Slurm plugins, without three of their habits."""

import os

from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel


class SameStreamDDP(DDPStrategy):
    """Lightning wraps the model on a side stream, so gradients cross streams and torch warns."""

    def _setup_model(self, model: Module) -> DistributedDataParallel:
        return DistributedDataParallel(model, device_ids=self.determine_ddp_device_ids())


def skip_sigterm_broadcast(trainer: Trainer) -> None:
    """Lightning shares SIGTERM among the ranks before every step, and the host waits for the GPU.

    `Monitor` shares signals less often. No setting turns this off, so the method is replaced.
    """
    vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = lambda: None


class SlurmStep(SLURMEnvironment):
    """Lightning checks the job's options. What counts is the step's tasks, which `run` checks."""

    def __init__(self) -> None:
        super().__init__(auto_requeue=False)
        if nodes := os.environ.get("SLURM_STEP_NODELIST"):  # may lack the job's first node
            os.environ.setdefault("MASTER_ADDR", self.resolve_root_node_address(nodes))

    @staticmethod
    def _validate_srun_variables() -> None:
        pass

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        pass
