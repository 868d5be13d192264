import shutil
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate

from cauker.data.archive_corpus import ArchiveCorpus
from cauker.data.labelled import published
from cauker.data.stream import SeriesStream
from cauker.data.time_table import read_time_table
from cauker.data.windows import WindowCorpus
from cauker.errors import InputError

VALUES = np.random.default_rng(0).normal(size=(400, 2)).round(4).astype(np.float32)
FRAME = pd.DataFrame(
    {"date": pd.date_range("2020-01-01", periods=400), "load": VALUES[:, 0], "OT": VALUES[:, 1]}
)


def whole(corpus):
    return corpus.read(0, corpus.size).numpy()


@pytest.fixture(scope="module")
def uea(tmp_path_factory):
    root = tmp_path_factory.mktemp("uea")
    for name in ["BasicMotions", "JapaneseVowels"]:
        for split in ["TRAIN", "TEST"]:
            shutil.copy(published.shipped_folder() / name / f"{name}_{split}.ts", root)
    return root


def test_each_channel_is_a_series_as_aeon_reads_it(uea):
    from aeon.datasets import load_from_ts_file

    for name, length in [("BasicMotions", 100), ("JapaneseVowels", 32)]:
        cases, _ = load_from_ts_file(str(uea / f"{name}_TRAIN.ts"))
        expected = [
            np.interp((np.arange(length) + 0.5) * len(x) / length - 0.5, np.arange(len(x)), x)
            for case in cases
            for x in case
        ]
        series = whole(ArchiveCorpus(root=uea, datasets=name, length=length))
        assert len(series) == len(expected)
        distances = torch.cdist(torch.tensor(np.array(expected)), torch.tensor(series).double())
        assert distances.min(dim=1).values.max() < 1e-4


def test_a_smaller_subset_is_the_start_of_a_larger_one(uea):
    settings = {"root": uea, "splits": ["train", "test"], "length": 16}
    everything = whole(ArchiveCorpus(**settings))
    assert len(everything) == 80 * 6 + 640 * 12
    np.testing.assert_array_equal(whole(ArchiveCorpus(**settings, fraction=0.1)), everything[:816])
    np.testing.assert_array_equal(whole(ArchiveCorpus(**settings, size=100)), everything[:100])
    assert (whole(ArchiveCorpus(**settings, size=100, seed=1)) != everything[:100]).mean() > 0.9


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"fraction": 10}, "fraction must be"),
        ({"fraction": "10%"}, "fraction must be"),
        ({"fraction": 1e-9}, "is 0 series"),
        ({"size": 241}, "240 series, fewer than size=241"),
        ({"splits": ["valid"]}, "splits"),
    ],
)
def test_bad_subsets_are_refused(uea, settings, cause):
    with pytest.raises(InputError, match=cause):
        ArchiveCorpus(root=uea, datasets="BasicMotions", **settings)


def csv(frame, **settings):
    return frame.to_csv(**{"index": False, **settings})


def stacked(name):
    return FRAME.melt("date", var_name=name, value_name="y")


SAVED = {
    "clean": csv(FRAME),
    "semicolons": csv(FRAME, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "windows": "\ufeff" + csv(FRAME, lineterminator="\r\n", date_format="%m/%d/%Y"),
    "title and blank lines": "Transformer load\n\n" + csv(FRAME) + ",,\n\n",
    "no header": csv(FRAME, header=False),
    "numbers alone": csv(FRAME.drop(columns="date"), header=False),
    "numbered columns": csv(FRAME.set_axis(["date", "0", "OT"], axis=1)),
    "pandas index": csv(FRAME, index=True),
    "spreadsheet days": csv(FRAME.assign(date=np.arange(43831, 44231))),
    "seconds under another name": csv(
        FRAME.assign(date=np.arange(400) * 60).rename(columns={"date": "Zeit"})
    ),
    "calendar columns": csv(FRAME.assign(month=FRAME.date.dt.month, day=FRAME.date.dt.day)),
    "day, month and year, newest first": csv(
        FRAME.assign(**{part: getattr(FRAME.date.dt, part) for part in ["day", "month", "year"]})
        .drop(columns="date")
        .iloc[::-1]
    ),
    "a text column": csv(FRAME.assign(site="north")),
    "newest first": csv(FRAME[::-1]),
    "newest first, day first": csv(FRAME[::-1], date_format="%d/%m/%Y", header=False),
    "totals": csv(FRAME) + "Total,12.5,13.5\n",
    "stacked": csv(stacked("unique_id")),
    "stacked by date": csv(stacked("item_id").sort_values("date", kind="stable")),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "a.csv").write_bytes(SAVED[form].encode())
    np.testing.assert_array_equal(read_time_table(tmp_path / "a.csv"), VALUES.T)


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        (csv(stacked("site")), {}, "group_by="),
        (csv(FRAME.sort_values("load")), {}, "not in order of time"),
        (csv(pd.DataFrame(VALUES.T), header=False), {}, "transpose"),
        (csv(FRAME[:5]), {}, "no series of 8"),
        (csv(FRAME)[:-12], {}, "cut off"),
        (csv(FRAME), {"columns": ["power"]}, "no column 'power'"),
        (csv(FRAME), {"size": 1000, "length": 16}, "770 windows"),
        ("", {}, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 30 else "",
)
def test_a_table_that_cannot_be_used_is_refused_with_its_cause(tmp_path, text, settings, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        WindowCorpus(path=tmp_path / "a.csv", **settings)


def test_columns_and_groups_can_be_named(tmp_path):
    (tmp_path / "a.csv").write_text(csv(stacked("Site").assign(other=1.5)))
    series = read_time_table(tmp_path / "a.csv", columns="Y", group_by="site")
    np.testing.assert_array_equal(series, VALUES.T)


def test_every_window_comes_once_and_a_sample_is_the_start(tmp_path):
    (tmp_path / "a.csv").write_text(csv(FRAME))
    windows = whole(WindowCorpus(path=tmp_path, length=16))
    expected = [column[i : i + 16].tolist() for column in VALUES.T for i in range(385)]
    assert sorted(windows.tolist()) == sorted(expected) != windows.tolist()
    sample = whole(WindowCorpus(path=tmp_path, length=16, size=50))
    np.testing.assert_array_equal(sample, windows[:50])
    (tmp_path / "a.csv").write_text(csv(FRAME.iloc[:, ::-1]))
    np.testing.assert_array_equal(whole(WindowCorpus(path=tmp_path, length=16)), windows)
    assert WindowCorpus(path=tmp_path, length=16, window=100).size == 2 * 301


def test_short_gaps_are_filled_and_no_window_crosses_a_long_one(tmp_path):
    ramp = np.arange(80.0)
    ramp[[0, 10, 11, *range(30, 50), *range(58, 78)]] = np.nan
    (tmp_path / "a.csv").write_text(csv(FRAME[["date"]][:80].assign(x=ramp)))
    *full, short = sorted(whole(WindowCorpus(path=tmp_path, length=16)).tolist())
    assert full == [list(range(start, start + 16)) for start in range(1, 15)]
    assert (short[0], short[-1]) == (50, 57)


@pytest.mark.parametrize(
    ("overrides", "size"),
    [
        ("+data=cauker_10m", 10_000_000),
        ("+data=cauker_endless", None),
        ("+data=file data.path={npy}", 20),
        ("+data=uea_subset data.root={uea}", 816),
        ("+data=uea_100k data.root={uea} data.size=500", 500),
        ("+data=forecasting data.path={csv}", 770),
        ("+data=forecasting_100k data.path=[{csv}] data.size=30", 30),
        ("+data=mix data.sources.real.path={npy} data.weights.real=1.5", 400_000),
        ("+data=mix data@data.sources.real=forecasting data.sources.real.path={csv}", 200_000),
    ],
)
def test_every_kind_of_config_gives_batches(tmp_path, uea, overrides, size):
    np.save(tmp_path / "a.npy", VALUES.reshape(20, 40))
    (tmp_path / "a.csv").write_text(csv(FRAME))
    overrides = overrides.format(npy=tmp_path / "a.npy", csv=tmp_path / "a.csv", uea=uea).split()
    with initialize_config_module("cauker.configs", version_base="1.3"):
        config = compose("generate", ["generator.length=16", *overrides])
    corpus = instantiate(config.data)
    assert corpus.size == size
    for batch in islice(SeriesStream(corpus, batch_size=10, seed=0), 3):
        assert batch.shape == (10, 16) and batch.isfinite().all()
