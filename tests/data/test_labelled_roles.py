import json

import numpy as np
import pandas as pd
import pytest

from cauker.data.labelled import open_archive, read_labelled
from cauker.errors import InputError

ROWS, STEPS = 24, 12
VALUES = np.random.default_rng(0).normal(size=(ROWS, STEPS)).round(3)
WORDS = ["ill", "well"] * (ROWS // 2)
CODES = [1, 2] * (ROWS // 2)
NAMES = [f"t{step}" for step in range(STEPS)]
SUBJECTS = [row % 4 for row in range(ROWS)]


def wide(before=(), after=(), names=NAMES, values=VALUES):
    parts = [dict(before), pd.DataFrame(values, columns=names), dict(after)]
    return pd.concat([pd.DataFrame(part, index=range(ROWS)) for part in parts], axis=1)


def saved(folder, frame, name="a.csv", **how):
    frame.to_csv(folder / name, **{"index": False, **how})
    return folder / name


def assert_clean(result, labels, values=VALUES):
    np.testing.assert_array_equal(result[0][:, 0], values)
    assert result[1] == [str(label) for label in labels]


@pytest.mark.parametrize(
    "frame",
    [
        wide({"patient_id": SUBJECTS, "label": WORDS}),
        wide({"patient_id": SUBJECTS, "diagnosis": WORDS}),
        wide({"id": range(ROWS), "date": "2020-01-01"}, {"class": WORDS, "notes": "seen"}),
        wide({"activity_id": WORDS}),
        wide({"": WORDS}, names=range(STEPS)),
        wide({"": SUBJECTS}, {"label": WORDS}),
        wide({"label": WORDS}, names=range(4000, 3952, -4)),
        wide({"label": WORDS}, names=pd.date_range("2020-01-25", periods=STEPS).strftime("%d %b")),
        wide({"label": WORDS}, names=list("abcdefghijkl")),
        wide({"label": WORDS}).sort_index(axis=1),
    ],
    ids=lambda frame: ",".join(map(str, frame.columns[[0, 1, 2, -1]])),
)
def test_a_header_that_says_enough_needs_no_setting(tmp_path, frame):
    assert_clean(read_labelled(saved(tmp_path, frame)), WORDS)


@pytest.mark.parametrize(
    ("frame", "header", "message", "settings"),
    [
        (
            wide({"subject": [f"S{s}" for s in SUBJECTS], "diagnosis": CODES}),
            True,
            "'subject', 'diagnosis' .* label=",
            {"label": "diagnosis"},
        ),
        (wide({"label": CODES}, {"age": 40.5}), True, "'age' .* ignore=", {"ignore": "Age"}),
        (
            wide({"label": CODES}, {"u0": 1, "u1": 2, "u2": 3}),
            True,
            "'u0' is not named like",
            {"ignore": ["u0", "u1", "u2"]},
        ),
        (
            wide({"label": CODES}, {0: SUBJECTS}, range(STEPS)),
            True,
            "out of order at '0'",
            {"ignore": -1},
        ),
        (
            wide({"s": SUBJECTS}, {"y": CODES}),
            False,
            "column 0, column 13 .* label=",
            {"label": -1, "ignore": 0},
        ),
        (
            wide({"i": range(ROWS), "y": CODES}),
            False,
            "column 0, column 1 ",
            {"label": 1, "ignore": 0},
        ),
        (
            wide(after={13: CODES}, names=range(1, STEPS + 1)),
            True,
            "line 1: .* header=true",
            {"header": True},
        ),
        (wide(after={0: CODES}, names=range(STEPS)), True, "header=true", {"header": True}),
        (
            wide({"patient_id": SUBJECTS, "date": range(ROWS), "label": CODES}),
            True,
            "a whole series, or one step",
            {"ignore": "date"},
        ),
    ],
)
def test_two_readings_are_refused_until_a_setting_says_which(
    tmp_path, frame, header, message, settings
):
    path = saved(tmp_path, frame, header=header)
    with pytest.raises(InputError, match=message):
        read_labelled(path)
    assert_clean(read_labelled(path, **settings), CODES)


def test_naming_the_label_does_not_let_an_index_join_the_series(tmp_path):
    path = saved(tmp_path, wide(after={"y": CODES}), header=False, index=True)
    with pytest.raises(InputError, match="ignore="):
        read_labelled(path, label=-1)
    assert read_labelled(path, label=-1, ignore=[])[0].shape == (ROWS, 1, STEPS + 1)


def test_a_first_row_that_is_data_stays(tmp_path):
    values = np.r_[[np.arange(STEPS)], VALUES[1:]]
    path = saved(tmp_path, wide({"y": CODES}, values=values), header=False)
    assert_clean(read_labelled(path, header=False), CODES, values)
    labels = ["target", "other"] * (ROWS // 2)
    path = saved(tmp_path, wide({"y": labels}, values=values), header=False)
    assert_clean(read_labelled(path), labels, values)


@pytest.mark.parametrize("levels", [2, 5, 1000])
@pytest.mark.parametrize("labels", [CODES, range(ROWS)], ids=["two classes", "one series a class"])
def test_whole_numbers_without_a_header_read_as_in_ucr(tmp_path, levels, labels):
    values = np.random.default_rng(levels).integers(levels, size=VALUES.shape)
    path = saved(tmp_path, wide({"y": labels}, values=values), header=False, sep="\t")
    assert_clean(read_labelled(path), labels, values)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "kind"}, "no column 'kind' for label=. It has label, 0"),
        ({"label": 0}, "more than one column"),
        ({"ignore": 99}, "no column 99"),
        ({"label": "label", "ignore": "label"}, "both label= and ignore="),
        ({"label": ["a", "b"]}, "one column"),
        ({"ignore": 1.5}, "name or position"),
        ({"header": "yes"}, "true or false"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        read_labelled(saved(tmp_path, wide({"label": WORDS}, names=range(STEPS))), **settings)


EXTRAS = {
    "": lambda random: random.permutation(ROWS),
    "id": lambda random: np.arange(ROWS) + 100,
    "trial_id": lambda random: random.integers(5, size=ROWS),
    "patient_id": lambda random: random.integers(5, size=ROWS),
    "subject": lambda random: random.choice(["S1", "S2", "S3"], ROWS),
    "fold": lambda random: random.integers(3, size=ROWS),
    "date": lambda random: pd.date_range("2020-01-01", periods=ROWS),
    "file": lambda random: [f"{row}.wav" for row in range(ROWS)],
    "weight": lambda random: random.normal(70, 9, ROWS),
}


@pytest.mark.parametrize("header", [True, False])
def test_extra_columns_give_the_clean_result_or_a_refusal(tmp_path, header):
    random, read = np.random.default_rng(1), 0
    for _ in range(150):
        labels = [WORDS, CODES][random.integers(2)]
        names = [NAMES, range(STEPS), range(900, 300, -50)][random.integers(3)]
        frame = wide(names=names)
        # Without a header, nothing can tell a measurement, or a column amid the rest, from a value.
        pool = [name for name in EXTRAS if header or name != "weight"]
        extras = {name: EXTRAS[name](random) for name in random.choice(pool, random.integers(3))}
        label = random.choice(["label", "diagnosis"])
        for name, cells in [(label, labels), *extras.items()]:
            end = len(frame.columns)
            anywhere = random.integers(end + 1) if header else 0
            frame.insert(int(random.choice([0, end, anywhere])), name, cells)
        path = saved(tmp_path, frame, header=header)
        try:
            assert_clean(read_labelled(path), labels)
            read += 1
        except InputError:
            assert extras or (header and label != "label")
        place = list(frame.columns).index
        end = len(frame.columns)
        settings = {"label": place(label) - end, "ignore": [place(name) - end for name in extras]}
        assert_clean(read_labelled(path, header=header, **settings), labels)
    assert read > 40


def long(random, stamps=range(40), lengths=(5, 30, 17, 30)):
    series = [random.normal(size=(3, length)).round(3) for length in lengths]
    cases = [
        pd.DataFrame(one.T, columns=list("xyz")).assign(
            id=f"p{at}", time=list(stamps)[: one.shape[1]], label=WORDS[at]
        )
        for at, one in enumerate(series)
    ]
    return pd.concat(cases), series


HOURS = pd.date_range("2020-01-30", periods=40, freq="5h")


@pytest.mark.parametrize(
    "stamps",
    [
        range(40),
        np.arange(-5, 35) / 4,
        HOURS,
        HOURS.strftime("%d.%m.%Y %H:%M"),
        HOURS.strftime("%m/%d/%y %I:%M %p"),
        HOURS.tz_localize("Europe/Paris"),
    ],
    ids=lambda stamps: str(stamps[1]),
)
def test_a_long_table_reads_the_same_in_any_order_of_rows_and_roles(tmp_path, stamps):
    random = np.random.default_rng(2)
    for _ in range(4):
        frame, series = long(random, stamps)
        frame = frame.sample(frac=1, random_state=random)
        for name in ("id", "time", "label"):
            frame.insert(int(random.integers(6)), name, frame.pop(name))
        found, labels = read_labelled(saved(tmp_path, frame, index=random.random() < 0.5))
        order = [int(name[1:]) for name in frame["id"].unique()]
        assert labels == [WORDS[at] for at in order]
        for one, at in zip(found, order, strict=True):
            np.testing.assert_allclose(one, series[at], rtol=1e-6)


def test_an_accent_stored_two_ways_does_not_split_a_series(tmp_path):
    frame, series = long(np.random.default_rng(6), lengths=[4])
    frame["id"] = ["Zo\u00eb", "Zoe\u0308"] * 2
    np.testing.assert_allclose(read_labelled(saved(tmp_path, frame))[0], series, rtol=1e-6)


def test_settings_name_the_roles_of_a_long_table(tmp_path):
    frame, series = long(np.random.default_rng(3), lengths=[6] * 4)
    frame["id"] = np.repeat(["Ann", "Ann", "Bo", "Bo"], 6)
    frame.columns = [*"xyz", "who", "tick", "state"]
    path = saved(tmp_path, frame.assign(age=30))
    for time in ("tick", []):
        ignore = ["age"] if time else ["age", "tick"]
        found = read_labelled(path, label="state", id=["who", "state"], time=time, ignore=ignore)
        np.testing.assert_allclose(found[0], series, rtol=1e-6)
        assert found[1] == WORDS[:4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="id"), "id="),
        (lambda f: f.drop(columns="time"), "time="),
        (lambda f: f.rename(columns={"label": "state"}), "label="),
        (lambda f: f.assign(time=f.time // 2), "line 3: the time stamps in 'time' repeat"),
        (lambda f: f.assign(time=f.time.where(f.time != 3)), "line 5: .* no time stamp"),
        (lambda f: f.assign(id=f.id.where(f.time != 3)), "line 5: .* nothing in 'id'"),
        (lambda f: f.assign(label=f.time // 4), "line 6: the label changes"),
        (lambda f: f.assign(T=20.5), "'time', 'T' may be the time or a channel"),
        (lambda f: f.assign(site="Oslo"), "'site' .* ignore="),
        (lambda f: f.assign(time=[f"{t % 9 + 1}/{t // 9 + 1}/2020" for t in f.time]), "the month"),
        (lambda f: f.assign(time=[f"{(23 + t // 9) % 24}:0{t % 9}" for t in f.time]), "midnight"),
    ],
)
def test_a_long_table_in_doubt_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_labelled(saved(tmp_path, change(long(np.random.default_rng(4))[0])))


def test_an_archive_passes_the_settings_on_and_says_how_it_read(tmp_path):
    for split in ("TRAIN", "TEST"):
        saved(tmp_path, wide({"subject": SUBJECTS, "diagnosis": WORDS}), f"A_{split}.csv")
    assert open_archive(tmp_path).roles == {}
    archive = open_archive(tmp_path, label="diagnosis", ignore=("subject",))
    assert json.dumps(archive.entries[0].roles) == '{"label": "diagnosis", "ignore": ["subject"]}'
    [dataset] = archive
    assert dataset.classes == ["ill", "well"]
    told = "label: 'diagnosis'; values: 't0' to 't11' (12 columns); ignored: 'subject'"
    assert dataset.reading == told


def test_channels_in_another_order_in_the_test_file_are_refused(tmp_path):
    frame, _ = long(np.random.default_rng(5))
    saved(tmp_path, frame, "A_TRAIN.csv")
    saved(tmp_path, frame.iloc[:, ::-1], "A_TEST.csv")
    with pytest.raises(InputError, match="the channel 'z' where training has 'x'"):
        list(open_archive(tmp_path))
