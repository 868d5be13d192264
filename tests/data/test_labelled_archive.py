import shutil
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

import pytest

from cauker.data.labelled import download, open_archive
from cauker.errors import InputError

ROWS = "1,0.5,0.25,2.5\n2,1.5,0.75,3.5\n1,2.5,0.5,0.25\n"


def fill(folder, *names, content=ROWS):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def test_the_default_is_the_six_ucr_datasets_of_aeon():
    assert open_archive().names == sorted(download.SHIPPED)
    assert set(download.SHIPPED) < set(download.names("UCR"))


def test_a_folder_and_its_zip_hold_the_same_datasets(tmp_path):
    pairs = ["UCR/A/A_{}.tsv", "UCR/A/A_eq_{}.ts", "B_{}", "x/C_{}.csv", "y/C_{}.csv", "D/{}.CSV"]
    names = [pair.format(split) for pair in pairs for split in ("TRAIN", "test")]
    root = fill(tmp_path / "root", *names, "model_test.py", "__MACOSX/._B_TRAIN", "README.md")
    zipped = shutil.make_archive(tmp_path / "all", "zip", root)
    for source in (root, zipped):
        archive = open_archive(source)
        assert archive.names == ["A", "B", "D", "x/C", "y/C"]
        assert all(dataset.test.shape == (3, 1, 3) for dataset in archive)
    assert open_archive(root, datasets=["b", "D"]).names == ["B", "D"]
    assert open_archive(root / "B_TRAIN").names == ["B"]
    checksums = {open_archive(source).entries[0].train.checksum() for source in (root, zipped)}
    assert len(checksums) == 1


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["notes.md"], "holds no dataset"),
        (["A_TRAIN.tsv", "A_TEST.tsv", "B_TRAIN.tsv"], "B_TRAIN.tsv: there is no TEST"),
        (["A_TRAIN.xlsx", "A_TEST.xlsx"], ".xlsx files are not read"),
    ],
)
def test_nothing_is_skipped_in_silence(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        open_archive(fill(tmp_path, *names))


def test_missing_and_damaged_archives_are_named(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        open_archive(tmp_path / "nowhere")
    with pytest.raises(InputError, match="has no dataset Gunpint"):
        open_archive(datasets=["Gunpint"])
    root = fill(tmp_path / "root", "A_TRAIN.csv", "A_TEST.csv")
    zipped = Path(shutil.make_archive(tmp_path / "all", "zip", root))
    zipped.write_bytes(zipped.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged or cut off"):
        open_archive(zipped)


def test_labels_are_encoded_once_for_both_splits(tmp_path):
    fill(tmp_path, "A_TRAIN.csv", content="10,.1,.2\n2.0,.3,.1\n-1,.5,.3\nwalk,.2,.1\n")
    fill(tmp_path, "A_TEST.csv", content="1e1,.1,.2\nWalk,.3,.1\n7,.5,.3\n")
    [dataset] = open_archive(tmp_path)
    assert dataset.classes == ["-1", "2", "7", "10", "walk"]
    assert dataset.train_labels.tolist() == [3, 1, 0, 4]
    assert dataset.test_labels.tolist() == [3, 4, 2]


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ("".join(f"{i},.{i},.3\n" for i in range(9)),) * 2 + ("label of its own",),
        (
            2 * ROWS.replace("2,1.5", "1.1,1.5"),
            2 * ROWS.replace("2,1.5", "1.10,1.5"),
            "one class or two",
        ),
        (ROWS, "a,0.5,0.25,2.5\nb,0.5,0.2,0.1\n", "none of its labels"),
        ("1,0.5,0.25\n1,0.3,0.2\n", ROWS, "the same label"),
    ],
)
def test_labels_that_cannot_be_classes_are_refused(tmp_path, train, test, message):
    fill(fill(tmp_path, "A_TRAIN.csv", content=train), "A_TEST.csv", content=test)
    with pytest.raises(InputError, match=message):
        list(open_archive(tmp_path))


@pytest.fixture
def zenodo(tmp_path, monkeypatch):
    """Stand in for the one call with which aeon reaches the network."""
    requests = []

    def retrieve(url, target):
        requests.append(url)
        if len(requests) == 1:
            Path(target).write_bytes(b"PK half a zip")
            raise urllib.error.URLError("connection lost")
        with zipfile.ZipFile(target, "w") as archive:
            for name in [*download.names("UCR"), "Extra"]:
                for split in ("TRAIN", "TEST"):
                    archive.writestr(f"UCR/{name}/{name}_{split}.tsv", ROWS)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(urllib.request, "urlretrieve", retrieve)
    return requests


def test_the_archive_is_downloaded_once_and_never_half(tmp_path, zenodo):
    with pytest.raises(InputError, match=r"connection lost.*data\.root"):
        open_archive(download="UCR")
    assert not list((tmp_path / "cauker").iterdir())
    assert len(open_archive(download="UCR")) == 128
    assert open_archive(download="UCR", datasets=["Crop"]).names == ["Crop"]
    assert len(zenodo) == 2
