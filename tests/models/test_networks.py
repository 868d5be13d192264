"""Sizes, precision, tracing and hard inputs, for each architecture."""

import copy
import pickle

import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate

from cauker.errors import InputError
from cauker.models import Mantis, MantisV2, Moment
from cauker.models.precision import fast_dtype

NETWORKS = [Mantis, MantisV2, Moment]


def small(network, **settings):
    return network.seeded(0, **dict(width=64, depth=2, heads=2, head_size=32, mlp=96) | settings)


def walks(count=4, length=512):
    return torch.randn(count, length, generator=torch.Generator().manual_seed(0)).cumsum(1)


def pretraining_output(encoder, series):
    if isinstance(encoder, Moment):
        visible = torch.arange(64, device=series.device).expand(len(series), -1) % 3 > 0
        return encoder.reconstruct(series, visible)
    return encoder.project(series)


def output_and_gradient(encoder, series, run=pretraining_output):
    output = run(encoder, series)
    direction = torch.linspace(-1, 1, output.numel(), device=series.device).view_as(output)
    gradients = torch.autograd.grad((output * direction).sum(), list(encoder.parameters()))
    return output.double().cpu(), torch.cat([each.flatten() for each in gradients]).double().cpu()


def assert_near(found, expected, share):
    for each, right in zip(found, expected, strict=True):
        assert (each - right).norm() <= share * right.norm()


@pytest.mark.parametrize(
    ("name", "parameters", "objective"),
    [
        ("mantis_0.75m", 753_664, "Contrastive"),
        ("mantis_2.6m", 2_592_768, "Contrastive"),
        ("mantis", 8_103_936, "Contrastive"),
        ("mantis_29m", 28_563_456, "Contrastive"),
        ("mantis_114m", 114_140_928, "Contrastive"),
        ("mantis_v2", 4_188_672, "Contrastive"),
        ("moment", 18_891_976, "Masked"),
        ("moment_base", 84_967_304, "Masked"),
        ("moment_large", 308_349_448, "Masked"),
    ],
)
def test_configs_have_the_published_sizes(name, parameters, objective):
    with initialize_config_module("cauker.configs", version_base=None):
        config = compose("train", [f"model={name}"])
    with torch.device("meta"):
        encoder = instantiate(config.model)
    assert sum(each.numel() for each in encoder.parameters()) == parameters
    assert objective in config.objective._target_


@pytest.mark.parametrize("network", NETWORKS)
def test_kernels_agree_with_plain_torch_in_both_precisions(network):
    encoder = small(network).eval()
    exact = output_and_gradient(copy.deepcopy(encoder).double(), walks().double())
    assert_near(output_and_gradient(encoder, walks()), exact, 1e-5)
    with torch.autocast("cpu", torch.bfloat16):
        assert encoder(walks()).dtype == torch.float32
        assert_near(output_and_gradient(encoder, walks()), exact, 3e-2)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("reduced", [False, True])
def test_constant_and_extreme_series_give_finite_gradients(network, reduced):
    levels = torch.tensor([0, 1, -3e-30, 1e-4, 7e12])[:, None].expand(-1, 512)
    series = torch.cat([levels, walks(2) * torch.tensor([[1e-20], [1e12]]), torch.eye(512)[:1]])
    with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
        output, gradient = output_and_gradient(small(network), series)
    assert output.isfinite().all()
    assert gradient.isfinite().all()


@pytest.mark.parametrize("network", NETWORKS)
def test_gradients_reach_the_series(network):
    series = torch.cat([walks(2), torch.ones(1, 512)]).requires_grad_()
    small(network).eval()(series)[:, 0].sum().backward()
    assert series.grad.isfinite().all()
    assert series.grad[:2].ne(0).any(1).all()


@pytest.mark.parametrize("network", NETWORKS)
def test_training_traces_as_one_graph(network):
    encoder = small(network, dropout=0.0)
    compiled = torch.compile(pretraining_output, backend="eager", fullgraph=True, dynamic=False)
    with torch.autocast("cpu", torch.bfloat16):
        traced = output_and_gradient(encoder, walks(), compiled)
        torch.clear_autocast_cache()
        assert_near(traced, output_and_gradient(encoder, walks()), 3e-2)


@pytest.mark.cuda
@pytest.mark.parametrize("network", NETWORKS)
def test_cuda_agrees_with_the_cpu(network):
    encoder = small(network, dropout=0.0)
    expected, embedded = output_and_gradient(encoder, walks()), encoder.embed(walks())
    encoder, series = encoder.cuda(), walks().cuda()
    assert_near(output_and_gradient(encoder, series), expected, 1e-3)
    assert_near([encoder.embed(walks())], [embedded], 3e-2)
    assert encoder.embed(series).is_cuda
    compiled = torch.compile(pretraining_output, fullgraph=True, dynamic=False)
    with torch.autocast("cuda", torch.bfloat16, enabled=fast_dtype("cuda") == torch.bfloat16):
        assert_near(output_and_gradient(encoder, series, compiled), expected, 3e-2)


@pytest.mark.parametrize("network", NETWORKS)
def test_block_outputs_and_activations(network):
    encoder = small(network, depth=3).eval()
    outputs, pairs = encoder.block_outputs(walks()), encoder.activation_pairs(walks())
    tokens = 64 if network is Moment else 33
    assert [each.shape for each in outputs] == [(4, tokens, 64)] * 3
    for layer, output in enumerate(outputs):
        pooled = output.mean(1) if network is Moment else output[:, encoder.class_token]
        torch.testing.assert_close(encoder.features(walks(), layer=layer), pooled)
    assert [after.shape for _, after in pairs] == [(4, tokens, 96)] * 3
    for before, after in pairs:
        assert torch.equal(before.sign(), after.sign())
        assert after.min() > -0.3 > before.min()


def test_hidden_patches_do_not_leak_into_the_reconstruction():
    encoder, visible = small(Moment).eval(), torch.arange(64).expand(4, -1) % 3 > 0
    changed = walks().where(visible.repeat_interleave(8, dim=1), 1e6)
    assert torch.equal(encoder.reconstruct(changed, visible), encoder.reconstruct(walks(), visible))


@pytest.mark.parametrize("network", NETWORKS)
def test_untrained_is_the_seeded_start_and_leaves_the_global_generator(network):
    encoder = small(network)
    settings = encoder.settings()
    assert settings.pop("architecture") == network.architecture
    torch.manual_seed(5)
    expected, state = network(**settings).state_dict(), torch.get_rng_state()
    torch.testing.assert_close(encoder.untrained(5).state_dict(), expected, atol=0, rtol=0)
    assert not torch.equal(encoder.untrained(6).embed(walks()), encoder.untrained(5).embed(walks()))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(pickle.loads(pickle.dumps(encoder)).embed(walks()), encoder.embed(walks()))


@pytest.mark.parametrize(
    ("network", "settings", "message"),
    [
        (Mantis, {"length": 500}, "multiples of 32"),
        (Mantis, {"length": 32}, "from 64"),
        (Mantis, {"depth": 0}, "depth must be"),
        (Mantis, {"width": "wide"}, "width must be"),
        (Mantis, {"dropout": 1.0}, "dropout must be"),
        (MantisV2, {"kernel": 40}, "kernel must be odd"),
        (MantisV2, {"head_size": 33}, "head_size must be even"),
        (Moment, {"length": 100}, "multiples of 8"),
        (Moment, {"mlp": 10**9}, "mlp must be"),
    ],
)
def test_senseless_settings_are_refused_by_name(network, settings, message):
    with pytest.raises(InputError, match=message):
        small(network, **settings)


@pytest.mark.parametrize("network", NETWORKS)
def test_a_channel_axis_is_refused_by_the_bare_network(network):
    with pytest.raises(InputError, match=r"takes \(batch, length\)"):
        small(network)(walks()[:, None])
