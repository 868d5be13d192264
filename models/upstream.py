"""The layouts in which the authors of Mantis and MOMENT store their weights.

One table per architecture says where each of their tensors lies inside ours, and serves both ways.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from cauker.errors import InputError
from cauker.models.encoder import Encoder
from cauker.models.mantis_tokens import PATCHES, SCALAR_WIDTH, SCALES
from cauker.models.positions import BUCKETS, rotary_order, sinusoids

# Their name, our name, and the index of their tensor in ours.
Slot = tuple[str, str, Any]

MANTIS_SETTINGS = {
    "seq_len": "length",
    "kernel_size": "kernel",
    "hidden_dim": "width",
    "transf_depth": "depth",
    "transf_num_heads": "heads",
    "transf_dim_head": "head_size",
    "transf_mlp_dim": "mlp",
    "transf_dropout": "dropout",
}
T5_SETTINGS = {
    "d_model": "width",
    "num_layers": "depth",
    "num_heads": "heads",
    "d_kv": "head_size",
    "d_ff": "mlp",
    "dropout_rate": "dropout",
}
# Settings of theirs that have one value here. Another would load, and compute something else.
MANTIS_FIXED = {
    "num_patches": PATCHES,
    "scalar_scales": list(SCALES),
    "hidden_dim_scalar_enc": SCALAR_WIDTH,
    "epsilon_scalar_enc": 1.1,
}
MOMENT_FIXED = {
    "transformer_type": "encoder_only",
    "patch_len": 8,
    "patch_stride_len": 8,
    "add_positional_embedding": True,
}
T5_FIXED = {
    "feed_forward_proj": "gated-gelu",
    "layer_norm_epsilon": 1e-6,
    "relative_attention_num_buckets": BUCKETS,
    "relative_attention_max_distance": 128,
}
# Tensors do not show how attention splits into heads. These are (heads, head size) by (width,
# depth, heads * head size) for the published sizes, whose files may come with no config.json.
MANTIS_HEADS = {
    (256, 1, 256): (2, 128),
    (256, 3, 512): (4, 128),
    (256, 6, 1024): (8, 128),
    (256, 12, 2048): (16, 128),
    (512, 12, 4096): (16, 256),
}
# Tables that we compute, T5's word table, and UTICA's pretraining leftovers.
UNUSED = (
    ".pe",
    ".scales",
    "encoder.embed_tokens.weight",
    "transf_unit.mask_token",
    "transf_unit.norm.weight",
    "transf_unit.norm.bias",
)


def current_names(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors in use, without the marks of data-parallel training or of older releases."""
    names = {
        name.removeprefix("module.").replace("vit_unit.", "transf_unit."): name for name in tensors
    }
    return {new: tensors[old] for new, old in names.items() if not new.endswith(UNUSED)}


def read_settings(config: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    """Our settings from their config.json, which may be empty, and their tensors."""
    if "patch_embedding.mask_embedding" in tensors:
        t5 = config.get("t5_config")
        if not isinstance(t5, dict):
            raise InputError("MOMENT weights need the config.json that holds their t5_config")
        _check_fixed({**config, **t5}, MOMENT_FIXED | T5_FIXED)
        settings = _rename(t5, T5_SETTINGS) | _rename(config, {"seq_len": "length"})
        return {"architecture": "moment", **settings}
    _check_fixed(config, MANTIS_FIXED)
    settings = _rename(config, MANTIS_SETTINGS)
    if "transf_unit.transformer.layers.0.attention.wQKV.weight" in tensors:
        return {"architecture": "mantis_v2", **settings}
    first_block = "transf_unit.transformer.layers.0"
    qkv = tensors.get(f"{first_block}.0.fn.to_qkv.weight")
    mlp = tensors.get(f"{first_block}.1.fn.net.0.weight")
    if qkv is None or mlp is None:
        raise InputError("these are not the weights of Mantis, Mantis V2 or MOMENT")
    if not settings:
        width, depth = qkv.shape[-1], sum(name.endswith("to_qkv.weight") for name in tensors)
        if (size := (width, depth, len(qkv) // 3)) not in MANTIS_HEADS:
            raise InputError("this Mantis has no published size, so it needs its config.json")
        heads, head_size = MANTIS_HEADS[size]
        settings = dict(width=width, depth=depth, heads=heads, head_size=head_size, mlp=len(mlp))
    return {"architecture": "mantis", **settings}


def config(encoder: Encoder) -> dict[str, Any]:
    """The config.json from which their package builds the same network."""
    settings = encoder.settings()
    if encoder.architecture == "moment":
        t5 = {theirs: settings[ours] for theirs, ours in T5_SETTINGS.items()}
        return MOMENT_FIXED | {
            "task_name": "reconstruction",
            "model_name": "MOMENT",
            "transformer_backbone": "google/flan-t5-small",  # only a label beside t5_config
            "model_kwargs": {},
            "d_model": settings["width"],
            "seq_len": settings["length"],
            "t5_config": t5 | T5_FIXED | {"vocab_size": 2},
        }
    if encoder.architecture == "mantis_v2":
        del settings["length"]
    return {theirs: settings[ours] for theirs, ours in MANTIS_SETTINGS.items() if ours in settings}


def exported(encoder: Encoder) -> dict[str, Tensor]:
    """Everything that their model.safetensors holds."""
    tensors = to_theirs(encoder, encoder.state_dict()) | _fixed_tables(encoder)
    if encoder.architecture != "mantis":
        return tensors
    # Both of their V1 classes read the older prefix; one would silently skip the newer.
    return {name.replace("transf_unit.", "vit_unit."): each for name, each in tensors.items()}


def _fixed_tables(encoder: Encoder) -> dict[str, Tensor]:
    width = encoder.settings()["width"]
    if encoder.architecture == "moment":
        return {
            "patch_embedding.position_embedding.pe": sinusoids(5000, width)[None],
            "encoder.embed_tokens.weight": torch.zeros(2, width),
        }
    tables = {f"tokgen_unit.scalar_encoders.{i}.scales": torch.tensor(SCALES) for i in range(2)}
    if encoder.architecture == "mantis":
        tables["transf_unit.pos_encoder.pe"] = sinusoids(PATCHES + 1, width)[:, None]
    return tables


def to_theirs(encoder: Encoder, ours: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rearrange our weights, or their gradients, into the published tensors."""
    return {theirs: ours[name][index] for theirs, name, index in _slots(encoder)}


def fill(encoder: Encoder, theirs: dict[str, Tensor]) -> None:
    """Copy every published tensor into `encoder`."""
    ours = encoder.state_dict()
    for published, name, index in _slots(encoder):
        ours[name][index] = theirs[published].float()


def _rename(config: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {ours: config[theirs] for theirs, ours in names.items() if theirs in config}


def _check_fixed(config: dict[str, Any], fixed: dict[str, Any]) -> None:
    for name, value in fixed.items():
        if config.get(name) not in (None, value):
            raise InputError(f"{name} is {config[name]!r}, and only {value!r} is supported")


def _slots(encoder: Encoder) -> Iterator[Slot]:
    settings = encoder.settings()
    if encoder.architecture == "moment":
        return _moment_slots(settings)
    return _mantis_slots(settings)


def _affine(theirs: str, ours: str, index: Any = ...) -> Iterator[Slot]:
    for part in ("weight", "bias"):
        yield f"{theirs}.{part}", f"{ours}{part}", index


def _mantis_slots(settings: dict[str, Any]) -> Iterator[Slot]:
    convolutions, scalars = "token_generator.convolutions.", "token_generator.scalars."
    for branch in range(2):
        convolution = f"tokgen_unit.convs.{branch}.conv"
        yield f"{convolution}.weight", f"{convolutions}weight", (branch, slice(None), None)
        yield f"{convolution}.bias", f"{convolutions}bias", branch
        yield from _affine(f"tokgen_unit.layer_norms.{branch}", f"{convolutions}norm_", branch)
        for scale in range(len(SCALES)):
            scalar = f"tokgen_unit.scalar_encoders.{branch}.encoders.{scale}"
            yield f"{scalar}.w", f"{scalars}weight", (branch, scale, None)
            yield f"{scalar}.b", f"{scalars}bias", (branch, scale, None)
            yield from _affine(f"{scalar}.layer_norm", f"{scalars}norm_", (branch, scale))
    yield from _affine("tokgen_unit.linear_encoder.linear", "token_generator.linear.")
    yield from _affine("tokgen_unit.linear_encoder.layer_norm", "token_generator.norm.")
    yield "transf_unit.cls_token", "class_vector", ...
    yield from _affine("prj.0", "projector.0.")
    yield from _affine("prj.1", "projector.1.")
    for number in range(settings["depth"]):
        theirs, ours = f"transf_unit.transformer.layers.{number}", f"blocks.{number}"
        if settings["architecture"] == "mantis":
            yield from _affine(f"{theirs}.0.norm", f"{ours}.attention_norm.")
            yield f"{theirs}.0.fn.to_qkv.weight", f"{ours}.qkv.weight", ...
            yield from _affine(f"{theirs}.0.fn.to_out.0", f"{ours}.attention_out.")
            yield from _affine(f"{theirs}.1.norm", f"{ours}.mlp_norm.")
            yield from _affine(f"{theirs}.1.fn.net.0", f"{ours}.mlp_in.")
            yield from _affine(f"{theirs}.1.fn.net.3", f"{ours}.mlp_out.")
        else:
            rows = _v2_rows(settings["heads"], settings["head_size"])
            yield f"{theirs}.norm1.scale", f"{ours}.attention_norm.weight", ...
            yield from _affine(f"{theirs}.attention.wQKV", f"{ours}.qkv.", rows)
            yield from _affine(f"{theirs}.attention.wO", f"{ours}.attention_out.")
            yield f"{theirs}.norm2.scale", f"{ours}.mlp_norm.weight", ...
            yield from _affine(f"{theirs}.mlp.0", f"{ours}.mlp_in.")
            yield from _affine(f"{theirs}.mlp.2", f"{ours}.mlp_out.")


def _v2_rows(heads: int, size: int) -> Tensor:
    """Our row for each of theirs, which run over (q/k/v, channel, head)."""
    rows = torch.arange(3 * heads * size).view(3, heads, size)
    rows[:2] = rows[:2, :, rotary_order(size).argsort()]
    return rows.transpose(1, 2).flatten()


def _moment_slots(settings: dict[str, Any]) -> Iterator[Slot]:
    yield "patch_embedding.mask_embedding", "hidden_vector", ...
    yield "patch_embedding.value_embedding.weight", "patch_embedding.weight", ...
    yield "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight", "score_bias", ...
    yield "encoder.final_layer_norm.weight", "final_norm.weight", ...
    yield from _affine("head.linear", "head.")
    inner, mlp = settings["heads"] * settings["head_size"], settings["mlp"]
    for number in range(settings["depth"]):
        for theirs, ours, index in (
            ("0.layer_norm", "attention_norm", ...),
            ("0.SelfAttention.q", "qkv", slice(inner)),
            ("0.SelfAttention.k", "qkv", slice(inner, 2 * inner)),
            ("0.SelfAttention.v", "qkv", slice(2 * inner, None)),
            ("0.SelfAttention.o", "attention_out", ...),
            ("1.layer_norm", "mlp_norm", ...),
            ("1.DenseReluDense.wi_0", "mlp_in", slice(mlp)),
            ("1.DenseReluDense.wi_1", "mlp_in", slice(mlp, None)),
            ("1.DenseReluDense.wo", "mlp_out", ...),
        ):
            published = f"encoder.block.{number}.layer.{theirs}.weight"
            yield published, f"blocks.{number}.{ours}.weight", index
