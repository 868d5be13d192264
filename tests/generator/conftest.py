import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
PRESETS = sorted(path.stem for path in (ROOT / "configs/generator").glob("*.yaml"))


@pytest.fixture(scope="session")
def peers():
    """The scikit-learn loops of the benchmark, which share no code with the package."""
    return SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/benchmark/generator_peers.py")))


@pytest.fixture(scope="session")
def preset():
    from hydra import compose, initialize_config_module
    from hydra.utils import instantiate
    from omegaconf import OmegaConf

    def build(name, **overrides):
        with initialize_config_module("cauker.configs", version_base="1.3"):
            config = compose("generate", [f"generator={name}"]).generator
        OmegaConf.set_struct(config, False)
        return instantiate(OmegaConf.merge(config, overrides))

    return build


@pytest.fixture(params=PRESETS)
def preset_name(request):
    return request.param
