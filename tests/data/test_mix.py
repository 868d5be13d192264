from itertools import islice

import numpy as np
import pytest
import torch

from cauker.data.corpus import Corpus
from cauker.data.mix import MixedCorpus
from cauker.data.stream import SeriesStream
from cauker.errors import InputError


class Tagged(Corpus):
    """Series i is (tag, i)."""

    length = 2
    window_size = 64

    def __init__(self, tag, size):
        self.tag, self.size = tag, size

    def read(self, start, stop):
        numbers = torch.arange(start, stop, dtype=torch.float32, device=self.device)
        return torch.stack([torch.full_like(numbers, self.tag), numbers], dim=1)


def mix(sizes, weights, **settings):
    sources = {f"s{tag}": Tagged(tag, size) for tag, size in enumerate(sizes)}
    return MixedCorpus(
        sources=sources, weights=dict(zip(sources, weights, strict=True)), **settings
    )


@pytest.mark.parametrize("case", range(20))
def test_every_batch_has_the_shares_and_an_epoch_covers_every_source(case):
    rng = np.random.default_rng(case)
    sizes = rng.integers(5, 200, size=rng.integers(1, 5)).tolist()
    weights = rng.uniform(0.1, 2, size=len(sizes)).round(case % 4 + 1)
    corpus = mix(sizes, weights.tolist())
    stream = SeriesStream(corpus, batch_size=32, seed=case)
    batches = list(islice(stream, stream.batches_per_epoch))

    for batch in batches:
        counts = np.bincount(batch[:, 0].long(), minlength=len(sizes))
        assert np.abs(counts - len(batch) * weights / weights.sum()).max() < 2.5
    series = torch.cat(batches)
    assert torch.equal(series, SeriesStream(corpus, batch_size=corpus.size, seed=case).batch(0))
    for tag, size in enumerate(sizes):
        assert sorted(series[series[:, 0] == tag][:size, 1].tolist()) == list(range(size))


def test_an_endless_source_never_repeats_on_any_rank_while_a_small_one_does():
    corpus = mix([10, None], [1, 3])
    assert corpus.size is None
    streams = [SeriesStream(corpus, batch_size=8, seed=0, rank=r, world_size=2) for r in (0, 1)]
    series = torch.cat([batch for stream in streams for batch in islice(stream, 50)])
    assert len(series[series[:, 0] == 1].unique(dim=0)) == 600
    assert len(series[series[:, 0] == 0].unique(dim=0)) == 10


def test_a_weight_of_zero_leaves_a_source_out_and_mixes_nest():
    inner = mix([10, 1000, 30], [1, 0, 3])
    outer = MixedCorpus(sources={"a": inner, "b": Tagged(7, 40)}, weights={"a": 1, "b": 1})
    assert outer.read(0, outer.size)[:, 0].long().bincount().tolist() == [10, 0, 30, *[0] * 4, 40]


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ({"a": 1}, "must name the sources"),
        ([1, 1], "must name the sources"),
        ({"a": 1, "b": -1}, "weights.b"),
        ({"a": "half", "b": 1}, "weights.a"),
        ({"a": 0, "b": 0}, "all 0"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(InputError, match=cause):
        MixedCorpus(sources={"a": Tagged(0, 5), "b": Tagged(1, 5)}, weights=weights)


@pytest.mark.cuda
def test_batches_on_the_card_never_wait_for_it():
    stream = SeriesStream(mix([100, None], [1, 1]).to("cuda"), batch_size=16, seed=0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        batches = list(islice(stream, 40))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    on_cpu = SeriesStream(mix([100, None], [1, 1]), batch_size=16, seed=0)
    assert torch.equal(torch.cat(batches).cpu(), torch.cat(list(islice(on_cpu, 40))))
