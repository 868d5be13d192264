"""Where a run's ranks come from: `srun`, `torchrun`, or processes started here.

Lightning's default would rerun the command line in each rank, and with it a whole sweep. The cells
of a local sweep also get a process each, so that a crash or a broken CUDA context ends only one.
They fork from a server that has imported torch once, which makes a start cheap.
"""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

from cauker.errors import InputError
from cauker.training.signals import HeldSignals

PRELOAD = ["cauker.training.zero_shot", "cauker.generator", "numba", "torch._dynamo"]


@dataclass(frozen=True, kw_only=True)
class RankInfo:
    """One process among those of a run."""

    rank: int = 0
    local_rank: int = 0
    ranks: int = 1
    by_slurm: bool = False
    tasks_per_node: frozenset[int] = frozenset()
    """The different numbers of ranks that Slurm has put on its nodes."""


def current_rank() -> RankInfo:
    env = os.environ
    if "LOCAL_RANK" in env and "RANK" in env:
        rank, local, ranks = (int(env[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"))
        return RankInfo(rank=rank, local_rank=local, ranks=ranks)
    # SLURM_NTASKS is also set in a batch script that never calls srun.
    if (ranks := int(env.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        rank, local = int(env["SLURM_PROCID"]), int(env["SLURM_LOCALID"])
        layout = env.get("SLURM_STEP_TASKS_PER_NODE", "")  # such as 2(x3),1
        counts = frozenset(int(part.partition("(")[0]) for part in layout.split(",") if part)
        return RankInfo(
            rank=rank, local_rank=local, ranks=ranks, by_slurm=True, tasks_per_node=counts
        )
    return RankInfo()


def can_start_ranks() -> bool:
    """Not on Windows, which can neither fork nor pass a stop signal on."""
    return "forkserver" in multiprocessing.get_all_start_methods()


def run_ranks(work: Callable[[], None], ranks: int) -> None:
    """Call `work` in `ranks` new processes, pass stop signals on, and raise the first failure."""
    signals = HeldSignals()
    signals.hold()
    try:
        while stopped_by := _run_once(work, ranks, signals):
            signals.deliver(stopped_by)
    finally:
        signals.release()


def _run_once(work: Callable[[], None], ranks: int, signals: HeldSignals) -> int:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOAD)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"WORLD_SIZE": ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    running: dict[Any, Any] = {}
    forwarded = stopped_by = 0
    try:
        for rank in range(ranks):
            own = {**shared, "LOCAL_WORLD_SIZE": ranks, "RANK": rank, "LOCAL_RANK": rank}
            env = {**os.environ, **{name: str(value) for name, value in own.items()}}
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=_child, args=(work, env, _determinism(), sender))
            process.start()
            sender.close()
            running[receiver] = process
        # Pipes tell how a rank ended. Exit codes come by the server, which a signal may have hit.
        while running:
            if signals.received != forwarded:
                forwarded = signals.received
                _send(forwarded, running)
            ended: list[Any] = wait(list(running), timeout=0.1)
            for receiver in ended:
                process = running.pop(receiver)
                try:
                    outcome = receiver.recv()
                except EOFError:
                    process.join(1)
                    outcome = 0 if signals.received else _death(process.exitcode)
                if isinstance(outcome, Exception):
                    raise outcome
                stopped_by = stopped_by or outcome
                process.join()
    finally:
        _send(signal.SIGKILL, running)
    return signals.received or stopped_by


def _determinism() -> int:
    """The caller's `torch.use_deterministic_algorithms`, which a new process would not have."""
    torch = sys.modules.get("torch")
    return torch.get_deterministic_debug_mode() if torch else 0


def _death(code: int | None) -> InputError:
    hint = ", as happens when memory runs out" if code == -signal.SIGKILL else ""
    return InputError(f"a training process died with exit code {code}{hint}")


def _send(number: int, running: dict[Any, Any]) -> None:
    for process in running.values():
        with suppress(ProcessLookupError):
            os.kill(process.pid, number)


def _child(work: Callable[[], None], env: dict[str, str], determinism: int, sender: Any) -> None:
    """Sends 0 when done, the number of the signal that stopped it, or an exception."""
    os.environ.clear()
    os.environ.update(env)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        if determinism:
            import torch

            torch.use_deterministic_algorithms(True, warn_only=determinism == 1)
        work()
        sender.send(0)
    except KeyboardInterrupt:
        sender.send(signal.SIGINT)
    except SystemExit as stop:
        is_signal = isinstance(stop.code, int) and stop.code > 128
        sender.send(int(stop.code or 0) - 128 if is_signal else InputError(str(stop.code)))
    except InputError as error:
        sender.send(InputError(str(error)))
    except Exception:
        sender.send(RuntimeError(traceback.format_exc()))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGKILL)
