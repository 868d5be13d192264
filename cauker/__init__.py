"""Synthetic time series for pretraining classification foundation models."""

from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from cauker import caches

# In a checkout this folder shadows an installed copy, which holds `models` and `configs`.
__path__ = extend_path(__path__, __name__)
__version__ = "0.1.0"
__all__ = ["CauKer"]

caches.make_writable()  # before numba or Triton is imported, by us or by aeon and umap

if TYPE_CHECKING:
    from cauker.generator import CauKer


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `--help` must not pay.
    if name == "CauKer":
        from cauker.generator import CauKer

        return CauKer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
