import json

import pytest
import yaml

DATASETS = ("Beef", "Car", "Wine")
PARAMETERS = {"mantis_0.75m": 753_664, "mantis_2.6m": 2_592_768, "mantis": 8_103_936}
PARAMETERS |= {"moment": 18_891_976}
SIZES = {"cauker_10k": 10**4, "cauker_100k": 10**5, "cauker_1m": 10**6, "cauker_10m": 10**7}
SIZES |= {"uea_1pct": 126_700, "uea_10pct": 1_267_000, "uea_100k": 10**5, "cauker_endless": None}


def write_run(
    folder,
    scores,
    *,
    model="mantis",
    data="cauker_100k",
    generator="released",
    seed=0,
    probe="paper",
    datasets=DATASETS,
    files="0",
    status="finished",
    steps=100,
    seconds_per_step=0.5,
    overrides=(),
    swept=None,
    **config,
):
    """A stand-in run folder. `scores` maps a stage to one accuracy, or one for each dataset."""
    folder.mkdir(parents=True)
    parameters, size = PARAMETERS.get(model, 1000), SIZES[data]
    record = {"format_version": 1, "status": status, "seed": seed, "overrides": list(overrides)}
    record |= {"model": model, "data": data, "generator": generator}
    record |= {"parameters": parameters, "corpus_size": size}
    record |= {} if swept is None else {"swept": swept}
    (folder / "run.json").write_text(json.dumps(record))
    config = {
        "out": str(folder),
        "seed": seed,
        "model": {"_target_": model.split("_")[0], "width": parameters, **config.pop("layers", {})},
        "data": {
            "_target_": "ArchiveCorpus" if data.startswith("uea") else "GeneratedCorpus",
            "size": size,
            "seed": config.pop("data_seed", seed),
        },
        "generator": {"_target_": generator},
        "trainer": {"max_steps": steps},
        **config,
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    for stage, values in scores.items():
        done = {"untrained": 0, "start": 0, "final": steps}.get(stage, stage.removeprefix("step-"))
        values = [values] * len(datasets) if isinstance(values, float) else values
        summary = {
            "format_version": 1,
            "encoder": {"architecture": model.split("_")[0]} if model in PARAMETERS else {},
            "probe": {"name": probe, "classifier": probe},
            "coverage": f"{len(datasets)} of the 128 UCR datasets",
            "datasets": list(datasets),
            "accuracy": dict(zip(datasets, values, strict=True)),
            "results": [{"checksum": files} for _ in datasets],
            "training": {
                "steps": int(done),
                "series_seen": 256 * int(done),
                "train_seconds": seconds_per_step * int(done),
            },
        }
        (folder / "scores" / stage).mkdir(parents=True)
        (folder / "scores" / stage / "summary.json").write_text(json.dumps(summary))
    return folder


@pytest.fixture
def add_run(tmp_path):
    def add(scores, **settings):
        return write_run(tmp_path / f"run{len(list(tmp_path.glob('run*')))}", scores, **settings)

    return add
