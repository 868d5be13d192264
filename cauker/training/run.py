"""One run from start to end. torch is imported only by the processes that have work to do."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from cauker import caches
from cauker.errors import InputError
from cauker.training import inputs
from cauker.training.build import build
from cauker.training.fingerprint import check_fingerprint
from cauker.training.folder import RunFolder
from cauker.training.processes import RankInfo, can_start_ranks, current_rank, run_ranks
from cauker.training.settings import RunSettings, TrainerSettings


def run(
    config: Mapping[str, Any], out: Path, *, origin: Mapping[str, Any], isolate: bool = False
) -> None:
    """Train and score into `out`, going on from whatever is there.

    `config` is plain and resolved, `origin` goes into run.json, and `isolate` asks for a process
    of its own even on one device, where the system allows.
    """
    folder, rank_info = RunFolder(out), current_rank()
    settings = RunSettings.of(folder.continued(config))
    _check_devices(settings.trainer, rank_info)
    folder.check(settings.config)
    if folder.has_learned():
        _check_inputs(settings, folder, origin, is_first=rank_info.rank == 0)
    if folder.is_complete(with_scores=settings.score.enabled):
        if rank_info.rank == 0:
            print(f"{out} is already finished")
        return

    caches.make_inductor_private()
    work = partial(_run_rank, settings, folder, origin)
    trainer, started = settings.trainer, rank_info.ranks
    wants_own_process = isolate and can_start_ranks() and started == 1
    if started == trainer.world_size and not wants_own_process:
        work()
    elif started == 1 and trainer.num_nodes == 1:
        try:
            run_ranks(work, trainer.devices)
        except Exception as error:
            folder.note_failure(error)
            raise
    else:
        raise InputError(
            f"trainer.devices={trainer.devices} and trainer.num_nodes={trainer.num_nodes} need "
            f"{trainer.world_size} processes, and {started} were started: use srun, torchrun or "
            "hydra/launcher=submitit_slurm with one task per device"
        )


def _check_devices(trainer: TrainerSettings, rank_info: RankInfo) -> None:
    if trainer.world_size > 1 and not can_start_ranks():
        raise InputError(
            "several devices are not supported on Windows: use WSL, or trainer.devices=1 and "
            "trainer.num_nodes=1 with trainer.accumulate_grad_batches"
        )
    if rank_info.tasks_per_node - {trainer.devices}:
        started = " or ".join(map(str, sorted(rank_info.tasks_per_node)))
        raise InputError(
            f"trainer.devices={trainer.devices} needs that many tasks on every node, and srun "
            f"started {started}: give srun --ntasks-per-node and trainer.devices the same number"
        )


def _check_inputs(
    settings: RunSettings, folder: RunFolder, origin: Mapping[str, Any], *, is_first: bool
) -> None:
    """Refuse weights or data other than those that the folder's results came from."""
    config, record = settings.config, folder.record()
    if record.get("start") not in (None, origin.get("start")):
        raise InputError(
            f"{folder.path} was started from other weights than {config['weights']} now holds: "
            "restore them, or choose another out"
        )
    blocks = {folder.path: config["data"]}
    if settings.score.enabled and folder.is_scored():
        blocks[folder.scores] = config["score"]["data"]
    for home, block in blocks.items():
        try:
            files = inputs.sources(block)
        except InputError as error:
            if not folder.model.exists():
                raise
            print(f"The data of {home} is not compared: {error}")  # training needs it no more
            continue
        inputs.check(home, files, restamp=is_first)
        # A finished run of 0.1.0 has no record of its files, only a fingerprint of its corpus.
        is_unrecorded = home == folder.path and not (home / inputs.RECORD).exists()
        if is_unrecorded and folder.model.exists() and files and record["corpus_marks"]:
            corpus = build(block)
            check_fingerprint(folder, corpus.size, corpus.fingerprint())


def _run_rank(settings: RunSettings, folder: RunFolder, origin: Mapping[str, Any]) -> None:
    from cauker.training.fit import fit

    config, rank_info = settings.config, current_rank()
    if rank_info.rank > 0:
        if not folder.model.exists():
            fit(settings, folder, rank_info, None)
        return
    with folder.claim(config, origin), _logging(config, folder) as logger:
        archive = None
        if settings.score.enabled:
            from cauker.training import zero_shot

            archive = zero_shot.prepare(config)
        if folder.model.exists():
            print(f"Resuming {folder.path}: its training is done", flush=True)
        else:
            fit(settings, folder, rank_info, logger)
        if archive is not None:
            folder.update(status="trained")
            with inputs.recording(folder.scores, inputs.sources(config["score"]["data"])):
                zero_shot.score(config, folder, archive, logger)
    print(f"The model is in {folder.model}", flush=True)


@contextmanager
def _logging(config: Mapping[str, Any], folder: RunFolder) -> Iterator[Any]:
    """The wandb run of this folder, if one is asked for. Its id outlives a restart."""
    if not config["logger"]:
        yield None
        return
    import wandb

    record = folder.record()
    run_id = record.get("wandb_id") or uuid.uuid4().hex[:16]
    folder.update(wandb_id=run_id)
    block = {"name": folder.path.name, "group": record.get("sweep")}
    block |= {name: value for name, value in config["logger"].items() if value is not None}
    logger = build(block, id=run_id, save_dir=folder.path)
    try:
        logger.log_hyperparams({key: value for key, value in config.items() if key != "logger"})
    except wandb.Error as error:
        raise InputError(
            f"wandb cannot start: {error} logger.offline=true needs no account"
        ) from error
    exit_code = 1
    try:
        yield logger
        exit_code = 0
    finally:
        logger.experiment.finish(exit_code=exit_code)
