"""Saving and loading: our folders, checkpoints, the published layouts, and files gone wrong."""

import json
import os

import pytest
import safetensors.torch
import torch

from cauker.errors import InputError
from cauker.models import Mantis, MantisV2, Moment, load, upstream, weights

SIZES = dict(width=32, depth=2, heads=2, head_size=16, mlp=48)


def assert_same(found, expected, skip="none"):
    assert found.settings() == expected.settings()
    assert not found.training
    for name, tensor in expected.state_dict().items():
        assert name.startswith(skip) or torch.equal(found.state_dict()[name], tensor), name


def checkpoint(encoder):
    state = {f"encoder.{name}": each for name, each in encoder.state_dict().items()}
    return {"encoder_settings": encoder.settings(), "state_dict": state | {"other": torch.ones(1)}}


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture
def folder(tmp_path):
    Mantis.seeded(1, **SIZES).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def exported(tmp_path):
    Mantis.seeded(1, **SIZES).export(tmp_path / "exported")
    return tmp_path / "exported"


@pytest.mark.parametrize("network", [Mantis, MantisV2, Moment])
def test_every_way_out_comes_back(network, tmp_path):
    encoder = network.seeded(1, **SIZES)
    encoder.save(tmp_path / "model")
    encoder.export(tmp_path / "exported")
    torch.save(checkpoint(encoder), tmp_path / "step-1.ckpt")
    state = torch.get_rng_state()
    for name in (
        "model",
        "model/model.safetensors",
        "model/config.json",
        "",
        "exported",
        "step-1.ckpt",
    ):
        assert_same(load(tmp_path / name), encoder)
    assert torch.equal(torch.get_rng_state(), state)


def test_pretrained_names_the_folder_in_the_package(folder, monkeypatch):
    monkeypatch.setattr(weights, "PRETRAINED", folder)
    assert_same(load("pretrained"), load(folder))


def test_each_load_of_the_shipped_encoder_is_its_own():
    changed = load("pretrained").train()
    changed.experts[0].first.register_forward_hook(lambda *_: None)
    torch.nn.init.zeros_(changed.experts[0].first.weight)
    changed.widths.append(1)
    fresh = load("pretrained")
    assert_same(fresh, load(weights.PRETRAINED))
    assert not (fresh.training or fresh.experts[0].first._forward_hooks)
    assert fresh.widths == changed.widths[:-1]


def test_saving_never_overwrites(folder):
    with pytest.raises(InputError, match="already exists"):
        Mantis.seeded(2, **SIZES).save(folder)
    assert_same(load(folder), Mantis.seeded(1, **SIZES))


@pytest.mark.parametrize("prefix", ["vit_unit", "transf_unit"])
def test_bare_files_of_the_authors_trainers_load(prefix, tmp_path):
    encoder = Mantis.seeded(1, depth=1, heads=2)
    theirs = {k.replace("vit_unit", prefix): v for k, v in upstream.exported(encoder).items()}
    torch.save({"net_param": {f"module.{k}": v for k, v in theirs.items()}}, tmp_path / "a.pth")
    assert_same(load(tmp_path / "a.pth"), encoder)
    utica = {name: each for name, each in theirs.items() if not name.startswith("prj.")}
    utica |= {
        f"{prefix}.{name}": torch.ones(256) for name in ("mask_token", "norm.weight", "norm.bias")
    }
    torch.save(utica, tmp_path / "pytorch_model.bin")
    assert_same(load(tmp_path), encoder, skip="projector")


def test_a_hub_name_is_downloaded(exported, monkeypatch):
    asked = []

    def snapshot_download(name, allow_patterns):
        asked.append(name)
        if name != "someone/mantis":
            raise ConnectionError("no network\nand details")
        return str(exported)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    monkeypatch.chdir(exported.parent)
    assert_same(load("someone/mantis"), load(exported))
    with pytest.raises(InputError, match=r"Hugging Face did not give it: no network$"):
        load("someone/else")
    with pytest.raises(InputError, match="no such file"):
        load("exported/mistyped")
    assert asked == ["someone/mantis", "someone/else"]


def flip_a_bit(content):
    middle = len(content) // 2 // 4 * 4
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("name", ["model.safetensors", "step-1.ckpt"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: content[:20], "is damaged"),
        (lambda content: content[:-100], "is damaged"),
        (flip_a_bit, "is damaged"),
        (lambda content: b"1,0.5,0.25\n2,0.1,0.3\n", "not a weights file"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(folder, name, damage, message):
    torch.save(checkpoint(load(folder)), folder / "step-1.ckpt")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(folder / name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2, "settings": None}, "format version 2"),
        ({"architecture": "chronos"}, "'chronos' is not one of mantis"),
        ({"settings": SIZES | {"depth": 3}}, "lacks blocks.2"),
        ({"settings": SIZES | {"depth": 1}}, "has blocks.1"),
        ({"settings": SIZES | {"mlp": 64}}, r"has shape \(.*48.*\), not \(.*64"),
        ({"settings": SIZES | {"colour": 1}}, "colour"),
        ({"settings": {"width": 16_384, "depth": 128, "mlp": 16_384}}, "too large"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(folder, changes, message):
    edit_config(folder, **changes)
    with pytest.raises(InputError, match=message):
        load(folder)


def test_a_missing_or_broken_config_is_named(folder):
    file = folder / "config.json"
    file.write_text(file.read_text().replace("\n", "\r\n"), encoding="utf-8-sig")
    assert_same(load(folder), Mantis.seeded(1, **SIZES))
    file.write_text("{")
    with pytest.raises(InputError, match=r"config\.json is not valid JSON"):
        load(folder)
    file.unlink()
    with pytest.raises(InputError, match=r"config\.json that belongs beside these weights"):
        load(folder)


def test_published_settings_that_would_change_the_function_are_refused(exported):
    edit_config(exported, epsilon_scalar_enc=1.5)
    with pytest.raises(InputError, match=r"epsilon_scalar_enc is 1\.5"):
        load(exported)
    (exported / "config.json").unlink()
    with pytest.raises(InputError, match=r"needs its config\.json"):
        load(exported)


def test_other_models_and_diverged_weights_are_refused(exported, tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "other.pt")
    with pytest.raises(InputError, match="not the weights of Mantis"):
        load(tmp_path / "other.pt")
    torch.save({"epoch": 3, "state_dict": {}}, tmp_path / "other.ckpt")
    with pytest.raises(InputError, match="neither a CauKer checkpoint"):
        load(tmp_path / "other.ckpt")
    tensors = safetensors.torch.load((exported / "model.safetensors").read_bytes())
    tensors["vit_unit.cls_token"][3] = torch.nan
    safetensors.torch.save_file(tensors, exported / "model.safetensors")
    with pytest.raises(InputError, match="cls_token holds NaN"):
        load(exported)


def test_a_newer_checkpoint_and_an_unfinished_run_are_refused(folder, tmp_path):
    file = tmp_path / "run" / "checkpoints" / "step-1.ckpt"
    file.parent.mkdir(parents=True)
    torch.save(checkpoint(load(folder)) | {"format_version": 2}, file)
    with pytest.raises(InputError, match="format version 2"):
        load(file)
    with pytest.raises(InputError, match="has not finished"):
        load(tmp_path / "run")


def test_loading_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": MakesAFolder()}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="could run code"):
        load(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()
