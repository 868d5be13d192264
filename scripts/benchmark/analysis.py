"""The report and each analysis, on a small and a large input. Compilation is not timed."""

import importlib.util
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
import yaml
from aeon.distances import dtw_pairwise_distance

from cauker import CauKer
from cauker.analysis.dtw import dtw_distances
from cauker.analysis.factors import factor_maps, project
from cauker.analysis.gallery import gallery
from cauker.analysis.layers import layer_scores
from cauker.analysis.report import write_report
from cauker.models import Mantis
from scripts.benchmark.rows import Row, seconds


def rows(device: torch.device, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        for models, sizes, seeds in [(1, 2, 2)] + [(5, 10, 20)] * (not quick):
            sweep, runs = out / f"sweep{models}", models * sizes * seeds
            _write_sweep(sweep, models=models, sizes=sizes, seeds=seeds)
            rate = runs / seconds(partial(write_report, sweep))
            yield Row(work=f"report, {runs} runs on 128 datasets", ours=rate, unit="runs/s")

        generator = CauKer().to(device)
        rate = 1 / seconds(partial(gallery, generator, out), warm_up=True)
        yield Row(work="gallery", ours=rate, unit="figures/s")
        series = generator(2048, seed=0)
        for count in [20] + [100] * (not quick):
            yield _dtw(series[:count].double().cpu().numpy())

        encoder = Mantis.seeded(0).to(device).eval()
        layer_scores(encoder, series[:8])
        for count in [128] + [2048] * (not quick):
            rate = count / seconds(partial(layer_scores, encoder, series[:count]))
            yield Row(work=f"affinity and CKA, Mantis-8M, {count} series", ours=rate)

        if not quick and importlib.util.find_spec("umap"):
            project(encoder.embed(series[:40].cpu()), 0)
            for repeats in (3, 30):
                work = partial(factor_maps, [("Mantis-8M", encoder)], out, repeats=repeats)
                count = 3 * 20 * repeats
                yield Row(work=f"UMAP, Mantis-8M, {count} series", ours=count / seconds(work))


def _dtw(series: np.ndarray) -> Row:
    whole = partial(dtw_pairwise_distance, n_jobs=torch.get_num_threads())
    dtw_distances(series[:3])
    whole(series[:3])
    pairs = len(series) * (len(series) - 1) / 2
    return Row(
        work=f"DTW matrix, {len(series)} series",
        ours=pairs / seconds(partial(dtw_distances, series)),
        unit="pairs/s",
        peer="aeon in one call",
        theirs=pairs / seconds(partial(whole, series)),
    )


def _write_sweep(sweep: Path, *, models: int, sizes: int, seeds: int) -> None:
    """Run folders with made-up scores, holding only what the report reads."""
    random, names = np.random.default_rng(0), [f"Dataset{number}" for number in range(128)]
    for depth, power, seed in product(range(1, models + 1), range(sizes), range(seeds)):
        size = 10_000 * 2**power
        record = {"status": "finished", "model": "mantis", "data": "cauker", "seed": seed}
        files = {"run.json": record | {"parameters": depth * 10**6, "corpus_size": size}}
        for stage, steps in ("untrained", 0), ("final", size):
            files[f"scores/{stage}/summary.json"] = {
                "probe": {"name": "paper"},
                "coverage": "128 made-up datasets",
                "datasets": names,
                "accuracy": dict(zip(names, random.uniform(0.5, 1, len(names)), strict=True)),
                "results": [{"dataset": name, "checksum": "0"} for name in names],
                "training": dict.fromkeys(("steps", "series_seen", "train_seconds"), steps),
            }
        run = sweep / f"{depth}-{size}-{seed}"
        for name, content in files.items():
            (run / name).parent.mkdir(parents=True, exist_ok=True)
            (run / name).write_text(json.dumps({"format_version": 1, **content}))
        config = {"seed": seed, "model": {"depth": depth}, "data": {"size": size}}
        (run / "config.yaml").write_text(yaml.safe_dump(config))
