"""Score an encoder from elsewhere: any function from (n, channels, length) to (n, features)."""

import tempfile

import numpy as np

from cauker.data.labelled import open_archive
from cauker.evaluation import evaluate
from cauker.models import load


def spectrum(series: np.ndarray) -> np.ndarray:
    """The strength of each channel's 32 slowest waves."""
    return np.abs(np.fft.rfft(series, n=max(64, series.shape[-1])))[..., :32].reshape(
        len(series), -1
    )


archive = open_archive(datasets=["GunPoint", "ArrowHead"])  # or open_archive("my_datasets")
for name, encoder in {"spectrum": spectrum, "pretrained": load("pretrained")}.items():
    with tempfile.TemporaryDirectory() as out:
        summary = evaluate(encoder, archive=archive, probe="best", out=out, progress=False)
    print(f"{name}: {summary['mean_accuracy']:.1%} on {summary['coverage']}")
