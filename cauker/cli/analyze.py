"""`cauker-analyze`: the paper's analyses of a generator or of trained encoders."""

import sys
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf

from cauker.cli.hydra_entry import CONFIGS, one_clear_error


@hydra.main(config_path=CONFIGS, config_name="analyze", version_base="1.3")
def main(config: DictConfig) -> None:
    from cauker.analysis.analyze import analyze

    plain: Any = OmegaConf.to_container(config, resolve=True)
    try:
        with one_clear_error():
            for figure in analyze(plain):
                print(f"Wrote {figure}", flush=True)
    except OSError as error:
        sys.exit(f"error: cannot write into out={config.out}: {error}")


if __name__ == "__main__":
    main()
