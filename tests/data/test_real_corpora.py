import shutil
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate

from cauker.data.archive_corpus import ArchiveCorpus
from cauker.data.file_corpus import FileCorpus
from cauker.data.labelled import download
from cauker.data.stream import SeriesStream
from cauker.data.time_table import read_time_table
from cauker.data.windows import WindowCorpus
from cauker.errors import InputError

VALUES = np.random.default_rng(0).normal(size=(400, 2)).round(4)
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
            shutil.copy(download.shipped_folder() / name / f"{name}_{split}.ts", root)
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


def test_an_archive_of_tables_takes_roles_and_tells_them(tmp_path):
    table = pd.DataFrame(VALUES[:32].reshape(4, 16)).add_prefix("v").assign(age=40, sick=[0, 1] * 2)
    for split in ("TRAIN", "TEST"):
        table.to_csv(tmp_path / f"a_{split}.csv", index=False)
    corpus = ArchiveCorpus(root=tmp_path, length=16, label="sick", ignore="age")
    assert sorted(whole(corpus).tolist()) == sorted(np.float32(table.iloc[:, :16]).tolist())
    assert "label: 'sick'" in corpus.readings[str(tmp_path / "a_TRAIN.csv")]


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
    "t after pandas' index": csv(
        FRAME.assign(date=range(400)).rename(columns={"date": "t"}), index=True
    ),
    "epoch last": csv(FRAME.drop(columns="date").assign(epoch=1_700_000_000 + np.arange(400))),
    "an index of dates": csv(FRAME.set_index("date").rename_axis(None)[::-1], index=True),
    "an id for each row": csv(FRAME.assign(id=range(400))),
    "blocks out of order": csv(pd.concat([FRAME[300:], FRAME[:150], FRAME[150:300]])),
    "shuffled": csv(FRAME.sort_values("load")),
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
    np.testing.assert_array_equal(read_time_table(tmp_path / "a.csv")[0], VALUES.T)


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        (csv(stacked("site")), {}, "'site' holds 'load'.*id="),
        (csv(stacked("site")), {"ignore": "site"}, "line 402.*repeat"),
        (csv(stacked("site").drop(columns="date")), {}, "'site' holds 'load'"),
        (csv(FRAME.assign(kind=["temp", "pressure"] * 200)), {}, "'kind' holds 'temp'"),
        (csv(FRAME.assign(cost=[f"${x}" for x in range(400)])), {}, r"'cost' holds '\$0'"),
        (csv(FRAME.assign(rate="5.25%")), {}, "'rate' holds '5.25%'"),
        (csv(FRAME.rename(columns={"OT": "T"})), {}, "time or a temperature"),
        (csv(pd.concat([FRAME[["load", "OT"]]] * 2), index=True), {}, "starts again"),
        (csv(FRAME.rename(columns={"OT": "step"})), {}, "'step' falls"),
        (csv(pd.DataFrame({"month": [*range(7, 13), 1, 2, 3], "y": 1.5})), {}, "start again"),
        (csv(FRAME.replace(VALUES[7, 1], 9.97e36)), {}, r"line 9.*9.97e\+36"),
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
    series, told = read_time_table(tmp_path / "a.csv", columns="Y", id="site")
    np.testing.assert_array_equal(series, VALUES.T)
    assert told == "time: 'date'; id: 'Site'; series: 'y'; left out: 'other'"
    assert WindowCorpus(path=tmp_path, length=16, ignore=-1, group_by="site").size == 770


@pytest.mark.parametrize("seed", range(25))
def test_extra_columns_in_any_place_and_rows_in_any_order_change_nothing(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = np.stack([np.arange(400.0)[::-1], VALUES[:, 0].cumsum(), np.arange(400.0)]).round(3)
    parts = [slice(0, 400), slice(100, 300)][: rng.integers(1, 3)]
    frame = pd.DataFrame(values.T, columns=["falls", "y", "rises"]).assign(when=FRAME.date)
    frame = pd.concat([frame[part].assign(who=f"s{part.start}") for part in parts])
    extras = {"notes": rng.choice(["a", "b c"], len(frame)), "site": "north", "empty": ""}
    extras |= {"index": rng.permutation(len(frame)), "month": frame.when.dt.month.to_numpy()}
    extras = {name: cells for name, cells in extras.items() if rng.random() < 0.6}
    frame = frame.assign(**extras)
    settings = {"time": "when", "id": "who", "ignore": list(extras.keys() & {"notes", "month"})}
    if rng.random() < 0.5:
        frame = frame.rename(columns={"when": "timestamp", "who": "item_id"})
        settings = {"ignore": "notes" if "notes" in extras else None}
    frame = frame.iloc[rng.permutation(len(frame)), rng.permutation(frame.shape[1])]
    (tmp_path / "a.csv").write_text(csv(frame, sep=rng.choice([",", ";", "\t"])))
    series = read_time_table(tmp_path / "a.csv", **settings)[0]
    expected = [column[part].tolist() for column in values for part in parts]
    assert sorted(one.tolist() for one in series) == sorted(expected)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("step", [1, -1])
def test_values_never_make_a_column_the_time(tmp_path, header, step):
    frame = FRAME.assign(date=np.arange(400.5, 800)[::step]).rename(columns={"date": "level"})
    frame.loc[frame.index != 5, "OT"] = np.nan if header else 2.5
    (tmp_path / "a.csv").write_text(csv(frame, header=header))
    np.testing.assert_array_equal(read_time_table(tmp_path / "a.csv")[0], frame.T)


@pytest.mark.parametrize("kind", ["table", "file", "archive"])
def test_a_counter_keeps_its_signal_and_a_fill_value_is_named(tmp_path, kind):
    def corpus(rows):
        if kind == "table":
            (tmp_path / "a.csv").write_text(csv(pd.DataFrame(rows.T, columns=list("abcd"))))
            return WindowCorpus(path=tmp_path, length=16)
        if kind == "file":
            np.save(tmp_path / "a.npy", rows)
            return FileCorpus(path=tmp_path, length=16)
        for split in ("TRAIN", "TEST"):
            np.savetxt(tmp_path / f"a_{split}.tsv", np.c_[[1, 2, 1, 2], rows], delimiter="\t")
        return ArchiveCorpus(root=tmp_path, length=16)

    rows = VALUES[:32].reshape(4, 16).copy()
    rows[1, 5] = (rows[1, 4] + rows[1, 6]) / 2
    given = rows + np.array([[1.7e9], [-3e8], [300], [0]])
    given[1, 5] = np.nan
    expected = [*(rows[:2] - rows[:2].mean(1, keepdims=True)), *given[2:]]
    series = whole(corpus(given))
    np.testing.assert_allclose(sorted(series.tolist()), sorted(map(list, expected)), atol=1e-4)
    given[2, 9] = -9.97e36
    place = {"table": "a.csv, line 11", "file": "a.npy: row 2", "archive": "a_TRAIN.tsv: series 2"}
    with pytest.raises(InputError, match=rf"{place[kind]}.* -9.97e\+36"):
        whole(corpus(given))


def test_a_series_too_short_to_use_is_counted(tmp_path):
    (tmp_path / "a.csv").write_text(csv(FRAME.assign(item_id=["a"] * 397 + ["b"] * 3)))
    [told] = WindowCorpus(path=tmp_path, length=16).readings.values()
    assert told.endswith("2 of 4 series are too short and are left out")


def test_every_window_comes_once_and_a_sample_is_the_start(tmp_path):
    (tmp_path / "a.csv").write_text(csv(FRAME))
    windows = whole(WindowCorpus(path=tmp_path, length=16))
    expected = [column[i : i + 16].tolist() for column in np.float32(VALUES.T) for i in range(385)]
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


def test_windows_of_a_table_with_gaps_come_in_the_order_of_the_first_release(tmp_path):
    values = (np.arange(240).reshape(40, 6) ** 2 % 97 / 10).round(1)
    values[7::9] = np.nan
    pd.DataFrame(values, columns=list("abcdef")).rename_axis("date").to_csv(tmp_path / "a.csv")
    firsts = whole(WindowCorpus(path=tmp_path, length=16, size=8))[:, 0]
    np.testing.assert_allclose(firsts, [8.8, 9.3, 4.8, 9.6, 9.1, 5.0, 6.1, 6.5], atol=1e-5)


def test_the_index_of_a_saved_pandas_series_is_no_series(tmp_path):
    values = np.random.default_rng(0).normal(size=50)
    pd.Series(values, name="load").to_csv(tmp_path / "load.csv")
    np.testing.assert_allclose(read_time_table(tmp_path / "load.csv")[0], [values])
