"""The names, configs and command lines that the docs of 0.1.0 show. Nothing is trained."""

from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name

import pytest
from hydra import compose, initialize_config_module

from cauker.cli.hydra_entry import resolved
from cauker.files import flatten
from cauker.training.build import build
from cauker.training.settings import RunSettings

NAMES = {
    "cauker": "CauKer CauKer.channels",
    "cauker.analysis.report": "write_report",
    "cauker.analysis.similarity": "affinity linear_cka",
    "cauker.data.corpus": "Corpus.read GeneratedCorpus",
    "cauker.data.export": "read_record write_corpus",
    "cauker.data.labelled": "open_archive read_labelled",
    "cauker.data.stream": "SeriesStream.batch",
    "cauker.evaluation": "evaluate",
    "cauker.generator": "CauKer FPFN GPyTorch KernelSynth SCM.channels Shapes",
    "cauker.generator.activations": "Activation LeakyRelu Linear Modulo Power",
    "cauker.generator.kernels": "Constant Linear Matern Periodic RBF RationalQuadratic Stationary "
    "White named_bank",
    "cauker.generator.means": "Exponential Linear Mean Spikes.sample",
    "cauker.models": "CauKerClassifier CauKerTransformer Encoder.activation_pairs "
    "Encoder.block_outputs Encoder.embed Encoder.feature_groups Encoder.features Encoder.save "
    "Encoder.untrained Mantis.export Mantis.project MantisV2 Moment.export Moment.reconstruct "
    "Pyramid load",
    "cauker.models.memory": "keep_freed_memory",
    "cauker.models.pretraining": "Pretraining.loss Pretraining.configure_optimizers",
    "cauker.models.weights": "ARCHITECTURES",
}
SWEEPS = "generators data_scaling model_scaling time_scaling real_vs_synthetic"
CONFIGS = {
    "data": "cauker_10k cauker_50k cauker_100k cauker_500k cauker_1m cauker_5m cauker_10m "
    "cauker_endless file forecasting forecasting_100k mix ucr ucr_sample uea uea_subset uea_100k",
    "experiment": "best quickstart paper_mantis paper_moment small_mantis small_moment "
    + " ".join(
        f"{sweep}_{model}{size}"
        for sweep in SWEEPS.split()
        for model in ("mantis", "moment")
        for size in ("", "_small")
    ),
    "generator": "released paper v2 kernel_synth mean_kernel_synth fpfn scm shapes",
    "hydra/launcher": "submitit_local submitit_slurm",
    "logger": "csv wandb",
    "model": "mantis mantis_0.75m mantis_2.6m mantis_29m mantis_114m mantis_quick mantis_v2 "
    "moment moment_base moment_large pyramid",
    "objective": "contrastive few_shot masked",
    "probe": "best forest logistic paper ridge svm",
}
# Lines of the docs that do not conflict are joined, since each takes a moment to compose.
TRAINING = [
    "model=mantis model.depth=4 data=cauker_1m generator.max_kernels=4 trainer.devices=4 "
    "trainer.num_nodes=2 objective.gather_negatives=true logger=wandb logger.offline=true",
    "model=moment data=file data.path=CauKer2M/ data.size=100000 data.column=x data.group_size=1 "
    "trainer.max_time=2h trainer.accumulate_grad_batches=4 trainer.compile=false",
    "experiment=paper_mantis optimizer.lr=2e-3 objective.projector=true keep=last "
    "trainer.precision=auto score.data.root=UCR real.uea=UEA real.forecasting=tables",
    "experiment=best generator=released objective.stage_weight=0 trainer.max_steps=600",
    "data=uea_subset data.root=Multivariate_ts/ data.fraction=0.01 data.splits=[train]",
    "data=forecasting_100k data.path=tables/ data.columns=[OT] data.group_by=id data.window=96",
    "data=mix data@data.sources.real=forecasting data.sources.real.path=ETTh1.csv "
    "data.weights.real=0.2 data.weights.synthetic=0.8 +data@data.sources.uea=uea_subset "
    "data.sources.uea.root=Multivariate_ts/ +data.weights.uea=0.5",
]
OTHER_COMMANDS = [
    "generate generator=kernel_synth generator.length=1024 seed=1 size=1000000 out=corpus.parquet",
    "evaluate checkpoint=pretrained probe=best data=ucr references=[raw,minirocket] out=scores "
    "+probe.readout.inputs=standard probe.classifier=ridge device=cuda",
    "evaluate model=mantis untrained=true data.root=UCRArchive_2018 data.datasets=[Beef,Wine] "
    "probe.readout.layer=2 probe.readout.pooling=[class,mean] probe.readout.channels=mean",
    "analyze analyses=layers generator=v2 checkpoint=[runs/snapshots/*,runs/model] seed=27 "
    "untrained=false dtw.size=9 dtw.clusters=2 dtw.standardise=true layers.size=9 umap.levels=3 "
    "umap.repeats=3",
]


def assert_targets_exist(config):
    targets = [value for name, value in flatten(config).items() if name.endswith("_target_")]
    assert targets and all(callable(resolve_name(target)) for target in targets)


@pytest.fixture
def training_config(command, monkeypatch):
    """The config that `cauker-train` would run."""
    configs = []
    monkeypatch.setattr("cauker.cli.train.run", lambda config, *_, **__: configs.append(config))

    def composed(line):
        command("cauker-train", *line.split(), "out=unused")
        return configs.pop()

    return composed


def test_names_import():
    for module, names in NAMES.items():
        for name in names.split():
            assert resolve_name(f"{module}:{name}")


def test_configs_keep_their_names():
    """test_training_sweeps.py composes all that ship."""
    for group, names in CONFIGS.items():
        for name in names.split():
            assert files("cauker.configs").joinpath(f"{group}/{name}.yaml").is_file(), name


def test_training_commands_are_accepted(training_config):
    for line in TRAINING:
        assert_targets_exist(RunSettings.of(training_config(line)).config)


def test_other_commands_compose():
    with initialize_config_module("cauker.configs", version_base="1.3"):
        for name, *overrides in map(str.split, OTHER_COMMANDS):
            assert_targets_exist(resolved(compose(name, overrides)))


def test_a_copy_of_an_objectives_file_may_name_its_old_module(training_config, monkeypatch):
    monkeypatch.syspath_prepend("mine")  # so that the command's own change to the path is undone
    own_files = {
        "objective/my_masked.yaml": "# @package _global_\n"
        "objective: {_target_: cauker.models.masked.Masked, mask_ratio: 0.5}",
        "model/my_moment.yaml": "defaults: [/objective: my_masked]\n"
        "_target_: cauker.models.Moment\ndepth: 1\nwidth: 32\nmlp: 32",
    }
    for name, text in own_files.items():
        Path("mine", name).parent.mkdir(parents=True)
        Path("mine", name).write_text(text)
    config = training_config("--config-dir mine model=my_moment")
    assert build(config["objective"], encoder=build(config["model"])).hidden == 32  # of 64 patches
