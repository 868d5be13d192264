import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from cauker.models import load

ADAMW, MUON = 1e-5, 1e-3
"""Relative tolerances of a loss. Muon orthogonalises in bfloat16, which magnifies rounding."""


def losses(run):
    return pd.read_csv(f"{run}/metrics.csv")["loss"].to_numpy()


def weights(source):
    return parameters_to_vector(load(source).parameters()).detach()


def assert_same_table(path, pinned_path):
    """Columns may be added."""
    pinned = pd.read_csv(pinned_path)
    pd.testing.assert_frame_equal(pd.read_csv(path)[pinned.columns], pinned, rtol=1e-9)


@pytest.mark.parametrize(
    ("objective", "tolerance"), [("contrastive", ADAMW), ("masked", ADAMW), ("few_shot", MUON)]
)
def test_an_objective_has_the_same_first_losses(objective, tolerance, repeat, expected):
    repeat(f"objective/{objective}")
    now, pinned = losses("scratch"), expected[f"objective/{objective}"]
    np.testing.assert_allclose(now[0], pinned[0], rtol=ADAMW)  # before any update
    np.testing.assert_allclose(now, pinned, rtol=tolerance)


@pytest.mark.parametrize("suffix", ["npy", "parquet", "arrow"])
def test_an_epoch_of_a_corpus_file_has_the_same_losses(suffix, repeat, expected):
    repeat(f"epoch/{suffix}")
    np.testing.assert_allclose(losses("scratch"), expected[f"epoch/{suffix}"], rtol=ADAMW)


@pytest.mark.parametrize(
    ("name", "tolerance", "drift"), [("mantis", ADAMW, 0.01), ("pyramid", MUON, 0.05)]
)
def test_a_stopped_run_resumes_to_the_same_end(name, tolerance, drift, repeat, expected):
    run = f"runs/{name}"
    stopped, final = weights(f"{run}/checkpoints/step-0000003.ckpt"), weights(f"final/{name}")
    assert "Resuming from step 3," in repeat(f"run/{name}")
    np.testing.assert_allclose(losses(run), expected[f"run/{name}/losses"], rtol=tolerance)
    # Measured against the way that was left to go, a lost optimiser state cannot hide.
    assert torch.dist(weights(run), final) < drift * torch.dist(stopped, final)
    assert json.loads(Path(run, "run.json").read_bytes())["status"] == "finished"


def test_a_stopped_run_still_refuses_other_series(repeat, command):
    Path("corpora/corpus.parquet").unlink()
    command("cauker-generate", "generator.length=64", "size=128", "out=corpora/corpus.parquet")
    with pytest.raises(SystemExit, match="other series"):
        repeat("run/pyramid")


def test_a_finished_evaluation_is_read_and_not_scored_again(repeat, contents):
    before = contents("evaluations/finished")
    printed = repeat("evaluation/finished")
    assert printed.count("2 of 2 datasets are already scored") == 2  # the encoder and its reference
    for folder in ("evaluations/finished", "evaluations/finished/references/raw"):
        for accuracy in pd.read_csv(f"{folder}/results.csv")["accuracy"]:
            assert f"{100 * accuracy:.2f}" in printed
    assert contents("evaluations/finished") == before


def test_a_stopped_evaluation_resumes_to_the_same_scores(repeat):
    assert "1 of 2 datasets are already scored" in repeat("evaluation/stopped")
    assert_same_table("evaluations/stopped/results.csv", "final/results.csv")


def test_a_fresh_evaluation_gives_the_same_scores_after_the_upgrade_step(repeat):
    shutil.rmtree("evaluations/stopped")
    repeat("evaluation/stopped", "probe.units=given", "probe.new_lengths=keep")
    assert_same_table("evaluations/stopped/results.csv", "final/results.csv")


def test_a_finished_sweep_is_not_run_again(repeat, contents):
    cells = list(Path("sweep").iterdir())
    before = [contents(cell) for cell in cells]
    assert repeat("sweep").count("is already finished") == len(cells) == 2
    assert [contents(cell) for cell in cells] == before


def test_a_sweep_is_reported_with_the_same_table(command):
    command("cauker-report", "sweep")
    assert_same_table("sweep/report.csv", "final/report.csv")
    assert Path("sweep/report.html").stat().st_size
