"""One rank's share of a run: build everything from the config, resume if possible, and train."""

import logging
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import environments
from torch import Tensor

from cauker.data.corpus import Corpus
from cauker.device import HAS_TRITON, choose_device, device_name
from cauker.errors import InputError
from cauker.training import checkpoints, inputs
from cauker.training.build import build
from cauker.training.ddp import SameStreamDDP, SlurmStep, skip_sigterm_broadcast
from cauker.training.fingerprint import check_fingerprint
from cauker.training.folder import RunFolder
from cauker.training.metrics import MetricsWriter, ProgressBar
from cauker.training.monitor import Monitor
from cauker.training.processes import RankInfo
from cauker.training.saving import Checkpoints, FinalModel, Snapshots
from cauker.training.settings import RunSettings, TrainerSettings
from cauker.training.signals import HeldSignals
from cauker.training.start import initial_encoder
from cauker.training.step_loader import StepLoader
from cauker.training.stopping import StopOnDivergence, StopOnSignal

MAX_PRINTED_TABLES = 10
HELD_OUT_SERIES = 256
HELD_OUT_SEED = 2**40
"""Above every seed that a run accepts, so no corpus holds these series."""
MIN_COMPILED_STEPS = 2000
MIN_COMPILED_SECONDS = 300
"""A run shorter than either would not win back the time that compiling takes."""


def fit(
    settings: RunSettings, folder: RunFolder, rank_info: RankInfo, logger: Logger | None
) -> None:
    config, is_first = settings.config, rank_info.rank == 0
    device = rank_device(settings.trainer, rank_info)
    if rank_info.ranks > 1 and "OMP_NUM_THREADS" not in os.environ and not rank_info.by_slurm:
        torch.set_num_threads(max(1, torch.get_num_threads() // settings.trainer.devices))
    encoder = initial_encoder(config)
    corpus = build(config["data"]).to(device)
    loader = StepLoader(corpus, settings, rank=rank_info.rank)
    module = build(
        config["objective"],
        encoder=encoder,
        optimization=build(config["optimizer"]),
        seed=settings.seed,
        precision=settings.trainer.precision,
        compile=_compiles(settings.trainer.compile, device, loader),
        batch_size=settings.batch_size,
        steps_per_epoch=loader.steps_per_epoch,
    ).train()
    held_out = None
    if module.held_out_names and is_first:
        held_out = build(config["generator"]).to(device)(HELD_OUT_SERIES, seed=HELD_OUT_SEED)

    loader.first_step, checkpoint, damaged = checkpoints.newest_sound(folder.checkpoints)
    if checkpoint is not None:
        check_fingerprint(folder, corpus.size, corpus.fingerprint())
    if is_first:
        parameters = sum(weight.numel() for weight in encoder.parameters())
        _record_start(folder, corpus, parameters)
        _print_readings(corpus.readings)
        for path in damaged:
            print(f"Passing over {path}, which is damaged", flush=True)
        if checkpoint is not None:
            print(f"Resuming from step {loader.first_step:,}, {checkpoint}", flush=True)
        print(
            f"Training {parameters:,} parameters on {rank_info.ranks} x {device.type} "
            f"for {_length_in_words(loader)}, into {folder.path}",
            flush=True,
        )

    signals = HeldSignals()
    monitor = Monitor(settings, loader, signals)
    callbacks = _callbacks(monitor, folder, is_first=is_first, held_out=held_out, logger=logger)
    files = inputs.sources(config["data"]) if is_first else []
    with inputs.recording(folder.path, files), warnings.catch_warnings():
        _quiet_lightning()
        trainer = _trainer(settings.trainer, rank_info, device, loader, callbacks, folder.path)
        try:
            trainer.fit(module, loader, ckpt_path=checkpoint)
        finally:
            signals.release()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def rank_device(settings: TrainerSettings, rank_info: RankInfo) -> torch.device:
    """The CPU, or this rank's own GPU, which becomes the current one."""
    if device_name(settings.accelerator) == "cpu":
        return choose_device("cpu")
    if (visible := torch.cuda.device_count()) < settings.devices:
        advice = "ask for fewer, or set trainer.accelerator=cpu"
        if rank_info.by_slurm:
            advice = f"give srun --gpus-per-node in place of --gpus-per-task, {advice}"
        raise InputError(
            f"trainer.devices={settings.devices} needs that many GPUs, and {visible} are "
            f"visible: {advice}"
        )
    torch.cuda.set_device(rank_info.local_rank)
    return choose_device(f"cuda:{rank_info.local_rank}")


def _compiles(setting: bool | str, device: torch.device, loader: StepLoader) -> bool:
    if setting is True and device.type == "cuda" and not HAS_TRITON:  # as on Windows
        raise InputError("trainer.compile=true needs Triton on CUDA, and it is not installed")
    if isinstance(setting, bool):
        return setting
    has_few_steps = loader.max_steps is not None and loader.max_steps < MIN_COMPILED_STEPS
    is_brief = loader.max_seconds is not None and loader.max_seconds < MIN_COMPILED_SECONDS
    return device.type == "cuda" and HAS_TRITON and not (has_few_steps or is_brief)


def _record_start(folder: RunFolder, corpus: Corpus, parameters: int) -> None:
    folder.update(parameters=parameters, corpus_size=corpus.size, corpus_marks=corpus.fingerprint())
    if corpus.readings:
        folder.update(tables=dict(corpus.readings))


def _print_readings(readings: Mapping[str, str]) -> None:
    for table, reading in list(readings.items())[:MAX_PRINTED_TABLES]:
        print(f"{table}: {reading}", flush=True)
    if len(readings) > MAX_PRINTED_TABLES:
        print(f"run.json says how all {len(readings):,} tables were read", flush=True)


def _length_in_words(loader: StepLoader) -> str:
    limits = []
    if loader.max_steps:
        limits.append(f"{loader.max_steps:,} steps")
    if loader.max_seconds:
        limits.append(f"{loader.max_seconds:g} s")
    return " or ".join(limits)


def _callbacks(
    monitor: Monitor,
    folder: RunFolder,
    *,
    is_first: bool,
    held_out: Tensor | None,
    logger: Logger | None,
) -> list[Callback]:
    """They act in this order after a step: check, show, save, and only then stop."""
    settings = monitor.settings
    callbacks: list[Callback] = [monitor, StopOnDivergence(monitor)]
    if is_first and settings.progress:
        callbacks.append(ProgressBar(monitor))
    if is_first:
        callbacks.append(MetricsWriter(monitor, folder.metrics, held_out=held_out, logger=logger))
    return [
        *callbacks,
        Snapshots(monitor, folder),
        FinalModel(monitor, folder, keep_best=settings.keep == "best_epoch"),
        Checkpoints(monitor, folder, keep=settings.keep_checkpoints),
        StopOnSignal(monitor),
    ]


def _trainer(
    settings: TrainerSettings,
    rank_info: RankInfo,
    device: torch.device,
    loader: StepLoader,
    callbacks: list[Callback],
    out: Path,
) -> Trainer:
    strategy: Any = "auto"
    environment: Any = environments.LightningEnvironment()
    if rank_info.ranks > 1:
        strategy = SameStreamDDP()
        environment = SlurmStep() if rank_info.by_slurm else environments.TorchElasticEnvironment()
    trainer = Trainer(
        accelerator=device.type,
        devices=settings.devices,
        num_nodes=settings.num_nodes,
        strategy=strategy,
        plugins=[environment, checkpoints.AtomicCheckpoints()],
        callbacks=callbacks,
        max_steps=loader.max_steps or -1,
        max_epochs=-1,
        default_root_dir=out,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    skip_sigterm_broadcast(trainer)
    return trainer


def _quiet_lightning() -> None:
    """Drop its banners, and its advice on matters that are settled here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for advice in (
        "LeafSpec",
        "all_gather is deprecated",
        "GPU available but not",
        "`srun` command",
    ):
        warnings.filterwarnings("ignore", f".*{advice}")
