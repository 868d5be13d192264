"""Every container that users hold gives the series of a plain array."""

import numpy as np
import pandas as pd
import pytest
import torch

from cauker.data.series import as_series, centred
from cauker.errors import InputError


def random_series(seed):
    random = np.random.default_rng(seed)
    count, channels, length = random.integers([2, 1, 20], [7, 4, 40])
    sizes = random.integers(10, length, count) if seed % 2 else [length] * count
    return [1.7e9 + random.normal(size=(channels, size)) for size in sizes], random


def frames_of(series):
    return [pd.DataFrame(one.T, columns=list("xyz")[: len(one)]) for one in series]


def long_frame(series, names=("case", "time")):
    keys = [f"case {9 - number}" for number in range(len(series))]
    return pd.concat(frames_of(series), keys=keys, names=names)


def assert_same(found, expected):
    assert len(found) == len(expected)
    for one, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, wanted, strict=True)


@pytest.mark.parametrize("seed", range(8))
def test_containers(seed):
    series, random = random_series(seed)
    length, frames, long = (
        max(one.shape[1] for one in series),
        frames_of(series),
        long_frame(series),
    )
    padded = np.stack(
        [np.pad(one, ((0, 0), (0, length - one.shape[1])), constant_values=-9) for one in series]
    )
    masked = np.ma.masked_equal(padded, -9)
    dated = [
        frame.assign(date=pd.date_range("2020", periods=len(frame))).sample(frac=1, random_state=1)
        for frame in frames
    ]
    order = np.lexsort((np.arange(len(long)), long.index.get_level_values(1) > 0))
    for given in (
        masked,
        list(masked),
        [list(one) for one in masked],
        torch.tensor(masked.filled(np.nan)),
        [one.tolist() for one in series],
        pd.Series(series),
        frames,
        [frames[0], *(frame[random.permutation(frame.columns)] for frame in frames[1:])],
        [frame.astype("Float64") for frame in frames],
        dated,
        [frame.set_index("date") for frame in dated],
        long,
        long_frame(series, names=None),
        long.swaplevel(),
        long.iloc[np.r_[order[: len(series)], random.permutation(order[len(series) :])]],
        pd.DataFrame({name: [frame[name] for frame in frames] for name in frames[0]}),
    ):
        assert_same(as_series(given), series)
    assert_same(as_series([one.T for one in series], time_axis=1), series)
    assert_same(as_series(masked.transpose(0, 2, 1), time_axis=1), series)


def test_channels_are_put_in_the_order_of_their_names():
    series = [np.arange(60.0).reshape(3, 20)]
    assert_same(as_series(frames_of(series), channels=["z", "x", "y"]), [series[0][[2, 0, 1]]])
    with pytest.raises(InputError, match="training had"):
        as_series(frames_of(series), channels=["x", "y"])


def test_a_wide_frame_keeps_its_rows_whatever_its_index():
    X = np.arange(120.0).reshape(6, 20)
    index = pd.MultiIndex.from_product([range(2), range(3)], names=["subject", "trial"])
    assert_same(as_series(pd.DataFrame(X, index)), X[:, None])


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, list])
def test_a_counter_of_nanoseconds_keeps_every_step(form):
    steps = np.random.default_rng(0).integers(100, size=(3, 20))
    deviations, _ = centred(as_series(form(steps + 1_700_000_000_000_000_000)))
    np.testing.assert_array_equal(deviations[:, 0], steps - steps.min(1, keepdims=True))


WIDE = pd.DataFrame(np.ones((6, 20)))
GRID = pd.MultiIndex.from_product([range(2), range(3)])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (WIDE.assign(label=1), "'label'"),
        (WIDE.assign(patient_id=1), "'patient_id'"),
        (WIDE.reset_index(), "'index'"),
        (WIDE.assign(note="a"), "'note' must hold numbers"),
        (WIDE.set_index(GRID), "whole series or one time step"),
        ([WIDE], "Transpose"),
        (pd.concat([long_frame([np.ones((1, 9))] * 2)] * 2), "series 0 has the time 0 twice"),
        ([pd.DataFrame({"time": ["9:00", "10:00"], "x": 1})], "numbers or dates"),
        (frames_of([np.ones((2, 9)), np.ones((3, 9))]), "series 1 has the channels"),
        (np.ones((4, 100, 3)), "time_axis=1"),
        (np.ones((4, 9), "datetime64[s]"), "dates"),
    ],
)
def test_what_has_two_readings_or_none_is_refused_by_cause(given, message):
    with pytest.raises(InputError, match=message):
        as_series(given, time_axis=None)
