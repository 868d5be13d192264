"""Our networks against the authors' packages, through the folders that each side writes."""

import pytest
import torch

from cauker.models import Mantis, MantisV2, Moment, load, upstream

pytestmark = pytest.mark.filterwarnings("ignore")


def series(length=512):
    """Walks at many scales and levels, as the scalar encoders meet them."""
    generator = torch.Generator().manual_seed(0)
    walks = torch.randn(6, length, generator=generator).cumsum(1)
    return (walks + torch.tensor([0, 5, -30, 0, 1, 9])[:, None]) * torch.logspace(-3, 4, 6)[:, None]


def perturbed(network):
    """Norm weights of 1 and biases of 0 would hide a tensor put in the wrong place."""
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for parameter in network.parameters():
            size = 0.2 if parameter.ndim == 1 else 0.2 * parameter.std()
            parameter += size * torch.randn(parameter.shape, generator=generator)
    return network.eval()


def their_mantis(name, **settings):
    torch.manual_seed(0)
    architecture = pytest.importorskip("mantis.architecture")
    return perturbed(getattr(architecture, name)(device="cpu", **settings))


def their_moment(**sizes):
    torch.manual_seed(0)
    t5 = dict(d_model=512, d_ff=1024, d_kv=64, num_heads=6, num_layers=8, vocab_size=8) | sizes
    config = dict(
        task_name="reconstruction",
        model_name="MOMENT",
        transformer_type="encoder_only",
        transformer_backbone="google/flan-t5-small",
        d_model=None,
        seq_len=512,
        patch_len=8,
        patch_stride_len=8,
        t5_config=t5 | {"feed_forward_proj": "gated-gelu"},
    )
    trainable = dict(
        freeze_embedder=False, freeze_encoder=False, enable_gradient_checkpointing=False
    )
    pipeline = pytest.importorskip("momentfm").MOMENTPipeline
    return perturbed(pipeline(config, model_kwargs=trainable)), config


def assert_same_outputs_and_gradients(ours, our_output, theirs, their_output):
    torch.testing.assert_close(our_output, their_output, atol=1e-4, rtol=0)
    direction = torch.randn(our_output.shape, generator=torch.Generator().manual_seed(2))
    (our_output * direction).sum().backward()
    (their_output * direction).sum().backward()
    gradients = upstream.to_theirs(ours, {name: p.grad for name, p in ours.named_parameters()})
    expected = upstream.current_names({name: p.grad for name, p in theirs.named_parameters()})
    assert gradients.keys() == expected.keys()
    for name, gradient in gradients.items():
        error = (gradient - expected[name]).abs().max()
        assert error <= 1e-4 * expected[name].abs().max(), name


@pytest.mark.parametrize("name", ["MantisV1", "MantisV2"])
def test_mantis_matches_in_outputs_and_gradients(name, tmp_path):
    theirs = their_mantis(name, pre_training=True)
    theirs.save_pretrained(tmp_path)
    ours = load(tmp_path)
    assert type(ours) is {"MantisV1": Mantis, "MantisV2": MantisV2}[name]
    x = series()
    assert_same_outputs_and_gradients(ours, ours.project(x), theirs, theirs(x[:, None]))


@pytest.mark.parametrize("name", ["MantisV1", "MantisV2"])
@pytest.mark.parametrize("length", [64, 96, 1024])
def test_inner_layers_and_other_lengths_match(name, length, tmp_path):
    theirs = their_mantis(name, transf_depth=3, return_transf_layer=1, output_token="combined")
    theirs.save_pretrained(tmp_path)
    x = series(length)
    ours = load(tmp_path).embed(
        x, layer=1, pooling=["class", "mean"], lengths=length, precision="float32", batch_size=6
    )
    torch.testing.assert_close(ours, theirs(x[:, None]), atol=1e-4, rtol=0)


def test_moment_matches_in_outputs_and_gradients(tmp_path):
    theirs, config = their_moment()
    theirs.save_pretrained(tmp_path, config=config)
    ours = load(tmp_path)
    assert type(ours) is Moment
    x = series()[:3] / series()[:3].std(1, keepdim=True)
    visible = torch.rand(3, 64, generator=torch.Generator().manual_seed(3)) > 0.3
    mask, observed = visible.repeat_interleave(8, dim=1).long(), torch.ones(3, 512)
    expected = theirs(x_enc=x[:, None], input_mask=observed, mask=mask).reconstruction[:, 0]
    assert_same_outputs_and_gradients(ours, ours.reconstruct(x, visible), theirs, expected)
    channels = series()[:4].view(2, 2, 512)
    embedded = ours.embed(channels, precision="float32", batch_size=4)
    torch.testing.assert_close(embedded, theirs.embed(x_enc=channels).embeddings, atol=1e-4, rtol=0)


def test_moment_matches_where_distances_reach_the_last_bucket(tmp_path):
    theirs, config = their_moment(d_model=64, d_ff=96, num_heads=2, num_layers=2)
    theirs.save_pretrained(tmp_path, config=config)
    x = series(1200)
    ours = load(tmp_path).embed(x, lengths=1200, precision="float32", batch_size=6)
    torch.testing.assert_close(ours, theirs.embed(x_enc=x[:, None]).embeddings, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "network"), [("MantisV1", Mantis), ("Mantis8M", Mantis), ("MantisV2", MantisV2)]
)
def test_exported_mantis_loads_there(name, network, tmp_path):
    ours = perturbed(network(depth=2, mlp=64))
    ours.export(tmp_path / "exported")
    theirs = (
        their_mantis(name, transf_depth=1)
        .from_pretrained(tmp_path / "exported", device="cpu")
        .eval()
    )
    torch.testing.assert_close(ours(series()), theirs(series()[:, None]), atol=1e-4, rtol=0)


def test_exported_moment_loads_there(tmp_path):
    pipeline = pytest.importorskip("momentfm").MOMENTPipeline
    ours = perturbed(Moment(width=64, depth=2, heads=2, mlp=96))
    ours.export(tmp_path / "exported")
    theirs = pipeline.from_pretrained(tmp_path / "exported", strict=True).eval()
    expected = theirs.embed(x_enc=series()[:, None]).embeddings
    torch.testing.assert_close(ours(series()), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["MantisV1", "MantisV2", "MOMENT"])
def test_fresh_weights_have_the_published_distribution(name, monkeypatch):
    monkeypatch.setitem(globals(), "perturbed", lambda network: network)
    if name == "MOMENT":
        theirs, ours = their_moment(num_layers=1)[0], Moment(depth=1)
    else:
        theirs = their_mantis(name, transf_depth=1)
        ours = {"MantisV1": Mantis, "MantisV2": MantisV2}[name](depth=1)
    expected = theirs.state_dict()
    for key, tensor in upstream.to_theirs(ours, ours.state_dict()).items():
        tolerance = 6 * tensor.numel() ** -0.5 * expected[key].std()
        assert abs(tensor.mean() - expected[key].mean()) <= tolerance, key
        assert abs(tensor.std() - expected[key].std()) <= tolerance, key


@pytest.mark.parametrize("name", ["MantisV1", "MantisV2", "MOMENT"])
def test_dropout_adds_the_same_noise(name, tmp_path):
    """A dropout that is missing, or has another rate, changes the spread over copies."""
    x = series(64)[3:4].expand(1500, -1)
    if name == "MOMENT":
        theirs, config = their_moment(d_model=32, d_ff=32, d_kv=16, num_heads=2, num_layers=2)
        theirs.save_pretrained(tmp_path, config=config)
        visible = torch.arange(8).expand(len(x), -1) % 3 > 0
        mask = visible.repeat_interleave(8, dim=1).long()
        ours = load(tmp_path).train().reconstruct(x, visible)
        output = theirs.train()(x_enc=x[:, None], input_mask=torch.ones_like(mask), mask=mask)
        expected = output.reconstruction[:, 0]
    else:
        sizes = dict(hidden_dim=32, transf_num_heads=2, transf_dim_head=16, transf_mlp_dim=32)
        theirs = their_mantis(name, transf_depth=2, **sizes)
        theirs.save_pretrained(tmp_path)
        ours, expected = load(tmp_path).train()(x), theirs.train()(x[:, None])
    assert ((ours.mean(0) - expected.mean(0)).abs() < 0.2 * expected.std(0)).all()
    assert abs((ours.var(0) / expected.var(0)).log().mean()) < 0.04
