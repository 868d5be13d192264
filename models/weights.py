"""Opening weights: ours, users' and the published ones. No file is allowed to run code."""

import inspect
import json
import re
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from cauker.checks import plain
from cauker.errors import InputError, NeedsNetwork
from cauker.models import upstream
from cauker.models.custom import DEFAULT_LENGTH, CustomEncoder, Network, as_encoder
from cauker.models.encoder import Encoder, seeded_generator
from cauker.models.mantis import Mantis, MantisV2
from cauker.models.moment import Moment
from cauker.models.pyramid import Pyramid
from cauker.models.storage import CONFIG, FORMAT_VERSION, SAFETENSORS, digest, serialize

ARCHITECTURES: dict[str, type[Encoder]] = {
    network.architecture: network for network in (Mantis, MantisV2, Moment, Pyramid)
}
PRETRAINED = Path(__file__).parent / "pretrained"
WEIGHTS = (SAFETENSORS, "pytorch_model.bin")
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def load(
    source: str | Path, *, network: Network | None = None, arguments: dict[str, Any] | None = None
) -> Encoder:
    """Open an encoder, on the CPU and in evaluation mode.

    `source` is a model folder, a run folder, a checkpoint, a folder or file in the layout of the
    Mantis or MOMENT authors, a Hugging Face name, or "pretrained".

    The weights of your own network need that `network`: a module, which is copied, or a function
    that builds one. Its `arguments`, if given, must be those that it was trained with.
    """
    if source == "pretrained" and network is None:
        return _copied(_shipped(PRETRAINED))
    return _read(source, network, arguments)


@cache
@torch.inference_mode(False)
def _shipped(folder: Path) -> Encoder:
    """Kept, because building it takes as long as fitting a small dataset."""
    encoder = _read(folder)
    encoder.default_probe = "best"
    return encoder


def _copied(module: Any) -> Any:
    """A deep copy of one of our own modules, ten times faster than `copy.deepcopy`."""
    own = object.__new__(type(module))
    for name, value in vars(module).items():
        vars(own)[name] = value.copy() if isinstance(value, dict | list | set) else value
    for name, child in module._modules.items():
        own._modules[name] = _copied(child)
    for name, weight in module.named_parameters(recurse=False):
        own._parameters[name] = torch.nn.Parameter(weight.detach().clone())
    for name, buffer in module.named_buffers(recurse=False):
        own._buffers[name] = buffer.clone()
    return own


def _read(
    source: str | Path, network: Network | None = None, arguments: dict[str, Any] | None = None
) -> Encoder:
    try:
        file = _weights_file(source)
        content = _read_weights(file)
        if "encoder_settings" in content:
            settings, tensors = _from_checkpoint(content)
        else:
            config = _read_config(file.with_name(CONFIG))
            tensors = _tensors(content.get("net_param", content))
            if "architecture" not in config:
                if network is not None:
                    raise InputError("CauKer did not save these weights, so they take no network")
                return _from_published(config, tensors)
            _check_version(config)
            if config.get("sha256") != digest(file):
                raise InputError(
                    f"{file.name} is damaged, or is not the file that {CONFIG} describes"
                )
            settings = {"architecture": config["architecture"], **config["settings"]}
        encoder = build(settings) if network is None else _build_own(settings, network, arguments)
        _check_tensors(tensors, encoder.state_dict())
        encoder.load_state_dict(tensors)
    except NeedsNetwork as error:
        raise NeedsNetwork(f"cannot load {source}: {error}") from None
    except (InputError, OSError) as error:
        raise InputError(f"cannot load {source}: {error}") from None
    return encoder


def create(network: Network, **settings: Any) -> Encoder:
    """A new encoder, as `as_encoder` makes it, of which it is sure that it can be saved."""
    encoder = as_encoder(network, **settings)
    if type(encoder) not in ARCHITECTURES.values():
        _check_can_be_saved(encoder)
    return encoder


def _check_can_be_saved(encoder: Encoder) -> None:
    """Go through saving and rebuilding in memory, so that no training is lost to a fault there."""
    try:
        json.dumps(encoder.settings())
        serialize(encoder.state_dict())
        encoder.untrained().load_state_dict(encoder.state_dict())
    except Exception as error:  # the user's code may fail in any way
        raise InputError(
            f"the model could not be saved and opened again: {error}. Its state "
            "must be tensors and its settings plain values, and a subclass of Encoder must set "
            "architecture and pass every setting to Encoder.__init__"
        ) from error


def _weights_file(source: str | Path) -> Path:
    path = PRETRAINED if source == "pretrained" else Path(source).expanduser()
    path = path.parent if path.name == CONFIG else path
    if path.is_file():
        return path
    if not path.exists():
        # A mistyped path under a folder that exists here is not sent to the hub.
        if isinstance(source, str) and HUB_NAME.fullmatch(source) and not path.parent.exists():
            return _download(source)
        raise InputError("there is no such file or folder")
    for file in (folder / name for folder in (path, path / "model") for name in WEIGHTS):
        if file.is_file():
            return file
    if (path / "checkpoints").is_dir():
        raise InputError("this run has not finished: resume it, or name a file in its checkpoints/")
    raise InputError(f"the folder holds no {' or '.join(WEIGHTS)}")


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        for weights in WEIGHTS:
            folder = Path(snapshot_download(name, allow_patterns=[CONFIG, weights]))
            if (folder / weights).is_file():
                return folder / weights
    except Exception as error:  # the hub's errors have no common base
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"it is no local path, and Hugging Face did not give it: {cause}"
        ) from None
    raise InputError(f"the Hugging Face repository holds no {' or '.join(WEIGHTS)}")


def _read_config(file: Path) -> dict[str, Any]:
    if not file.is_file():
        return {}
    try:
        config = json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{CONFIG} is not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise InputError(f"{CONFIG} does not hold a model's settings")
    if "architecture" in config and not isinstance(config.get("settings"), dict):
        _check_version(config)
        raise InputError(f"{CONFIG} does not hold a model's settings")
    return config


def _read_weights(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        start = stream.read(64)
    if not start:
        raise InputError(f"{file.name} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{file.name} is a Git LFS pointer: run `git lfs pull`")
    try:
        if file.suffix == ".safetensors":
            return safetensors.torch.load_file(file)
        with zipfile.ZipFile(file) as archive:  # torch.load does not check the checksums
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum is wrong")
        content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file fails in many ways
        if "GLOBAL" in str(error):
            raise InputError(f"{file.name} holds Python objects, which could run code") from None
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file.name} is damaged, or is not a weights file ({cause})") from None
    if not isinstance(content, dict):
        raise InputError(f"{file.name} holds no named weights")
    return content


def _tensors(content: Any) -> dict[str, Tensor]:
    if not isinstance(content, dict) or not all(
        isinstance(name, str) and isinstance(each, Tensor) for name, each in content.items()
    ):
        raise InputError("it is neither a CauKer checkpoint nor a set of named weights")
    return content


def _check_version(content: dict[str, Any]) -> None:
    version = content.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(
            f"it has format version {version!r}, and this CauKer reads version {FORMAT_VERSION}"
        )


def _from_checkpoint(checkpoint: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The encoder's settings and weights, without those of its objective."""
    _check_version(checkpoint)
    tensors = {
        name.removeprefix("encoder."): each
        for name, each in _tensors(checkpoint.get("state_dict")).items()
        if name.startswith("encoder.")
    }
    return checkpoint["encoder_settings"], tensors


def _from_published(config: dict[str, Any], tensors: dict[str, Tensor]) -> Encoder:
    if any(name.startswith("blocks.") for name in tensors):
        raise InputError(f"the {CONFIG} that belongs beside these weights is missing")
    tensors = upstream.current_names(tensors)
    encoder = build(upstream.read_settings(config, tensors))
    expected = upstream.to_theirs(encoder, encoder.state_dict())
    # Only pretraining uses Mantis's projector. UTICA has none, and V1 doubles its width when it is
    # built for a combined read-out: either way it stays fresh.
    projector = {name: each for name, each in expected.items() if name.startswith("prj.")}
    if any(
        name not in tensors or tensors[name].shape != expected[name].shape for name in projector
    ):
        tensors |= projector
    _check_tensors(tensors, expected)
    upstream.fill(encoder, tensors)
    return encoder


def build(stored: dict[str, Any]) -> Encoder:
    settings = dict(stored)
    architecture = settings.pop("architecture", None)
    if str(architecture) not in ARCHITECTURES:
        raise _needs_network(stored)
    network = ARCHITECTURES[architecture]
    try:
        inspect.signature(network).bind(**settings)
    except TypeError as error:
        raise InputError(f"{architecture} {error}") from None
    return network.seeded(0, **settings).eval()


def _build_own(
    stored: dict[str, Any], network: Network, arguments: dict[str, Any] | None
) -> Encoder:
    with seeded_generator(0):
        encoder = as_encoder(
            network,
            length=stored.get("length", DEFAULT_LENGTH),
            arguments=stored.get("arguments") if arguments is None else arguments,
        )
    if encoder.architecture != stored.get("architecture"):
        raise _needs_network(stored)
    # A setting such as a dilation changes the function and no weight's shape.
    before, now = stored, encoder.settings()
    if encoder.architecture == CustomEncoder.architecture:
        before, now = stored.get("arguments", {}), now["arguments"]
    for name in sorted(before.keys() | now.keys()):
        if plain(before.get(name)) != plain(now.get(name)):
            raise InputError(
                f"it was trained with model.{name}={before.get(name)}, not {now.get(name)}"
            )
    return encoder.eval()


def _needs_network(stored: dict[str, Any]) -> NeedsNetwork:
    return NeedsNetwork(
        f"architecture {stored.get('name', stored.get('architecture'))!r} is not one of "
        f"{', '.join(ARCHITECTURES)}. If it is your own, give it as in training, with "
        "--config-dir and model=, or in Python with load(source, network=module)"
    )


def _check_tensors(found: dict[str, Tensor], expected: dict[str, Tensor]) -> None:
    for problem, names in (("lacks", expected.keys() - found), ("has", found.keys() - expected)):
        if names:
            raise InputError(
                f"the weights do not fit the settings: the file {problem} {min(names)}"
                + (f" and {len(names) - 1} more" if len(names) > 1 else "")
            )
    for name, tensor in found.items():
        if tensor.shape != expected[name].shape:
            raise InputError(
                f"the weights do not fit the settings: {name} has shape {tuple(tensor.shape)}, "
                f"not {tuple(expected[name].shape)}"
            )
        # A network may keep infinities on purpose, as in an attention mask.
        if not tensor.isfinite().all() and not tensor.equal(expected[name]):
            raise InputError(f"{name} holds NaN or infinite values")
