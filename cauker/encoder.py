"""All that evaluation needs from a model, so that `cauker` never imports one."""

from typing import Any, Protocol, runtime_checkable

from torch import Tensor


class SeriesEncoder(Protocol):
    paper_classifier: str
    """The classifier of this model's published protocol: "forest" or "svm"."""

    def embed(self, series: Any, **readout: Any) -> Tensor:
        """Map (n, length), (n, channels, length) or a ragged list to (n, features) float32."""


@runtime_checkable
class GroupedEncoder(Protocol):
    """An encoder that can also say which of its features belong together."""

    def feature_groups(self, **readout: Any) -> list[int]:
        """The sizes of the runs of columns that `embed` gives one channel, in order."""
