"""`cauker-analyze`: the paper's analyses of a generator or of trained encoders."""

import sys

import hydra
from omegaconf import DictConfig

from cauker.cli.hydra_entry import CONFIGS, make_config_dir_importable, one_clear_error, resolved


@hydra.main(config_path=CONFIGS, config_name="analyze", version_base="1.3")
def main(config: DictConfig) -> None:
    from cauker.analysis.analyze import analyze

    make_config_dir_importable()
    try:
        with one_clear_error():
            for figure in analyze(resolved(config)):
                print(f"Wrote {figure}", flush=True)
    except OSError as error:
        sys.exit(f"error: cannot write into out={config.out}: {error}")


if __name__ == "__main__":
    main()
