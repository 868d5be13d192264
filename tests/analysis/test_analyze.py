import csv
import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from cauker import CauKer
from cauker.analysis import factors
from cauker.analysis.analyze import analyze
from cauker.analysis.checkpoints import find_sources, short_names
from cauker.analysis.dtw import clustered_dtw, dtw_distances
from cauker.analysis.gallery import layered_places
from cauker.analysis.layers import layer_scores
from cauker.analysis.similarity import affinity, linear_cka
from cauker.errors import InputError
from cauker.models import Mantis, Moment, load
from cauker.models.custom import as_encoder

needs_umap = pytest.mark.skipif(not importlib.util.find_spec("umap"), reason="needs umap-learn")


def run(out, *overrides):
    with initialize_config_module("cauker.configs", version_base="1.3"):
        config = compose("analyze", [f"out={out}", "device=cpu", *overrides])
    return list(analyze(OmegaConf.to_container(config, resolve=True)))


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def tiny(kind=Mantis, seed=0):
    return kind.seeded(seed, width=32, depth=2, heads=2, head_size=16, mlp=32).eval()


def test_the_default_draws_the_start_of_the_corpus_and_its_dtw_matrix(tmp_path):
    figures = run(tmp_path, "generator.length=32", "dtw.size=12", "seed=3")
    assert [figure.name for figure in figures if figure.exists()] == ["gallery.png", "dtw.png"]
    shown = np.loadtxt(tmp_path / "gallery.csv", delimiter=",", skiprows=1, dtype=np.float32)
    assert np.array_equal(shown[:, 1:], CauKer(32)(96, seed=3)[::4])
    assert len(table(tmp_path / "dtw.csv")) == 12


@pytest.mark.parametrize("generator", ["paper", "scm", "fpfn"])
def test_the_gallery_draws_other_kinds_of_generator(tmp_path, generator):
    (figure,) = run(tmp_path, "analyses=gallery", f"generator={generator}", "generator.length=16")
    assert figure.exists() and len(table(tmp_path / "gallery.csv")) == 24


def test_every_edge_points_right_and_no_nodes_meet():
    for adjacency in CauKer(8).channels(20, seed=0)[1].adjacency.numpy():
        places = layered_places(adjacency)
        assert all(places[i, 0] < places[j, 0] for i, j in np.argwhere(adjacency))
        assert len(np.unique(places, axis=0)) == len(places)


def test_dtw_follows_its_recurrence():
    series = np.random.default_rng(0).standard_normal((4, 9))
    distances = dtw_distances(series)
    for a, b in np.ndindex(4, 4):
        cost = np.full((10, 10), np.inf)
        cost[0, 0] = 0
        for i, j in np.ndindex(9, 9):
            before = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
            cost[i + 1, j + 1] = (series[a, i] - series[b, j]) ** 2 + before
        assert distances[a, b] == pytest.approx(cost[-1, -1] ** 0.5)


@pytest.mark.parametrize("standardise", [False, True])
def test_dtw_clusters_part_different_shapes(tmp_path, standardise):
    grid = np.linspace(0, 1, 40)
    shapes = np.array([np.sin(30 * grid), 3 * grid, -3 * grid] * 4)
    noise = np.random.default_rng(0).normal(0, 0.02, shapes.shape)
    clustered_dtw(shapes + noise, tmp_path, clusters=3, standardise=standardise)
    rows = table(tmp_path / "dtw.csv")
    assert len({(int(row["series"]) % 3, row["cluster"]) for row in rows}) == 3
    assert len({row["cluster"] for row in rows}) == 3
    assert all(float(row[row["series"]]) == 0 for row in rows)


def test_dtw_refuses_days_of_work():
    with pytest.raises(InputError, match="lower dtw"):
        dtw_distances(np.zeros((200, 16_384)))


@pytest.mark.filterwarnings("ignore:Attempting to set identical")
def test_identical_series_still_give_a_figure(tmp_path):
    clustered_dtw(np.ones((2, 8)), tmp_path, standardise=True)
    assert (tmp_path / "dtw.png").exists()


@pytest.mark.parametrize("kind", [Mantis, Moment])
def test_layer_scores_equal_those_of_one_whole_batch(kind):
    encoder, series = tiny(kind), CauKer()(100, seed=0)
    scores = layer_scores(encoder, series)
    with torch.no_grad():
        pairs = [[side.mean(-1) for side in pair] for pair in encoder.activation_pairs(series)]
        outputs = [encoder.features(series, layer=layer, pooling="mean") for layer in (0, 1)]
    assert scores.affinity == pytest.approx([affinity(*pair) for pair in pairs], abs=1e-3)
    assert scores.cka == pytest.approx([linear_cka(*pair) for pair in pairs], abs=1e-3)
    across = linear_cka(*outputs)
    assert scores.between == pytest.approx(np.array([[1, across], [across, 1]]), abs=0.01)


def test_blocks_of_different_widths_are_compared():
    encoder, series = load("pretrained"), CauKer(length=256)(64, seed=0)
    with torch.no_grad():
        first, *_, last = (each.mean(1) for each in encoder.block_outputs(series))
    between = layer_scores(encoder, series).between
    assert between[0, 4] == pytest.approx(linear_cka(first, last), abs=1e-3)


def test_a_network_without_blocks_is_refused_by_name():
    with pytest.raises(InputError, match=r"Linear does not define activation_pairs"):
        layer_scores(as_encoder(torch.nn.Linear(512, 4)), CauKer()(4, seed=0))


@pytest.mark.cuda
def test_layer_scores_agree_on_a_gpu():
    encoder, series = tiny(), CauKer()(100, seed=0)
    expected = layer_scores(encoder, series).affinity
    assert layer_scores(encoder.cuda(), series.cuda()).affinity == pytest.approx(expected, abs=0.01)


@needs_umap
def test_checkpoints_are_compared_in_order_beside_one_control(tmp_path, monkeypatch):
    for step in (10, 9):
        tiny(seed=step).save(tmp_path / f"step-{step}")
    # Compiling UMAP takes a minute, so it has a test of its own.
    monkeypatch.setattr(factors, "project", lambda embeddings, seed: embeddings[:, :2].numpy())
    sizes = "layers.size=40", "umap.levels=2", "umap.repeats=3"
    run(tmp_path / "out", f"checkpoint={tmp_path}/step-*", *sizes)
    names = ["untrained control of step-9", "step-9", "step-10"]
    for file, rows in ("layers", 2), ("layers_cka", 4), ("umap", 2 * 3 * 6):
        found = [row["checkpoint"] for row in table(tmp_path / "out" / f"{file}.csv")]
        assert found == np.repeat(names, rows).tolist()
    assert len({row["affinity"] for row in table(tmp_path / "out/layers.csv")}) == 6


@needs_umap
def test_umap_keeps_separate_groups_apart():
    script = """
import torch
from cauker.analysis.factors import project
torch.manual_seed(0)
points = project(torch.randn(16, 4) + 50 * (torch.arange(16) // 8)[:, None], 0)
first, second = points.reshape(2, 8, 2)
gap = first.mean(0) - second.mean(0)
assert (first @ gap).min() > (second @ gap).max()
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )


def test_factor_series_carry_their_factor():
    found = factors.factor_series(levels=10, repeats=4, seed=0)
    series, periods = found["frequency"]
    assert np.unique(periods).tolist() == list(range(50, 501, 50))
    for row, period in zip(series[:20], periods[:20].astype(int), strict=True):
        assert (row[period:] - row[:-period]).std() < 0.15 * row.std()
    series, slopes = found["slope"]
    assert np.polyfit(np.linspace(0, 1, 512), series.T, 1)[0] == pytest.approx(slopes, abs=0.6)
    series, biases = found["bias"]
    assert series.mean(1).numpy() == pytest.approx(biases, abs=0.25)


def test_patterns_sort_by_size_and_names_lose_what_they_share(tmp_path):
    names = ["data-cauker_50k", "data-cauker_100k", "data-cauker_1m"]
    for name in names:
        (tmp_path / "[a]" / f"{name}+seed-0" / "model").mkdir(parents=True)
    assert short_names(find_sources([f"{tmp_path}/[a]/*/model"])) == names


def test_other_settings_do_not_write_over_an_analysis(tmp_path):
    settings = "analyses=dtw", "generator.length=8", "dtw.size=4"
    run(tmp_path, *settings)
    before = (tmp_path / "dtw.csv").read_bytes()
    run(tmp_path, *settings)
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        run(tmp_path, *settings, "seed=1")
    assert (tmp_path / "dtw.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("analyses=tsne", "analyses must be one of"),
        ("analyses=layers", "give checkpoint="),
        ("analyses=layers checkpoint=/absent/*", "matches nothing"),
        ("analyses=layers checkpoint=/absent/model", "cannot load"),
        ("dtw.size=1", "dtw.size"),
        ("seed=-1", "seed"),
        ("device=abacus", "device=abacus"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, "generator.length=8", *overrides.split())
    assert not list(tmp_path.iterdir())
