"""Run mypy on the source, laid out as it is installed.

mypy cannot be told that models/ is `cauker.models`, and would treat every import of it as Any.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INSTALLED_AS = {"cauker": "cauker", "models": "cauker/models", "scripts": "scripts"}

with tempfile.TemporaryDirectory() as folder:
    for source, target in INSTALLED_AS.items():
        shutil.copytree(ROOT / source, Path(folder, target), ignore=lambda *_: ["__pycache__"])
    options = [f"--config-file={ROOT / 'pyproject.toml'}", f"--cache-dir={ROOT / '.mypy_cache'}"]
    command = [sys.executable, "-m", "mypy", *options, "--explicit-package-bases", "."]
    sys.exit(subprocess.run(command, cwd=folder).returncode)
