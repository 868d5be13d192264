"""The encoders that `checkpoint=` names, in a sensible order and under short names."""

import glob
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from cauker.encoder import NetworkEncoder
from cauker.errors import InputError

MAX_CHECKPOINTS = 64
UNTRAINED = "untrained"


def find_sources(wanted: Sequence[str]) -> list[str]:
    """Expand the patterns, each in natural order: step-9 before step-10, 50k before 1m."""
    sources: list[str] = []
    for entry in map(os.path.expanduser, wanted):
        if "*" not in entry or os.path.exists(entry):
            sources.append(entry)
        elif matches := glob.glob("*".join(map(glob.escape, entry.split("*")))):
            sources += sorted(matches, key=_natural)
        else:
            raise InputError(f"checkpoint={entry} matches nothing")
    sources = list(dict.fromkeys(map(os.path.normpath, sources)))
    if len(sources) > MAX_CHECKPOINTS:
        raise InputError(f"checkpoint names {len(sources)} encoders; the most is {MAX_CHECKPOINTS}")
    return sources


def short_names(sources: Sequence[str]) -> list[str]:
    """The paths without the outer folders, or the overrides of a sweep, that all share."""
    parts = [Path(source).parts for source in sources]
    while all(len(path) > 1 and path[-1] == parts[0][-1] == "model" for path in parts):
        parts = [path[:-1] for path in parts]
    while all(len(path) > 1 and path[0] == parts[0][0] for path in parts):
        parts = [path[1:] for path in parts]
    cells = [Path(*path).as_posix().split("+") for path in parts]
    shared = set.intersection(*map(set, cells))
    return ["+".join([word for word in cell if word not in shared] or cell) for cell in cells]


def named_encoders(
    sources: Sequence[str], load: Callable[[str], NetworkEncoder], *, control_seed: int | None
) -> Iterator[tuple[str, NetworkEncoder]]:
    """Load one at a time. With a seed, each new architecture's control comes before it."""
    names, seen = short_names(sources), set()
    for name, source in zip(tqdm(names, leave=False, disable=None), sources, strict=True):
        encoder = load(source)
        architecture = json.dumps(encoder.settings(), sort_keys=True)
        if control_seed is not None and architecture not in seen:
            yield f"{UNTRAINED} control of {name}", encoder.untrained(control_seed)
            seen.add(architecture)
        yield name, encoder


def _natural(text: str) -> list[str | float]:
    scales = {"k": 1e3, "m": 1e6}
    parts = re.split(r"(\d+(?:\.\d+)?(?:[km](?![a-z]))?)", text)
    return [
        float(part.rstrip("km")) * scales.get(part[-1], 1) if index % 2 else part
        for index, part in enumerate(parts)
    ]
