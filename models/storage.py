"""The model folder: config.json beside model.safetensors. It holds data, and names no code."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from cauker.errors import InputError
from cauker.files import atomic_path

FORMAT_VERSION = 1
CONFIG = "config.json"
SAFETENSORS = "model.safetensors"


def write_folder(folder: str | Path, config: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Write a new folder atomically. A config in our own format also gets the weights' checksum."""
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists: save into a new folder")
    with atomic_path(folder) as partial:
        partial.mkdir()
        (partial / SAFETENSORS).write_bytes(serialize(tensors))
        if "format_version" in config:
            config = {**config, "sha256": digest(partial / SAFETENSORS)}
        (partial / CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def serialize(tensors: dict[str, Tensor]) -> bytes:
    # Copies, because safetensors refuses tensors that share memory.
    copies = {name: each.cpu().contiguous().clone() for name, each in tensors.items()}
    return safetensors.torch.save(copies, {"format": "pt"})


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
