"""Each preset against its definition, written here in NumPy."""

import numpy as np
import pytest
import torch
from scipy import special, stats

from cauker.generator import FPFN, SCM, CauKer, KernelSynth, activations, kernels, means

FORMULAS = {
    "linear": lambda x, a, b: (0.5 + 1.5 * a) * x + 2 * b - 1,
    "relu": lambda x, a, b: np.maximum(x, 0),
    "sigmoid": lambda x, a, b: special.expit(x),
    "sine": lambda x, a, b: np.sin(x),
    "modulo": lambda x, a, b: x % (1 + 4 * a),
    "leaky_relu": lambda x, a, b: np.maximum(x, (0.01 + 0.29 * a) * x),
    "tanh": lambda x, a, b: np.tanh(x),
    "softplus": lambda x, a, b: np.logaddexp(0, x),
    "swish": lambda x, a, b: x * special.expit(x),
    "gaussian": lambda x, a, b: np.exp(-(x**2)),
    "identity": lambda x, a, b: x,
    "log": lambda x, a, b: np.log(np.abs(x) + 1e-6),
    "abs": lambda x, a, b: np.abs(x),
    "rank": lambda x, a, b: stats.rankdata(x, "ordinal", axis=-1) / x.shape[-1],
    "square": lambda x, a, b: x**2,
    "power": lambda x, a, b: np.sign(x) * np.abs(x) ** (0.5 + 2.5 * a),
    "step": lambda x, a, b: 1.0 * (x > 0),
}


def assert_same_law(ours, theirs):
    """Two sets of unrelated series agree in level, scale, roughness, shape and sign."""

    def statistics(x):
        x = np.asarray(x, np.float64)
        z = (x - x.mean(1, keepdims=True)) / (x.std(1, keepdims=True) + 1e-2)
        shape = [np.diff(z).std(1), (z**3).mean(1), z[:, -1], (z[:, 4:] * z[:, :-4]).mean(1)]
        return np.round([x.mean(1), x.std(1), (x < 0).mean(1), (x == 0).mean(1), *shape], 2)

    assert stats.ks_2samp(statistics(ours), statistics(theirs), axis=1).pvalue.min() > 1e-5


def by_node(series, graphs):
    return series.take_along_dim(graphs.observed.argsort()[..., None], 1).double().numpy()


@pytest.mark.parametrize("name", [*activations.NAMED, *activations.IN_PLACE])
def test_activations(name):
    random = torch.Generator().manual_seed(0)
    x, draws = 3 * torch.randn(5, 50, generator=random), torch.rand(5, 2, generator=random)
    x[0, :3] = torch.tensor([0, -200, 200])
    expected = FORMULAS[name](x.double().numpy(), *draws.double().numpy().T[..., None])
    (activation,) = activations.activation_bank([name])
    activation.apply(x, activation.in_ranges(draws))
    np.testing.assert_allclose(x, expected, rtol=1e-5, atol=2e-5)


def test_means():
    def assert_uniform(values, low, high):
        assert stats.kstest(values, stats.uniform(low, high - low).cdf).pvalue > 1e-3

    lines = means.Linear().sample(3000, seed=0, length=9)
    assert lines.diff(2).abs().max() < 1e-6
    assert_uniform(lines[:, 0], -1, 1)
    assert_uniform(lines[:, -1] - lines[:, 0], -1, 1)
    logs = means.Exponential().sample(3000, seed=0, length=9).log()
    assert logs.diff(2).abs().max() < 1e-6
    assert_uniform(logs[:, 0].exp(), 0.5, 1.5)
    assert_uniform(logs[:, -1] - logs[:, 0], 0.5, 1.5)
    spikes = means.Spikes().sample(3000, seed=0, length=2048)
    assert stats.chisquare((spikes != 0).sum(1).bincount()[1:]).pvalue > 1e-3
    assert (spikes != 0).sum(1).unique().tolist() == [1, 2, 3, 4, 5]
    assert_uniform(spikes[spikes != 0], -5, 5)
    assert_uniform(spikes.nonzero()[:, 1], 0, 2048)
    assert not means.Zero().sample(3, seed=0).any()


def test_released_is_the_default_and_is_distributed_like_the_loop(preset, peers):
    assert preset("released").settings() == CauKer().settings()
    loop = peers.Loop(24, seed=0)
    theirs = [loop.cauker()[0] for _ in range(2500)]
    assert_same_law(CauKer(24)(80_000, seed=0)[::4], theirs)


def test_kernel_synth_and_its_variant_with_means_are_distributed_like_the_loop(preset, peers):
    loop = peers.Loop(24, seed=0)
    theirs = np.concatenate([loop.kernel_synth() for _ in range(3000)])
    plain = preset("kernel_synth", length=24)(20_000, seed=0)
    assert_same_law(plain, theirs)
    their_means = [loop.join(loop.mean(), loop.mean()) for _ in range(3000)]
    assert_same_law(preset("mean_kernel_synth", length=24)(20_000, seed=0) - plain, their_means)


def test_graphs_are_wired_uniformly():
    _, graphs = CauKer(8).channels(6000, seed=0)
    adjacency = graphs.adjacency
    assert not adjacency.tril().any()
    assert adjacency.sum() == graphs.wiring.present.sum()
    for node in 1, 3, 6, 7, 17:
        counts = adjacency[:, :, node].sum(1).bincount()
        assert len(counts) == min(node, 6) + 1 and stats.chisquare(counts).pvalue > 1e-3
    assert stats.chisquare(adjacency[:, :17, 17].sum(0)).pvalue > 1e-3
    assert graphs.observed.sort().values.diff().min() > 0
    for values in graphs.observed[:, 0], graphs.observed[:, 3], graphs.activation.flatten():
        assert stats.chisquare(values.bincount()).pvalue > 1e-3
    for values in graphs.as_matrix(graphs.weight)[adjacency], graphs.bias.flatten():
        assert stats.kstest(values, "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "on_edges", "bank"),
    [
        ("released", False, "linear relu sigmoid sine modulo leaky_relu"),
        ("paper", True, "linear relu sigmoid sine modulo leaky_relu"),
        ("v2", False, "sigmoid sine modulo tanh softplus swish gaussian"),
    ],
)
def test_every_node_follows_from_its_parents(preset, name, on_edges, bank):
    series, graphs = preset(name, length=16, observed=18).channels(40, seed=0)
    assert graphs.activation_names == tuple(bank.split()) and graphs.on_edges == on_edges
    values, wiring, matches = by_node(series, graphs), graphs.wiring, []

    def activate(x, graph, site):
        formula = FORMULAS[graphs.activation_names[graphs.activation[graph, site]]]
        return formula(x, *graphs.activation_draws[graph, site].tolist())

    for graph, node in (~graphs.is_root).nonzero().tolist():
        total, size = graphs.bias[graph, node].item(), 1
        for slot in (wiring.present[graph] & (wiring.target[graph] == node)).nonzero()[:, 0]:
            parent = values[graph, wiring.source[graph, slot]]
            size += np.abs(parent)
            parent = activate(parent, graph, slot) if on_edges else parent
            total = total + graphs.weight[graph, slot].item() * parent
        expected = total if on_edges else activate(total, graph, node)
        matches.append(np.abs(values[graph, node] - expected) < 3e-6 * size)
    assert np.mean(matches) > 0.999  # a modulo may round to the other side of its jump


@pytest.mark.parametrize(("name", "nodes"), [("released", 18), ("paper", 18), ("scm", [12, 12])])
def test_leaving_out_unobserved_nodes_changes_nothing(preset, name, nodes):
    everything = preset(name, length=16, nodes=nodes, observed=int(np.max(nodes)))
    values = by_node(*everything.channels(200, seed=0))
    series, graphs = preset(name, length=16, nodes=nodes).channels(200, seed=0)
    assert np.array_equal(series, np.take_along_axis(values, graphs.observed[..., None].numpy(), 1))


def test_roots_of_a_graph_are_mean_kernel_synth_series():
    series, graphs = CauKer(24).channels(8000, seed=0)
    roots = series[graphs.is_root.gather(1, graphs.observed)]
    assert_same_law(roots, KernelSynth(24, max_kernels=7, means=means.RELEASED)(8000, seed=1))


def test_fpfn_is_distributed_like_its_definition(preset, peers):
    assert preset("fpfn").settings() == FPFN().settings()
    loop, theirs = peers.Loop(24, seed=0), []
    latents = np.concatenate([loop.kernel_synth() for _ in range(3000)])
    for _ in range(1500):
        count = int(np.clip(round(10 * loop.rng.weibull(2) + 1), 8, 160))
        weights = loop.rng.dirichlet(np.full(count, loop.rng.uniform(0.1, 2)))
        theirs.append(weights @ loop.rng.choice(latents, count))
    assert_same_law(FPFN(24)(160 * 1500, seed=0)[::160], theirs)


def test_fpfn_mixes_a_weibull_number_of_latents_with_dirichlet_weights():
    white = FPFN(64, kernels=[kernels.White()], max_kernels=1, concentration=(0.5, 0.5))
    draws = white(160 * 500, seed=0).view(500, 160, 64)
    ranks = torch.linalg.matrix_rank(draws, rtol=1e-4)
    expected = np.clip(np.round(10 * np.random.default_rng(0).weibull(2, 5000) + 1), 8, 160)
    assert stats.ks_2samp(ranks, expected).pvalue > 1e-3
    sum_of_squared_weights = 1.5 / (0.5 * ranks + 1)
    assert (draws.square().mean((1, 2)) / sum_of_squared_weights).mean() == pytest.approx(1, 0.02)


def scm_by_definition(rng, length):
    nodes, chance = round(np.exp(rng.uniform(np.log(8), np.log(64)))), rng.gamma(2, 1 / 5)
    feeds = {}
    for node in range(1, nodes):
        pick = rng.integers(node)
        feeds[node] = feeds.get(pick, pick) if rng.random() < chance else pick

    def value(node):
        parents = [stats.zscore(value(other)) for other in feeds if feeds[other] == node]
        if not parents:
            flat = rng.uniform(-(3**0.5), 3**0.5, length)
            return flat if rng.random() < 0.5 else rng.normal(size=length)
        weights = rng.normal(0, (2 / (len(parents) + 1)) ** 0.5, len(parents))
        names = "identity log sigmoid abs sine tanh rank square power softplus step modulo"
        x = FORMULAS[rng.choice(names.split())](weights @ parents + rng.normal(), *rng.random(2))
        return x + rng.normal(0, np.exp(rng.uniform(np.log(1e-4), np.log(0.3))), length)

    return value(rng.integers(nodes)), nodes, list(feeds.values()).count(0)


def test_scm_is_distributed_like_its_definition_and_has_no_structure_in_time(preset):
    assert preset("scm").settings() == SCM().settings()
    rng = np.random.default_rng(0)
    theirs, sizes, fan_in = zip(*(scm_by_definition(rng, 32) for _ in range(3000)), strict=True)
    series, graphs = SCM(32).channels(6000, seed=0)
    assert_same_law(series[:, 0], theirs)
    assert stats.ks_2samp(graphs.wiring.exists.sum(1), sizes).pvalue > 1e-3
    assert stats.ks_2samp(graphs.adjacency[:, :, 0].sum(1), fan_in).pvalue > 1e-3
    z = stats.zscore(SCM()(400, seed=0).double().numpy(), axis=1)
    assert abs((z[:, 1:] * z[:, :-1]).mean()) < 0.01
