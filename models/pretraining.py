"""The Lightning module that every objective extends with one method, `loss`.

One Lightning batch is one optimiser step: a tensor, or a list of parts whose gradients are
averaged. Randomness is keyed on (seed, step, part), so a resumed run needs no saved generator
state, and parts on one device draw what they would draw on several. The cost is that each part
reseeds torch's default generator.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.strategies import ParallelStrategy
from torch import Tensor

from cauker import checks
from cauker.data.order import keyed_rng
from cauker.device import takes_cpu_path
from cauker.errors import InputError
from cauker.models.encoder import Encoder
from cauker.models.memory import keep_freed_memory
from cauker.models.optimization import Optimization
from cauker.models.precision import compiled, exact_convolutions, fast_dtype

FORMAT_VERSION = 1


class Pretraining(LightningModule):
    """Trains `encoder` on (batch, length) series.

    `batch_size` is the size of a full part. Only those are compiled: an epoch's shorter last
    batch would cost a second compilation.
    """

    held_out_names: ClassVar[tuple[str, ...]] = ()
    """The keys of what `held_out` returns."""

    def __init__(
        self,
        *,
        encoder: Encoder,
        optimization: Optimization | None = None,
        seed: int = 0,
        precision: str = "auto",
        compile: bool = False,
        batch_size: int | None = None,
        steps_per_epoch: int | None = None,
    ) -> None:
        super().__init__()
        checks.choice("trainer.precision", precision, ("auto", "float32", "bfloat16"))
        self.automatic_optimization = False
        self.encoder = encoder
        self.optimization = optimization or Optimization()
        self.precision = precision
        self.batch_size, self.steps_per_epoch = batch_size, steps_per_epoch
        self.time_share: float | None = None
        """The share of a time limit that is used up. Whoever keeps the clock sets it."""
        self.learning_rate = 0.0
        self._first_key = int(keyed_rng(seed, "steps").integers(2**32))
        self._full_loss: Callable[[Tensor], Tensor] = compiled(self.loss) if compile else self.loss

    def loss(self, series: Tensor) -> Tensor:
        """The scalar loss of (batch, length) float32 series. Runs under autocast."""
        raise NotImplementedError

    def held_out(self, series: Tensor) -> dict[str, Tensor]:
        """Figures on series that training never sees. Runs in evaluation mode, on one rank."""
        return {}

    def freeze_heads(self, *, but: str | None = None) -> None:
        """Freeze the encoder's pretraining heads. DDP refuses weights that get no gradient."""
        for name, head in self.encoder.pretraining_heads().items():
            if name != but:
                head.requires_grad_(False)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        """Override freely: the schedule scales every group's rate in proportion."""
        return self.optimization.optimizers(self)

    def on_train_start(self) -> None:
        if takes_cpu_path(self.device):
            keep_freed_memory()
        if self.trainer.world_size > 1:
            # DDP regroups its buckets after the first backward pass. Were that a real step, a
            # resumed run would sum one gradient in another order.
            totals = [weight.sum() for weight in self.parameters() if weight.requires_grad]
            self.manual_backward(torch.stack(totals).sum())
            self.zero_grad()

    def training_step(self, batch: Tensor | Sequence[Tensor]) -> Tensor:
        parts = [batch] if isinstance(batch, Tensor) else batch
        step, trainer = self.global_step, self.trainer
        first_part = (step * trainer.world_size + trainer.global_rank) * len(parts)
        losses = []
        for number, series in enumerate(parts):
            self._seed(self._first_key + first_part + number)
            with self._gradient_exchange(wanted=number == len(parts) - 1), self._exact():
                with self._autocast():
                    is_full = self.batch_size in (None, len(series))
                    loss = (self._full_loss if is_full else self.loss)(series) / len(parts)
                self.manual_backward(loss)
            losses.append(loss.detach())
        self._update(step)
        return sum(losses[1:], losses[0])

    def _update(self, step: int) -> None:
        settings, optimizers = self.optimization, self.trainer.optimizers
        if settings.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters(), settings.clip_norm)
        self.learning_rate = settings.rate(
            done=self.share_done(step + 0.5), step=step, steps_per_epoch=self.steps_per_epoch
        )
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                relative = group.setdefault("relative_lr", group["lr"] / (settings.lr or 1))
                group["lr"] = self.learning_rate * relative
        # Lightning counts a step for each wrapped optimiser that moves, so only the first is.
        wrapped: Any = self.optimizers()
        (wrapped[0] if len(optimizers) > 1 else wrapped).step()
        for optimizer in optimizers[1:]:
            optimizer.step()
        self.zero_grad()

    def share_done(self, steps: float) -> float:
        """How much of the run is over after `steps`, by whichever limit comes first."""
        total = self.trainer.max_steps
        if total < 0 and self.time_share is not None:
            return self.time_share
        limit = total if total >= 0 else self.trainer.estimated_stepping_batches
        if not 0 < limit < math.inf:
            raise InputError("the schedule needs the run's length: give the Trainer max_steps")
        return max(steps / limit, self.time_share or 0.0)

    @torch.no_grad()
    def measure(self, series: Tensor) -> dict[str, float]:
        """`held_out`, with the same random draws at every call."""
        self.eval()
        self._seed(0)
        with self._autocast(), self._exact():
            figures = self.held_out(series)
        self.train()
        return {name: float(value) for name, value in figures.items()}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = FORMAT_VERSION
        checkpoint["encoder_settings"] = self.encoder.settings()

    def _seed(self, key: int) -> None:
        # Consecutive keys cannot collide in the 32 bits that the CPU's generator keeps.
        torch.default_generator.manual_seed(key % 2**32)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(key)

    def _autocast(self) -> torch.autocast:
        is_auto = self.precision == "auto"
        dtype = fast_dtype(self.device) if is_auto else getattr(torch, self.precision)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)

    def _exact(self) -> AbstractContextManager[None]:
        return exact_convolutions(self.device, enabled=self.precision == "float32")

    def _gradient_exchange(self, *, wanted: bool) -> AbstractContextManager[Any]:
        strategy = self.trainer.strategy
        if wanted or not isinstance(strategy, ParallelStrategy):
            return nullcontext()
        return strategy.block_backward_sync()
