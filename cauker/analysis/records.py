"""Read what runs and evaluations have recorded, whatever state their folders are in.

A damaged file costs only the scores it holds and is named in the report, because a report is most
wanted while jobs are still running or have died.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from cauker.analysis.labels import Settings
from cauker.analysis.table import Score, with_files
from cauker.errors import InputError
from cauker.files import check_version, flatten
from cauker.training.folder import FORMAT_VERSION


@dataclass(kw_only=True)
class Folder:
    """A run or an evaluation."""

    name: str
    status: str = "unreadable"
    seed: int | None = None
    scores: list[Score] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def stages(self) -> list[str]:
        return [score.stage for score in self.scores]

    @property
    def complete(self) -> bool:
        return "final" in self.stages and not self.problems

    @contextmanager
    def noting_damage(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except KeyError as error:
            self.problems.append(f"{what} is left out: it has no {error}")
        except (OSError, ValueError, TypeError, AttributeError, yaml.YAMLError) as error:
            self.problems.append(f"{what} is left out: {error}")


def read_versioned(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    check_version(path, content["format_version"], FORMAT_VERSION)
    return content


def score_of(summary: Mapping[str, Any], settings: Settings, **fields: Any) -> Score:
    """The score in a summary.json, with its probe and files added to `settings`."""
    accuracies = {name: float(summary["accuracy"][name]) for name in summary["datasets"]}
    if not accuracies or not all(0 <= accuracy <= 1 for accuracy in accuracies.values()):
        raise ValueError("its accuracies are not all between 0 and 1")
    rows = dict(zip(accuracies, summary["results"], strict=True))
    score = Score(
        settings=settings | as_text(flatten({"probe": summary["probe"]})),
        accuracies=accuracies,
        coverage=str(summary["coverage"]),
        sizes={n: (row.get("train_size", 0), row.get("test_size", 0)) for n, row in rows.items()},
        checksums={name: str(row["checksum"]) for name, row in rows.items()},
        **fields,
    )
    return with_files(score, accuracies)


def as_text(flat: Mapping[str, Any]) -> Settings:
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in flat.items()
    }
