"""One rank's share of a run: build everything from the config, resume if possible, and train."""

import logging
import os
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import environments

from cauker.errors import InputError
from cauker.training import checkpoints, inputs
from cauker.training.build import build
from cauker.training.ddp import SameStreamDDP, SlurmStep
from cauker.training.folder import RunFolder
from cauker.training.marks import check_marks
from cauker.training.plan import StepLoader
from cauker.training.processes import RankInfo
from cauker.training.supervisor import Supervisor

MAX_PRINTED_TABLES = 10
HELD_OUT_SERIES = 256
HELD_OUT_SEED = 2**40
"""Above every seed that a run accepts, so no corpus holds these series."""
MIN_COMPILED_STEPS = 2000
MIN_COMPILED_SECONDS = 300
"""A run shorter than either would not win back the time that compiling takes."""


def fit(
    config: Mapping[str, Any], folder: RunFolder, place: RankInfo, logger: Logger | None
) -> None:
    device = choose_device(config["trainer"], place)
    if place.ranks > 1 and "OMP_NUM_THREADS" not in os.environ and not place.by_slurm:
        torch.set_num_threads(max(1, torch.get_num_threads() // config["trainer"]["devices"]))
    encoder = _encoder(config)
    corpus = build(config["data"]).to(device)
    plan = StepLoader(corpus, config, rank=place.rank, ranks=place.ranks)
    module = build(
        config["objective"],
        encoder=encoder,
        optimization=build(config["optimizer"]),
        seed=config["seed"],
        precision=config["trainer"]["precision"],
        compile=_compiles(config["trainer"]["compile"], device, plan),
        batch_size=plan.batch_size,
        steps_per_epoch=plan.steps_per_epoch,
    ).train()
    held_out = None
    if module.held_out_names and place.rank == 0:
        held_out = build(config["generator"]).to(device)(HELD_OUT_SERIES, seed=HELD_OUT_SEED)
    supervisor = Supervisor(config, folder=folder, plan=plan, held_out=held_out, logger=logger)

    plan.first_step, checkpoint, damaged = checkpoints.newest_sound(folder.checkpoints)
    marks = corpus.marks()
    if checkpoint is not None:
        check_marks(folder, corpus.size, marks)
    if place.rank == 0:
        parameters = sum(weight.numel() for weight in encoder.parameters())
        folder.update(parameters=parameters, corpus_size=corpus.size, corpus_marks=marks)
        if corpus.readings:
            folder.update(tables=dict(corpus.readings))
        for table, reading in list(corpus.readings.items())[:MAX_PRINTED_TABLES]:
            print(f"{table}: {reading}", flush=True)
        if len(corpus.readings) > MAX_PRINTED_TABLES:
            print(f"run.json says how all {len(corpus.readings):,} tables were read", flush=True)
        for path in damaged:
            print(f"Passing over {path}, which is damaged", flush=True)
        if checkpoint is not None:
            print(f"Resuming from step {plan.first_step:,}, {checkpoint}", flush=True)
        length = [f"{plan.steps:,} steps"] if plan.steps else []
        length += [f"{plan.seconds:g} s"] if plan.seconds else []
        print(
            f"Training {parameters:,} parameters on {place.ranks} x {device.type} "
            f"for {' or '.join(length)}, into {folder.path}",
            flush=True,
        )
    files = inputs.sources(config["data"]) if place.rank == 0 else []
    with inputs.recording(folder.path, files), warnings.catch_warnings():
        _quiet_lightning()
        trainer = _trainer(config["trainer"], place, device, plan, supervisor)
        try:
            trainer.fit(module, plan, ckpt_path=checkpoint)
        finally:
            supervisor.close()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def choose_device(settings: Mapping[str, Any], place: RankInfo) -> torch.device:
    kind, found = settings["accelerator"], torch.cuda.device_count()
    if kind not in ("auto", "cpu", "cuda", "gpu"):
        raise InputError(f"trainer.accelerator must be auto, cpu or cuda, not {kind!r}")
    if kind == "cpu" or (kind == "auto" and not found):
        return torch.device("cpu")
    if found < settings["devices"]:
        slurm = "give srun --gpus-per-node in place of --gpus-per-task, " if place.by_slurm else ""
        raise InputError(
            f"trainer.devices={settings['devices']} needs that many GPUs, and {found} are "
            f"visible: {slurm}ask for fewer, or set trainer.accelerator=cpu"
        )
    torch.cuda.set_device(place.local_rank)
    return torch.device("cuda", place.local_rank)


def _encoder(config: Mapping[str, Any]) -> Any:
    if config["weights"] is not None:
        return build(config["loader"], str(config["weights"]))
    torch.default_generator.manual_seed(config["seed"])
    return build(config["model"])


def _compiles(setting: Any, device: torch.device, plan: StepLoader) -> bool:
    lacks_triton = device.type == "cuda" and find_spec("triton") is None  # as on Windows
    if setting is True and lacks_triton:
        raise InputError("trainer.compile=true needs Triton on CUDA, and it is not installed")
    if isinstance(setting, bool):
        return setting
    if setting != "auto":
        raise InputError(f"trainer.compile must be auto, true or false, not {setting!r}")
    return (
        device.type == "cuda"
        and not lacks_triton
        and (plan.steps or MIN_COMPILED_STEPS) >= MIN_COMPILED_STEPS
        and (plan.seconds or MIN_COMPILED_SECONDS) >= MIN_COMPILED_SECONDS
    )


def _trainer(
    settings: Mapping[str, Any],
    place: RankInfo,
    device: torch.device,
    plan: StepLoader,
    supervisor: Supervisor,
) -> Trainer:
    strategy: Any = "auto"
    environment: Any = environments.LightningEnvironment()
    if place.ranks > 1:
        strategy = SameStreamDDP()
        environment = SlurmStep() if place.by_slurm else environments.TorchElasticEnvironment()
    trainer = Trainer(
        accelerator=device.type,
        devices=settings["devices"],
        num_nodes=settings["num_nodes"],
        strategy=strategy,
        plugins=[environment, checkpoints.AtomicCheckpoints()],
        callbacks=[supervisor],
        max_steps=plan.steps or -1,
        max_epochs=-1,
        default_root_dir=supervisor.folder.path,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    # Lightning would make the host wait at every step to share a signal that we hold ourselves.
    vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = lambda: None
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
