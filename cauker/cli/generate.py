"""`cauker-generate`: write a generated corpus to one file."""

import gc
import signal
import sys
from importlib import import_module

import hydra
from omegaconf import DictConfig, OmegaConf

from cauker.cli.hydra_entry import CONFIGS, make_config_dir_importable, one_clear_error, resolved
from cauker.errors import InputError
from cauker.training.build import build


def generate(config: DictConfig) -> None:
    if OmegaConf.is_missing(config, "out") or not config.out:
        raise InputError("out is not set: give a file, such as out=corpus.arrow")

    from cauker.data.corpus import GeneratedCorpus
    from cauker.data.export import write_corpus
    from cauker.device import choose_device

    device = choose_device(config.device)
    generator = build(resolved(config.generator))
    corpus = GeneratedCorpus(generator=generator, size=config.size, seed=config.seed).to(device)
    if write_corpus(corpus, str(config.out), progress=config.progress):
        print(f"Wrote {corpus.size:,} series of length {corpus.length} to {config.out}")
    else:
        print(f"{config.out} already holds this corpus")


@hydra.main(config_path=CONFIGS, config_name="generate", version_base="1.3")
def main(config: DictConfig) -> None:
    # Schedulers stop jobs with SIGTERM. As an exit, it removes the partial file.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Scanning torch's objects for garbage, while it loads and at exit, only adds to the time.
    gc.disable()
    import_module("cauker.generator")
    gc.freeze()
    gc.enable()
    make_config_dir_importable()
    with one_clear_error():
        generate(config)


if __name__ == "__main__":
    main()
