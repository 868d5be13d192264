import numpy as np
import pytest

from cauker.data.labelled import open_archive, read_labelled, read_table
from cauker.data.labelled.download import shipped_folder
from cauker.data.series import clean, pad
from cauker.errors import InputError

VALUES = np.random.default_rng(0).normal(0, 900, (12, 6)).round(4)
NUMBERS, WORDS = ["1", "2", "-1"] * 4, ["Walk", "Run", "Lie down"] * 4
NAMES = [f"t{step}" for step in range(6)]


def text(labels, separator=",", *, header=None, cell=str, last=False, end="\n"):
    rows = [[cell(value) for value in row] for row in VALUES]
    rows = [[*row, x] if last else [x, *row] for x, row in zip(labels, rows, strict=True)]
    return "".join(separator.join(row) + end for row in [header, *rows] if row)


def comma(value):
    return str(value).replace(".", ",")


def indexed(table, name):
    header, *rows = table.splitlines()
    return "\n".join([name + header, *(f"{at},{row}" for at, row in enumerate(rows))])


SAVED = {
    "commas": text,
    "tabs": lambda y: text(y, "\t"),
    "commas and spaces": lambda y: text(y, ", "),
    "aligned spaces": lambda y: text([f'  "{x}"' for x in y], "   "),
    "pipes": lambda y: text(y, "|"),
    "decimal commas": lambda y: text(y, ";", cell=comma),
    "decimal commas and tabs": lambda y: text(y, "\t", cell=comma),
    "quoted decimal commas": lambda y: text(y, cell=lambda v: f'"{comma(v)}"'),
    "thousands": lambda y: text(y, "\t", cell="{:,}".format),
    "typeset minus": lambda y: text(y).replace("-", "\u2212"),
    "Windows": lambda y: "\ufeff" + text(y, end="\r\n"),
    "blank lines": lambda y: "\n\n" + text(y, end="\n,,,,,,\n\n"),
    "trailing separators": lambda y: text(y, end=",\n"),
    "no last newline": lambda y: text(y).rstrip(),
    "title": lambda y: "Gait study\nExported on 3 May, 2021\n\n" + text(y),
    "title with a value": lambda y: "Rate,100,,,,,\n" + text(y),
    "title and header": lambda y: "Gait study,,,,,,\n" + text(y, header=["Class", *NAMES]),
    "Excel's hint": lambda y: "sep=;\n" + text(y, ";", header=["label", *NAMES], cell=comma),
    "header": lambda y: text(y, header=["activity", *NAMES]),
    "numbered header": lambda y: text(y, header=list("0123456")),
    "wavelengths": lambda y: text(y, header=["target", "400", "402", "407", "410", "415", "430"]),
    "label last": lambda y: text(y, last=True),
    "label last by name": lambda y: text(y, last=True, header=[*NAMES, "LABEL"]),
    "label last by odd name": lambda y: text(y, last=True, header=[*NAMES, "kind"]),
    "pandas index": lambda y: indexed(text(y, header=["label", *NAMES]), ","),
    "pandas index and numbers": lambda y: indexed(text(y, header=list("0123456")), ","),
    "R row names": lambda y: indexed(text(y, header=["label", *NAMES]), ""),
    "notes": lambda y: text(y, header=["label", *NAMES], end=",seen\n"),
    "columns out of order": lambda y: "\n".join(
        ",".join(line.split(",")[::-1]) for line in text(y, header=["y", *NAMES]).splitlines()
    ),
}


def write(folder, content, name="data.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("labels", [NUMBERS, WORDS], ids=["numbers", "words"])
@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, form, labels):
    series, found = read_labelled(write(tmp_path, SAVED[form](labels)))
    np.testing.assert_array_equal(series[:, 0], VALUES)
    assert found == labels


TS = "@problemName x\n@classLabel true a B\n@data\n1,2,3:4,5,6:a\n1,?,3:4,5,6:B\n"
STAMPED = "@timeStamps true\n@classLabel true a B\n@data\n"
ARFF = "@relation x\n@attribute p real\n@attribute q real\n@attribute c {a,'b, c'}\n@data\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.ts", "\n \n", "empty"),
        ("a.csv", "label,t0,t1\n", "no rows"),
        ("a.csv", text(["1.1", "1.10", "1.2"] * 4), "line 2: '1.10' and '1.1' may be one class"),
        ("a.csv", text(WORDS)[:-25], "line 12: the last row has .* cut off"),
        ("a.csv", text(WORDS, header=["y", *NAMES])[:-25], "line 13: the last row"),
        ("a.csv", text(WORDS).replace(str(VALUES[0, 2]), "oops"), "line 1: 'oops' is not a"),
        ("a.csv", text(NUMBERS).replace(str(VALUES[0, 2]), "oops"), "line 1: 'oops' is not a"),
        ("a.csv", text(WORDS).replace(str(VALUES[4, 2]), "1e999"), "line 5: .* inf"),
        ("a.csv", text(["", *WORDS[1:]]), "line 1: .* no label"),
        ("a.csv", text(["WALK", *WORDS[1:]]), "one class or two"),
        ("a.csv", text(["Walk.", *WORDS[1:]]), "one class or two"),
        ("a.csv", text([*WORDS[1:], "Total"]), "line 12: .* summary"),
        ("a.csv", text(WORDS) + "Walk,,,,,,\n", "line 13: .* no values"),
        ("a.csv", text(WORDS, header=["y", *NAMES], cell=comma), "line 2: .* 13 cells"),
        ("a.csv", text(WORDS, header=["y", "age", *NAMES[1:]]), "'age' is not named like"),
        ("a.csv", text(WORDS, header=["y", "label", *NAMES[1:]]), "which of 'y', 'label'"),
        ("a.csv", text(WORDS, header=["kind", "1", "2", "4", "8", "9", "11"]), "header or a"),
        ("a.csv", text(WORDS, end=",seen\n"), "which of column 0, column 7 is the label"),
        ("a.csv", "0,1,2,3\n1,5,2,7\n0,3,3,1\n", "header or a row"),
        ("a.tsv", "a\t1,234\t12\nb\t15\t2,500\n", "line 1: .*'1,234' .* decimals or thousands"),
        ("a.csv", "a;1.234;12\nb;15;2.500\n", "decimals or thousands"),
        ("a.csv", "1\n2\n3\n", "a label and at least one value"),
        ("a.ts", TS[:-5], "line 5: the label '4,5' is not among"),
        ("a.ts", TS[:-10], "line 5: .* cut off"),
        ("a.ts", TS[:30], "no series after"),
        ("a.ts", TS + "1,2:a\n", "line 6: .* 1 channels"),
        ("a.ts", TS.replace("classLabel true a B", "targetLabel true"), "no classes"),
        ("a.ts", "@timeStamps true\n" + TS, r"line 5: .* \(time,value\)"),
        ("a.ts", STAMPED + "(0,1),(0,2):a\n", "two values at the same time"),
        ("a.ts", STAMPED + "(0,1),(1,2:a\n", "time,value"),
        ("a.arff", ARFF + "1,2,a\n1,2", "line 7: .* cut off"),
        ("a.arff", ARFF + "{0 1, 2 a}\n", "sparse"),
        ("a.arff", ARFF + "1,2,?\n", "no label"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_labelled(write(tmp_path, content, name))
    assert str(tmp_path / name) in str(refusal.value)


def test_an_accent_is_one_letter_however_it_is_stored(tmp_path):
    _, labels = read_labelled(write(tmp_path, text(["Caf\u00e9", "Cafe\u0301", "Bar"] * 4)))
    assert set(labels) == {"Caf\u00e9", "Bar"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "word", ["St\u00f6rung", "\u00e9t\u00e9", "5 \u20ac", "\u00b5", "\u0153uf"]
)
def test_excels_encodings_give_the_same_letters(tmp_path, encoding, word):
    content = text([word, "ok"] * 6, "\t", end="\r\n")
    assert read_labelled(write(tmp_path, content.encode(encoding)))[1] == [word, "ok"] * 6


def test_time_stamps_order_and_align_the_channels_of_a_ts_file(tmp_path):
    day = "2020-01-0{} 10:30:00".format
    rows = "(10,3),(2,1),(9,2):(2,4),(10,6):a\n"
    rows += f"({day(2)},8),({day(1)},7):({day(1)},?),({day(2)},9):B\n"
    series, labels = read_labelled(write(tmp_path, STAMPED + rows, "a.ts"))
    assert [one.tolist() for one in series] == [[[1, 2, 3], [4, 5, 6]], [[7, 8], [9, 9]]]
    assert labels == ["a", "B"]


def test_labels_that_a_header_declares_apart_stay_apart(tmp_path):
    content = "@classLabel true 1.1 1.10\n@data\n1,2:1.1\n3,4:1.10\n"
    assert read_labelled(write(tmp_path, content, "a.ts"))[1] == ["1.1", "1.10"]


def test_tagged_formats_keep_labels_and_fill_gaps(tmp_path):
    series, labels = read_labelled(write(tmp_path, TS, "a.ts"))
    assert series.tolist() == [[[1, 2, 3], [4, 5, 6]]] * 2
    assert labels == ["a", "B"]
    series, labels = read_labelled(write(tmp_path, ARFF + "1,2,a\n?, 4,'b, c'\n", "a.ARFF"))
    assert series.tolist() == [[[1, 2]], [[4, 4]]]
    assert labels == ["a", "b, c"]
    first = "@attribute c {a,'b, c'}\n@attribute p real\n@attribute q real\n@data\n'b, c',1,2\n"
    series, labels = read_labelled(write(tmp_path, first, "b.arff"))
    assert (series.tolist(), labels) == ([[[1, 2]]], ["b, c"])


@pytest.mark.parametrize(
    "content",
    [
        "a\t1\tNaN\t3\t4\nb\t5\t6\tNaN\tNaN\na\tNaN\t7\t8\tNaN\n",
        "a,1,,3,4\nb,5,6,,\na,,7,8,\n",
        "a,1,?,3,4\nb,5,6\na,NA,7,8\n",
    ],
)
def test_padding_is_cut_and_gaps_are_filled(tmp_path, content):
    series, _ = read_labelled(write(tmp_path, content))
    assert [one[0].tolist() for one in series] == [[1, 2, 3, 4], [5, 6], [7, 7, 8]]


def test_cleaning_keeps_every_known_value_in_its_place():
    random = np.random.default_rng(1)
    for _ in range(50):
        raw = random.normal(size=(3, 2, random.integers(2, 30))).astype(np.float32)
        raw[random.random(raw.shape) < 0.4] = np.nan
        raw[:, 0, 1] = 1
        before = raw.copy()
        for one, cleaned in zip(raw, clean(raw), strict=True):
            kept, cut = np.split(one, [cleaned.shape[1]], axis=1)
            assert np.isfinite(cleaned).all() and np.isnan(cut).all()
            np.testing.assert_array_equal(cleaned[~np.isnan(kept)], kept[~np.isnan(kept)])
        np.testing.assert_array_equal(raw, before)


def test_padding_is_faint_noise_that_does_not_depend_on_other_series():
    series = [np.ones((1, 3), np.float32), np.full((1, 5), 2, np.float32)]
    padded = pad(series, 500, seed=0)
    assert padded[0, 0, :3].tolist() == [1, 1, 1]
    assert 0 < padded[0, 0, 3:].min() < padded[0, 0, 3:].max() < 1e-3
    np.testing.assert_array_equal(pad(series[1:], 500, seed=0)[0], padded[1])
    assert not pad([np.ones((2, 3), np.float32)], 5, seed=0)[..., 3:].any()


@pytest.mark.parametrize("name", ["ArrowHead", "PickupGestureWiimoteZ", "JapaneseVowels"])
def test_ts_files_match_aeon(name):
    from aeon.datasets import load_from_ts_file

    path = shipped_folder() / name / f"{name}_TRAIN.ts"
    series, labels = read_labelled(path)
    theirs, their_labels = load_from_ts_file(str(path))
    assert labels == list(their_labels)
    for one, other in zip(series, theirs, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize(
    ("name", "suffix"), [("GunPoint", "tsv"), ("GunPoint", "arff"), ("BasicMotions", "arff")]
)
def test_real_files_agree_across_formats(name, suffix):
    series, labels = read_labelled(shipped_folder() / name / f"{name}_TRAIN.{suffix}")
    [dataset] = open_archive(datasets=name)
    np.testing.assert_allclose(series, dataset.train, atol=1e-5)
    assert labels == [dataset.classes[code] for code in dataset.train_labels]


def test_a_table_with_dates_gives_its_numeric_columns(tmp_path):
    content = "Load\n\ndate;a;b;\n01.07.2016 00:00;5,5;;\n01.07.2016 01:00;1.006,25;2;\n"
    table = read_table(write(tmp_path, content))
    assert table.header[:3] == ["date", "a", "b"]
    assert table.numeric_columns() == [1, 2]
    np.testing.assert_array_equal(table.numbers([1, 2]), [[5.5, np.nan], [1006.25, 2]])
