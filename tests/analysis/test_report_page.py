import csv
import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from cauker.cli.report import main


class Page(HTMLParser):
    def __init__(self, sweep):
        super().__init__()
        self.tags, self.links, self.words = set(), [], []
        self.feed((sweep / "report.html").read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)


def report(sweep):
    main([str(sweep)])
    with (sweep / "report.csv").open(encoding="utf-8", newline="") as file:
        return Page(sweep), list(csv.DictReader(file))


def plots(sweep):
    return {path.stem.removeprefix("set1-") for path in sweep.glob("report_plots/*.png")}


def test_a_sweep_gives_a_self_contained_page_its_plots_and_a_table(add_run, tmp_path):
    for model in ("mantis_0.75m", "mantis"):
        for data in ("cauker_10k", "cauker_100k"):
            for seed in (0, 1):
                scores = {"untrained": 0.5, "step-50": 0.6, "final": 0.7 + seed / 10}
                add_run(scores, model=model, data=data, seed=seed)
    page, rows = report(tmp_path)
    amounts = {"corpus_size", "parameters", "series_seen", "train_seconds"}
    assert plots(tmp_path) == {"comparison", "ranks", *amounts}
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    assert "75.00 ± 7.07 50.00 +25.00 78.06 to 78.55" in page.text
    assert "Paper, 128 datasets" in page.text and "incomplete" not in page.text
    assert len(rows) == 3 * (8 * 2 + 4)
    assert {float(row["accuracy"]) for row in rows if row["stage"] == "final"} == {0.7, 0.7 + 0.1}


def test_a_run_from_other_weights_shows_its_gain_on_them(add_run, tmp_path):
    add_run({"untrained": 0.5, "start": 0.7, "final": 0.75}, model="tiny")
    page, rows = report(tmp_path)
    assert "Gain on start" in page.text and "75.00 50.00 +25.00 70.00 +5.00" in page.text
    assert {row["stage"] for row in rows} == {"untrained", "start", "final"}
    assert "series_seen" not in plots(tmp_path) and "Paper, 128" not in page.text


def test_a_sweep_with_no_scores_yet_says_so(add_run, tmp_path):
    add_run({}, status="running")
    page, rows = report(tmp_path)
    assert "incomplete" in page.text and "1 running" in page.text
    assert rows == []


@pytest.mark.parametrize("stage", ["untrained", "start", "step-5", "final"])
def test_a_lone_score_is_enough(add_run, tmp_path, stage):
    add_run({stage: 0.625}, data="cauker_endless", datasets=["Beef"])
    page, rows = report(tmp_path)
    assert [row["stage"] for row in rows] == [stage]
    assert ("62.50" in page.text) == (stage in ("untrained", "final"))


def test_names_stay_text(add_run, tmp_path):
    name = r"=<script>alert($\bad{$)</script>"
    folder = add_run({"untrained": 0.5, "final": 0.6}, model=name, datasets=[name, "Bœuf"])
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(record | {"status": name, "error": name}))
    page, rows = report(tmp_path)
    assert "script" not in page.tags and name in page.text
    assert {row["dataset"] for row in rows} == {f"'{name}", "Bœuf"}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_a_new_report_removes_its_stale_plots_and_no_other_file(add_run, tmp_path):
    add_run({})
    (tmp_path / "report_plots").mkdir()
    for name in ("set1-ranks.png", "mine.png"):
        (tmp_path / "report_plots" / name).touch()
    report(tmp_path)
    assert plots(tmp_path) == {"mine"}


def test_what_is_no_sweep_or_too_new_gets_one_message(add_run, tmp_path):
    with pytest.raises(SystemExit, match="is not a folder"):
        main([str(tmp_path / "absent")])
    with pytest.raises(SystemExit, match="holds no training run"):
        main([str(tmp_path)])
    (add_run({}) / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(SystemExit, match="format_version 2"):
        main([str(tmp_path)])
    assert not list(tmp_path.glob("report*"))


def test_the_report_reads_what_training_writes(tmp_path):
    train = "model=mantis_0.75m data=cauker_10k batch_size=8 trainer.max_steps=2 progress=false"
    score = "score.every_steps=1 score.data.datasets=[GunPoint,ArrowHead] probe.classifier=ridge"
    command = [sys.executable, "-m", "cauker.cli.train", *train.split(), *score.split(), "out=run"]
    subprocess.run(command, cwd=tmp_path, check=True)
    page, rows = report(tmp_path)
    summary = json.loads((tmp_path / "run/scores/final/summary.json").read_text())
    assert f"{100 * summary['mean_accuracy']:.2f}" in page.text
    assert "mantis_0.75m, cauker_10k" in page.text and "incomplete" not in page.text
    assert "2 of the 128 UCR datasets" in page.text
    assert {int(row["series_seen"]) for row in rows} == {0, 8, 16}


@pytest.mark.parametrize("command", ["report", "analyze"])
def test_help_imports_nothing_heavy(command, tmp_path):
    arguments = [sys.executable, "-X", "importtime", "-m", f"cauker.cli.{command}", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert f"cauker-{command}" in done.stdout
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert not imported & {"torch", "matplotlib", "scipy", "numpy"}
