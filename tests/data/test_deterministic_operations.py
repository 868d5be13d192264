"""Reading and scoring use nothing that CUDA refuses under `use_deterministic_algorithms`."""

from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from cauker.data.corpus import Corpus
from cauker.data.file_corpus import FileCorpus
from cauker.data.labelled import open_archive
from cauker.data.mix import MixedCorpus
from cauker.data.stream import SeriesStream
from cauker.evaluation import evaluate
from cauker.models import Mantis

# From that function's documentation, without the gradients: none is taken here.
REFUSED = {"put", "histc", "bincount", "median", "nanmedian", "kthvalue", "cumsum"}
REFUSED |= {"scatter_reduce", "max_unpool2d", "max_unpool3d", "nll_loss2d_forward"}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.overloadpacket.__name__.rstrip("_"))
        return operation(*args, **(kwargs or {}))


class Ramps(Corpus):
    length, size, window_size = 16, 300, 64

    def read(self, start, stop):
        return torch.arange(start, stop)[:, None] * torch.linspace(0, 1, self.length)


@pytest.fixture
def used(monkeypatch):
    monkeypatch.setattr("cauker.device.REHEARSING", True)
    return Operations()


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
def test_the_stream_and_corpora(used, tmp_path, monkeypatch, kept_bytes):
    monkeypatch.setattr("cauker.data.order.KEEP_BYTES", kept_bytes)
    np.save(tmp_path / "series.npy", np.random.default_rng(0).normal(size=(50, 40)))
    sources = {"file": FileCorpus(path=tmp_path / "series.npy", length=16), "ramps": Ramps()}
    corpus = MixedCorpus(sources=sources, weights={"file": 1, "ramps": 2})
    with used:
        list(islice(SeriesStream(corpus, batch_size=32, seed=0), 30))
    assert "index_select" in used.names and not used.names & REFUSED


def test_evaluation(used, tmp_path):
    encoder = Mantis.seeded(0, length=64, width=32, depth=1, heads=2, head_size=8, mlp=32)
    archive = open_archive(datasets=["BasicMotions", "PickupGestureWiimoteZ"])
    with used:
        evaluate(encoder, archive=archive, probe="ridge", out=tmp_path, jobs=1)
    assert "upsample_linear1d" in used.names and not used.names & REFUSED
