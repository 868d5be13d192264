from itertools import islice

import numpy as np
import pytest
import torch

from cauker.data import order
from cauker.data.corpus import Corpus, GeneratedCorpus
from cauker.data.stream import SeriesStream
from cauker.errors import InputError


class Numbered(Corpus):
    """Series i is the number i."""

    length = 1
    window_size = 0

    def __init__(self, size, *, block_size=1, group_size=1, window_size=64):
        self.size, self.block_size, self.group_size = size, block_size, group_size
        self.window_size = window_size
        self.series_read = 0

    def read(self, start, stop):
        self.check_range(start, stop)
        self.series_read += stop - start
        return torch.arange(start, stop, dtype=torch.float32)[:, None]


class Large(Numbered):
    is_small = False


def numbers(batch):
    return batch[:, 0].long().tolist()


def epoch_batches(corpus, *, batch_size, world_size=1, epoch=0, seed=0):
    streams = [
        SeriesStream(corpus, batch_size=batch_size, seed=seed, rank=rank, world_size=world_size)
        for rank in range(world_size)
    ]
    (count,) = {stream.batches_per_epoch for stream in streams}
    indices = range(epoch * count, (epoch + 1) * count)
    return [numbers(stream.batch(index)) for index in indices for stream in streams]


def flat(batches):
    return [number for batch in batches for number in batch]


def random_case(case, kind):
    rng = np.random.default_rng(case)
    world_size, batch_size = int(rng.integers(1, 6)), int(rng.choice([1, 2, 3, 4, 16, 50]))
    size = int(rng.integers(world_size, rng.choice([20, 400])))
    corpus = kind(size, block_size=int(rng.integers(1, 20)), group_size=int(rng.integers(1, 6)))
    return corpus, size, batch_size, world_size


@pytest.mark.parametrize("case", range(80))
def test_an_epoch_holds_each_series_once_in_an_order_free_of_batch_size_and_ranks(case):
    corpus, size, batch_size, world_size = random_case(case, Numbered)
    batches = epoch_batches(corpus, batch_size=batch_size, world_size=world_size, epoch=case % 3)

    assert sorted(flat(batches)) == list(range(size))
    assert flat(batches) == flat(epoch_batches(corpus, batch_size=size, epoch=case % 3))
    assert min(map(len, batches)) >= (2 if batch_size > 1 and size >= 2 * world_size else 1)
    assert max(map(len, batches)) <= max(batch_size, 4)


@pytest.mark.parametrize("case", range(80))
def test_ranks_of_a_large_corpus_see_each_series_once_whatever_is_left_over(case):
    corpus, size, batch_size, world_size = random_case(case, Large)
    batches = epoch_batches(corpus, batch_size=batch_size, world_size=world_size, epoch=case % 3)

    assert sorted(flat(batches)) == list(range(size))
    small = epoch_batches(Numbered(size), batch_size=batch_size, world_size=world_size)
    assert list(map(len, batches)) == list(map(len, small))


@pytest.mark.parametrize("size", [100_000, None])
def test_a_rank_reads_little_more_than_its_own_share(size):
    corpus = Large(size, block_size=8)
    list(islice(SeriesStream(corpus, batch_size=16, seed=0, rank=5, world_size=8), 100))
    assert corpus.series_read <= 1600 + 2 * corpus.window_size


def test_ranks_of_an_endless_stream_never_meet(monkeypatch):
    monkeypatch.setattr("cauker.data.stream.ENDLESS_STRETCH", 4)
    corpus = Numbered(None, block_size=8)
    streams = [SeriesStream(corpus, batch_size=16, seed=0, rank=r, world_size=3) for r in range(3)]
    batches = [numbers(batch) for stream in streams for batch in islice(stream, 12)]
    assert sorted(flat(batches)) == list(range(3 * 12 * 16))


def test_a_lone_last_series_shares_with_the_batch_before():
    assert [len(batch) for batch in epoch_batches(Numbered(33), batch_size=16)] == [16, 8, 9]


def test_epochs_and_seeds_have_their_own_orders():
    corpus = Numbered(1000, block_size=8)
    first, *others = (
        set(epoch_batches(corpus, batch_size=64, epoch=epoch, seed=seed)[0])
        for epoch, seed in [(0, 0), (1, 0), (0, 1), (0, 2**32)]
    )
    assert all(len(first & other) < 32 for other in others)


def test_a_batch_depends_on_its_index_alone():
    stream = SeriesStream(Numbered(300), batch_size=32, seed=1)
    in_order = [numbers(batch) for batch in islice(stream, 25)]
    assert [stream.series_before(i) for i in range(25)] == [
        len(flat(in_order[:i])) for i in range(25)
    ]
    for index in [24, 3, 3, 10, 9]:
        batch = stream.batch(index)
        assert numbers(batch) == in_order[index]
        batch.zero_()
    resumed = SeriesStream(Numbered(300), batch_size=32, seed=1, start_batch=8)
    assert [numbers(batch) for batch in islice(resumed, 17)] == in_order[8:]


@pytest.mark.parametrize("size", [10_000, 16_390, 18_433, 50_001])
def test_siblings_never_share_a_batch_of_1024(size):
    corpus = Numbered(size, block_size=2048, group_size=4, window_size=16_384)
    for batch in epoch_batches(corpus, batch_size=1024):
        assert len({number // 4 for number in batch}) == len(batch)


def test_an_endless_stream_never_repeats():
    stream = SeriesStream(Numbered(None, block_size=8), batch_size=48, seed=0)
    assert stream.batches_per_epoch is None
    assert sorted(flat(map(numbers, islice(stream, 40)))) == list(range(1920))


@pytest.mark.parametrize("size", [10**6, 10**7, 10**15, None])
def test_the_first_batch_reads_one_window_whatever_the_size(size):
    corpus = Numbered(size, block_size=8)
    corpus.read = lambda start, stop: Numbered.read(corpus, 0, stop - start)
    SeriesStream(corpus, batch_size=16, seed=0).batch(0)
    assert 16 <= corpus.series_read <= 64


def test_keeping_a_corpus_changes_only_how_much_is_read(monkeypatch):
    def three_epochs():
        corpus = Numbered(500, block_size=8)
        stream = SeriesStream(corpus, batch_size=50, seed=0)
        return [numbers(batch) for batch in islice(stream, 30)], corpus.series_read

    kept, kept_reads = three_epochs()
    monkeypatch.setattr(order, "KEEP_BYTES", 0)
    assert three_epochs() == (kept, 1500)
    assert kept_reads == 500


def test_the_permutation_is_one_and_favours_no_place():
    for count in [1, 2, 5, 64, 65, 1000]:
        permuted = order.permute(np.arange(count), count, np.random.default_rng(count))
        assert sorted(permuted) == list(range(count))
    permuted = order.permute(np.arange(20_000), 20_000, np.random.default_rng(0))
    assert abs(np.corrcoef(permuted, np.arange(20_000))[0, 1]) < 0.03
    assert abs(np.corrcoef(permuted[1:], permuted[:-1])[0, 1]) < 0.03


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"seed": -1}, "seed"),
        ({"rank": 1}, "rank"),
        ({"world_size": 11}, "11 devices"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, named):
    with pytest.raises(InputError, match=named):
        SeriesStream(Numbered(10), **{"batch_size": 2, "seed": 0, **settings})


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_generated_epoch_is_the_generators_output_and_leaves_the_global_rng_alone(device):
    from cauker import CauKer

    generator = CauKer(length=16)
    corpus = GeneratedCorpus(generator=generator, size=2e4, seed=3).to(device)
    state = torch.get_rng_state()
    stream = SeriesStream(corpus, batch_size=1000, seed=0)
    epoch = torch.cat(list(islice(stream, stream.batches_per_epoch)))

    assert torch.equal(state, torch.get_rng_state())
    assert epoch.device.type == device
    expected = generator(20_000, seed=3)
    assert sorted(epoch.tolist()) == sorted(expected.tolist())
