"""torch's Muon, with all the matrices of one shape orthogonalised together.

torch takes them one by one, at over twenty operations each, and a GPU spends that time launching
them. The settings, the state and the arithmetic stay torch's, so either loads the other's state.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cauker.models.precision import fast_dtype


class Muon(torch.optim.Muon):
    """With Nesterov momentum, and steps scaled to the size of AdamW's."""

    def __init__(self, matrices: Sequence[Tensor], *, lr: float, weight_decay: float) -> None:
        super().__init__(matrices, lr=lr, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for matrices in by_shape.values():
                self._update(matrices, group)
        return loss

    @torch.no_grad()
    def _update(self, matrices: list[Any], group: dict[str, Any]) -> None:
        for matrix in matrices:
            if "momentum_buffer" not in self.state[matrix]:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
        gradients = [matrix.grad for matrix in matrices]
        momenta = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
        torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
        ahead = torch.stack(torch._foreach_lerp(gradients, momenta, group["momentum"]))
        # CUDA adds a list in one launch only if both sides have the same format and layout.
        updates = ahead.copy_(_orthogonalised(ahead.bfloat16(), group))
        rate = group["lr"] * (0.2 * max(matrices[0].shape) ** 0.5)
        torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(matrices, updates.unbind(), alpha=-rate)


def _orthogonalised(matrices: Tensor, group: dict[str, Any]) -> Tensor:
    """Newton-Schulz steps, which bring the singular values of (count, rows, columns) near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT, group).mT
    linear, cubic, quintic = group["ns_coefficients"]
    norms = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
    matrices = matrices / norms.clamp(min=group["eps"])
    # A CPU without bfloat16 multiplies it many times slower than float32, rounded afterwards.
    dtype = fast_dtype(matrices.device)
    for _ in range(group["ns_steps"]):
        matrices = matrices.to(dtype)
        gram = (matrices @ matrices.mT).bfloat16().to(dtype)
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic).bfloat16().to(dtype)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=linear).bfloat16()
    return matrices
