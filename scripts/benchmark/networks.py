"""Training steps and embedding, beside mantis-tsfm and momentfm.

Our training rate is the mean over whole steps of a real `train.py` process on fresh series, so it
includes generation, augmentation, the optimiser and logging. A peer gets its series ready-made, and
is credited with its fastest step.
"""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from cauker import CauKer
from cauker.data.corpus import GeneratedCorpus
from cauker.models import Encoder, Mantis, load, upstream
from cauker.models.precision import fast_dtype
from scripts.benchmark.rows import Row, matmul_limit, seconds

TRAIN = Path(__file__).parents[2] / "train.py"
WARM_UP_STEPS = 3


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    model: str
    batch_size: int = 256
    cpu_steps: int
    peer_in_bfloat16: tuple[bool, ...] = (False,)
    """Each is a row."""


CASES = (
    Case(name="Mantis-0.75M", model="mantis_0.75m", cpu_steps=192),
    Case(name="Mantis-8M", model="mantis", cpu_steps=4, peer_in_bfloat16=(False, True)),
    Case(name="Mantis V2", model="mantis_v2", cpu_steps=4),
    Case(name="MOMENT small", model="moment", batch_size=64, cpu_steps=4, peer_in_bfloat16=(True,)),
)


def rows(device: torch.device, quick: bool) -> Iterator[Row]:
    yield embedding_row(device, quick)
    for case in CASES[:1] if quick else CASES:
        yield from training_rows(case, device, quick)


def embedding_row(device: torch.device, quick: bool) -> Row:
    count = (256 if quick else 512) * (64 if device.type == "cuda" else 1)
    series = CauKer()(count, seed=0).numpy()
    encoder = Mantis.seeded(0).eval().to(device)
    repeats = 1 if quick else 3
    encoder.embed(series[:1])
    ours = count / seconds(lambda: encoder.embed(series), repeats=repeats)
    theirs = None
    if find_spec("mantis"):
        from mantis.trainer import MantisTrainer

        trainer = MantisTrainer(device=str(device), network=_their_mantis(encoder, device))
        trainer.transform(series[:8, None])
        theirs = count / seconds(lambda: trainer.transform(series[:, None]), repeats=repeats)
    return Row(
        work="embed, Mantis-8M",
        ours=ours,
        peer="mantis-tsfm as shipped" if theirs else None,
        theirs=theirs,
        share_of_limit=ours * _share_per_series(encoder, device),
    )


def training_rows(case: Case, device: torch.device, quick: bool) -> Iterator[Row]:
    ours, encoder = _train(case, device, quick)
    is_moment = encoder.architecture == "moment"
    package, peer = ("momentfm", "momentfm") if is_moment else ("mantis", "mantis-tsfm")
    # The backward pass costs twice the forward one, and Mantis sees two views.
    share = ours * (3 if is_moment else 6) * _share_per_series(encoder, device)
    work = f"train.py steps, {case.name}, batch {case.batch_size}"
    if not find_spec(package):
        yield Row(work=work, ours=ours, share_of_limit=share)
        return
    series = CauKer()(case.batch_size, seed=0).to(device)[:, None]
    for reduced in case.peer_in_bfloat16:
        label = "under bfloat16" if reduced else "as shipped"
        if reduced and fast_dtype(device) != torch.bfloat16:
            reduced, label = False, "in float32 (this device has no bfloat16)"
        step = (_moment_step if is_moment else _mantis_step)(encoder, series, reduced)
        repeats = 20 if device.type == "cuda" else 1 if quick else 2
        theirs = len(series) / seconds(step, repeats=repeats)
        yield Row(work=work, ours=ours, peer=f"{peer} {label}", theirs=theirs, share_of_limit=share)


def _train(case: Case, device: torch.device, quick: bool) -> tuple[float, Encoder]:
    on_cuda = device.type == "cuda"
    warm_up, steps = (20, 256) if on_cuda else (WARM_UP_STEPS, 64 if quick else case.cpu_steps)
    with tempfile.TemporaryDirectory() as out:
        settings = {
            "model": case.model,
            "data": "cauker_endless",
            "batch_size": case.batch_size,
            "trainer.accelerator": device.type,
            "trainer.compile": on_cuda and not quick,
            "trainer.max_steps": warm_up + steps,
            "log_every": warm_up,
            "score.enabled": False,
            "progress": False,
            "out": out,
        }
        overrides = [f"{name}={value}" for name, value in settings.items()]
        subprocess.run([sys.executable, TRAIN, *overrides], check=True, stdout=subprocess.DEVNULL)
        with Path(out, "metrics.csv").open(encoding="utf-8") as file:
            clock = {int(row["step"]): float(row["train_seconds"]) for row in csv.DictReader(file)}
        encoder = load(out)
    count, elapsed = steps * case.batch_size, clock[warm_up + steps] - clock[warm_up]
    # The stream generates a window at a time. Steps that fall within one still pay their share.
    generator = CauKer().to(device)
    if count < GeneratedCorpus(generator=generator).window_size:
        elapsed += seconds(lambda: generator(count, seed=0), warm_up=True)
    return count / elapsed, encoder


def _share_per_series(encoder: Encoder, device: torch.device) -> float:
    """The seconds that one forward pass's products would take at the machine's limit."""
    plain = encoder.untrained().cpu().double().train()  # float64 bypasses the uncounted kernels

    def operations(count: int) -> int:
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            plain(torch.zeros(count, encoder.length))
        return counter.get_total_flops()

    return (operations(2) - operations(1)) / matmul_limit(device, fast_dtype(device))


def _their_mantis(encoder: Encoder, device: torch.device, **settings: bool) -> torch.nn.Module:
    from mantis.architecture import MantisV1, MantisV2

    network = MantisV1 if encoder.architecture == "mantis" else MantisV2
    return network(**upstream.config(encoder), **settings, device=str(device))


def _mantis_step(encoder: Encoder, series: Tensor, reduced: bool) -> Callable[[], None]:
    from mantis.trainer.trainer_utils.augmentation import RandomCropResize
    from mantis.trainer.trainer_utils.criterion import ContrastiveLoss

    network = _their_mantis(encoder, series.device, pre_training=True)
    crop, criterion = RandomCropResize(size=512), ContrastiveLoss(device=str(series.device))
    return _step(network, lambda: criterion(network(crop(series)), network(crop(series))), reduced)


def _moment_step(encoder: Encoder, series: Tensor, reduced: bool) -> Callable[[], None]:
    from momentfm import MOMENTPipeline

    # Its default recomputes each block in the backward pass, which is slower.
    settings = dict(
        freeze_embedder=False, freeze_encoder=False, enable_gradient_checkpointing=False
    )
    network = MOMENTPipeline(upstream.config(encoder), model_kwargs=settings | {"mask_ratio": 0.3})
    network.to(series.device)
    observed = torch.ones_like(series[:, 0])

    def loss() -> Tensor:
        output = network(x_enc=series, input_mask=observed)
        hidden = 1 - output.pretrain_mask
        return ((output.reconstruction - series)[:, 0].square() * hidden).sum() / hidden.sum()

    return _step(network, loss, reduced)


def _step(
    network: torch.nn.Module, loss: Callable[[], Tensor], reduced: bool
) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(network.train().parameters(), lr=1e-4, weight_decay=0.05)
    device = next(network.parameters()).device

    def step() -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=reduced):
            value = loss()
        optimizer.zero_grad()
        value.backward()
        optimizer.step()

    return step
