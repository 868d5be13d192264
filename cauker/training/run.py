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
from cauker.training.folder import RunFolder
from cauker.training.marks import check_marks
from cauker.training.processes import can_start_ranks, current_rank, run_ranks

MAX_SEED = 2**32 - 1
MAX_DEVICES = 64
MAX_NODES = 4096


def run(
    config: Mapping[str, Any], out: Path, *, origin: Mapping[str, Any], isolate: bool = False
) -> None:
    """Train and score into `out`, going on from whatever is there.

    `config` is plain and resolved, `origin` goes into run.json, and `isolate` asks for a process
    of its own even on one device, where the system allows.
    """
    devices, nodes = (config["trainer"][name] for name in ("devices", "num_nodes"))
    for name, value, least, most in (
        ("seed", config["seed"], 0, MAX_SEED),
        ("trainer.devices", devices, 1, MAX_DEVICES),
        ("trainer.num_nodes", nodes, 1, MAX_NODES),
    ):
        if type(value) is not int or not least <= value <= most:
            raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    folder, place = RunFolder(out), current_rank()
    if devices * nodes > 1 and not can_start_ranks():
        raise InputError(
            "several devices are not supported on Windows: use WSL, or trainer.devices=1 and "
            "trainer.num_nodes=1 with trainer.accumulate_grad_batches"
        )
    if place.tasks_per_node - {devices}:
        raise InputError(
            f"trainer.devices={devices} needs that many tasks on every node, and srun started "
            f"{' or '.join(map(str, sorted(place.tasks_per_node)))}: give srun "
            "--ntasks-per-node and trainer.devices the same number"
        )
    config = folder.continued(config)
    folder.check(config)
    if folder.has_learned():
        _check_inputs(config, folder, origin, is_first=place.rank == 0)
    if folder.is_complete(config):
        if place.rank == 0:
            print(f"{out} is already finished")
        return

    caches.make_inductor_private()
    isolate = isolate and can_start_ranks()
    work = partial(_run_rank, config, folder, origin)
    if place.ranks == devices * nodes and not (isolate and place.ranks == 1):
        work()
    elif place.ranks == nodes == 1:
        try:
            run_ranks(work, devices)
        except Exception as error:
            folder.note_failure(error)
            raise
    else:
        raise InputError(
            f"trainer.devices={devices} and trainer.num_nodes={nodes} need {devices * nodes} "
            f"processes, and {place.ranks} were started: use srun, torchrun or "
            "hydra/launcher=submitit_slurm with one task per device"
        )


def _check_inputs(
    config: Mapping[str, Any], folder: RunFolder, origin: Mapping[str, Any], *, is_first: bool
) -> None:
    """Refuse weights or data other than those that the folder's results came from."""
    record = folder.record()
    if record.get("start") not in (None, origin.get("start")):
        raise InputError(
            f"{folder.path} was started from other weights than {config['weights']} now holds: "
            "restore them, or choose another out"
        )
    blocks = {folder.path: config["data"]}
    if config["score"]["enabled"] and any(folder.scores.glob("*/*")):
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
        is_unrecorded = home == folder.path and not (home / inputs.RECORD).exists()
        if is_unrecorded and folder.model.exists() and files and record.get("corpus_marks"):
            corpus = build(block)
            check_marks(folder, corpus.size, corpus.marks())


def _run_rank(config: Mapping[str, Any], folder: RunFolder, origin: Mapping[str, Any]) -> None:
    from cauker.training.fit import fit

    place = current_rank()
    if place.rank > 0:
        if not folder.model.exists():
            fit(config, folder, place, None)
        return
    with folder.claim(config, origin), _logging(config, folder) as logger:
        archive = None
        if config["score"]["enabled"]:
            from cauker.training import zero_shot

            archive = zero_shot.prepare(config)
        if folder.model.exists():
            print(f"Resuming {folder.path}: its training is done", flush=True)
        else:
            fit(config, folder, place, logger)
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
    settings = {"name": folder.path.name, "group": record.get("sweep")}
    settings |= {name: value for name, value in config["logger"].items() if value is not None}
    logger = build(settings, id=run_id, save_dir=folder.path)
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
