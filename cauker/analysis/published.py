"""Other classifiers' published accuracies on the official splits of the UCR and UEA archives."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cauker.analysis.table import Score

DECIMALS = 4
DEFAULT_PEER = "HIVE-COTE 2"
FULL_NAMES = {"HC2": DEFAULT_PEER}
CREDITS = {
    "UCR": "The ten classifiers' accuracies are from Middlehurst, Schäfer and Bagnall's tsml-eval. "
    "Those of MantisV2, MOMENT, TiRex, Chronos-2 and NuTime, each frozen under logistic "
    "regression, are from the MantisV2 paper (arXiv 2602.17868), as copied in "
    "baraline/ferrets_tsc. Datasets: Dau et al., The UCR Time Series Archive (2019).",
    "UEA": "The published accuracies are from aeon-toolkit/multiverse. Datasets: Bagnall et al., "
    "The UEA multivariate time series classification archive (2018).",
}


@dataclass(frozen=True, kw_only=True)
class Published:
    archive: str
    sizes: dict[str, tuple[int, int]]
    scores: list[Score]

    @property
    def credit(self) -> str:
        return CREDITS[self.archive]


def read_published(archive: str) -> Published:
    """The figures for "UCR" or "UEA"."""
    path = Path(__file__).with_name(f"published_{archive.lower()}.csv")
    table = pd.read_csv(path, index_col="dataset").rename(columns=FULL_NAMES)
    counts = zip(table.pop("train_size"), table.pop("test_size"), strict=True)
    sizes = dict(zip(table.index, counts, strict=True))
    scores = [
        Score(
            settings={"model": name},
            accuracies=column.to_dict(),
            coverage="",
            sizes=sizes,
            source="published",
        )
        for name, column in table.items()
    ]
    return Published(archive=archive, sizes=sizes, scores=scores)


def as_count(accuracy: float, test_size: int) -> float:
    """The share of right answers that `accuracy` stands for once rounded as the tables are.

    This gives a published 0.8333 back its 25/30, so that it ties with 25/30 measured here. Above
    10,000 test series two counts may round alike, and then they tie too.
    """
    return round(round(accuracy, DECIMALS) * test_size) / test_size
