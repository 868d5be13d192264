"""`Encoder.embed` on arrays as users have them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

from cauker.errors import InputError
from cauker.models import Mantis, MantisV2, Moment

SIZES = dict(width=64, depth=2, heads=2, head_size=32, mlp=96)
WALKS = np.random.default_rng(0).normal(size=(6, 3, 100)).cumsum(2).astype(np.float32)
ROWS = WALKS[:, 0]


@pytest.fixture(scope="module")
def mantis():
    return Mantis.seeded(0, **SIZES).eval()


def resized(rows, length):
    return F.interpolate(torch.tensor(rows)[:, None], length, mode="linear")[:, 0]


def test_views_are_resized_embedded_and_joined(mantis):
    found = mantis.embed(ROWS, lengths=[64, 512], differences=True, precision="float32")
    views = [resized(rows, length) for rows in (ROWS, np.diff(ROWS)) for length in (64, 512)]
    torch.testing.assert_close(found, torch.cat([mantis(view) for view in views], dim=1))
    assert not found.requires_grad


@pytest.mark.parametrize("network", [Mantis, MantisV2])
def test_poolings_skip_the_class_token(network):
    encoder = network.seeded(0, **SIZES).eval()
    tokens = encoder.block_outputs(resized(ROWS, 512))[0].detach().numpy()
    special, patches = tokens[:, encoder.class_token], np.delete(tokens, encoder.class_token, 1)
    halves = patches[:, :16].mean(1) - patches[:, 16:].mean(1)
    expected = np.hstack([special, patches.mean(1), patches.max(1), patches.std(1), halves])
    names = ["class", "mean", "max", "std", "halves"]
    found = encoder.embed(ROWS, layer=0, pooling=names, precision="float32")
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_layers_come_in_the_order_asked(mantis):
    both = mantis.embed(ROWS, layer=[-1, 0], precision="float32")
    each = [mantis.embed(ROWS, layer=layer, precision="float32") for layer in (1, 0)]
    torch.testing.assert_close(both, torch.cat(each, dim=1))


def test_channels_are_joined_or_averaged(mantis):
    each = [mantis.embed(WALKS[:, channel]) for channel in range(3)]
    assert torch.equal(mantis.embed(WALKS), torch.cat(each, dim=1))
    torch.testing.assert_close(mantis.embed(WALKS, channels="mean"), sum(each) / 3)


def test_every_container_gives_the_same_embedding(mantis):
    read_only = ROWS.copy()
    read_only.flags.writeable = False
    for rows in (
        torch.tensor(ROWS, requires_grad=True),
        ROWS.astype(np.float64),
        ROWS.astype(">f8"),
        ROWS.astype(object),
        ROWS.tolist(),
        list(ROWS[:, None]),
        np.asfortranarray(ROWS),
        ROWS[:, ::-1].copy()[:, ::-1],
        read_only,
        pd.DataFrame(ROWS),
        pd.Series(list(ROWS)),
    ):
        assert torch.equal(mantis.embed(rows), mantis.embed(ROWS))


@pytest.mark.parametrize("network", [Mantis, MantisV2, Moment])
def test_an_embedding_does_not_depend_on_its_neighbours(network):
    encoder, rng = network.seeded(0, depth=2), np.random.default_rng(1)
    ragged = [rng.normal(size=length) for length in [1, 2, 2, *rng.integers(3, 2000, 34)]]
    together = encoder.embed(ragged, differences=True)
    assert together.isfinite().all()
    chosen = [36, 0, 7, 31]
    assert torch.equal(
        encoder.embed([ragged[i] for i in chosen], differences=True), together[chosen]
    )


@pytest.mark.parametrize("network", [Mantis, MantisV2, Moment])
def test_fast_precision_stays_close_to_float32(network):
    encoder = network.seeded(0, **SIZES)
    fast, exact = encoder.embed(ROWS), encoder.embed(ROWS, precision="float32")
    assert fast.dtype == torch.float32
    assert (fast - exact).norm() < 0.01 * exact.norm()
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(encoder.embed(ROWS, precision="float32"), exact)


def test_embedding_inside_a_training_step_leaves_it_whole():
    encoder = Mantis.seeded(0, **SIZES)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(encoder.embed(ROWS), encoder.embed(ROWS))
        encoder.project(resized(ROWS, 512)).sum().backward()
    assert encoder.training
    assert all(each.grad is not None for each in encoder.parameters())


@pytest.mark.parametrize("training", [False, True])
def test_threads_can_share_an_encoder(training):
    encoder = Mantis.seeded(0, **SIZES).train(training)
    batches = [np.tile(ROWS, (copies, 1)) for copies in (1, 30, 2, 20, 1, 10)]
    with ThreadPoolExecutor(3) as pool:
        for found, batch in zip(pool.map(encoder.embed, batches), batches, strict=True):
            assert torch.equal(found[-6:], encoder.untrained(0).embed(batch[-6:]))
    assert encoder.training == training


def with_value(value):
    rows = ROWS.astype(np.float64)
    rows[4, 9] = value
    return rows


def test_gaps_and_padding_are_read_as_the_estimators_read_them(mantis):
    filled = with_value(ROWS[4, [8, 10]].astype(float).mean())
    expected = mantis.embed(filled, precision="float32")
    padded = np.c_[with_value(np.nan), np.full((6, 5), np.nan)]
    for given in padded, list(padded), np.ma.masked_equal(with_value(-999), -999):
        torch.testing.assert_close(mantis.embed(given, precision="float32"), expected)


def test_a_tensor_on_a_gpu_gives_what_its_copy_on_the_host_does(mantis, monkeypatch):
    monkeypatch.setattr("cauker.device.REHEARSING", True)
    walks, keywords = WALKS + 20 * WALKS[:, :, :1], {"batch_size": 8, "differences": True}
    expected = mantis.embed(walks, **keywords)
    monkeypatch.setattr("cauker.models.reader.as_series", None)
    assert torch.equal(mantis.embed(torch.tensor(walks), **keywords), expected)


@pytest.mark.parametrize(
    ("series", "keywords", "message"),
    [
        (with_value(-np.inf), {}, "series 4 holds inf"),
        (list(with_value(np.inf)), {}, "series 4 holds inf"),
        (np.stack([ROWS, with_value(1e17)], 1), {"batch_size": 3}, "series 4 has values beyond"),
        (ROWS[:, :, None], {}, "100 channels of length 1"),
        (with_value(1e300), {}, "series 4 has values beyond"),
        (ROWS[0], {}, r"must be \(n, length\)"),
        (ROWS[:0], {}, "no series"),
        ([], {}, "no series"),
        ([ROWS[0], []], {}, "series 1 has no values"),
        ([WALKS[0], WALKS[1, :2]], {}, "series 1 has 2 channels"),
        ([["a", "b"]], {}, "must hold real numbers"),
        ([[[1, 2], [3]]], {}, "must hold real numbers"),
        (ROWS * 1j, {}, "real numbers"),
        (ROWS, {"layer": 2}, "blocks are 0 to 1"),
        (ROWS, {"layer": "last"}, "layer must be"),
        (ROWS, {"pooling": "cls"}, "pooling must be among class, mean"),
        (ROWS, {"lengths": [512, 100]}, "length 100 does not suit"),
        (ROWS, {"lengths": []}, "lengths is empty"),
        (ROWS, {"channels": "sum"}, "channels must be"),
        (ROWS, {"precision": "half"}, "precision must be"),
        (ROWS, {"batch_size": 0}, "batch_size must be"),
        (ROWS, {"layers": 1}, "unexpected keyword argument 'layers'"),
    ],
)
def test_bad_input_gets_one_clear_error(mantis, series, keywords, message):
    with pytest.raises(InputError, match=message):
        mantis.embed(series, **keywords)
