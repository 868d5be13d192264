"""Short names that tell entries apart, made from their settings."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

Settings = dict[str, str]
"""Values by dotted name, such as optimizer.lr."""
CHOICES = ("model", "data", "generator")
"""The settings that hold the name of a config file."""
DEFAULT_GENERATOR = "released"


class Label(NamedTuple):
    full: str
    short: str
    """Without `shared`."""
    shared: str
    """What the full labels of all the entries say."""


def labels(entries: Sequence[Settings], overridden: Collection[str]) -> list[Label]:
    """Name each by its model and data, the overrides that vary, and whatever else it takes."""
    generators = {entry.get("generator") or DEFAULT_GENERATOR for entry in entries}
    shown = ["generator"] if generators - {DEFAULT_GENERATOR} else []

    def names(keys: list[str]) -> list[tuple[str, ...]]:
        return [
            (
                *(entry[key] for key in ("model", "data") if entry.get(key)),
                *(f"{key.removesuffix('.name')}={entry[key]}" for key in keys if key in entry),
            )
            for entry in entries
        ]

    def preference(key: str) -> tuple[bool, bool, int, str]:
        return key not in overridden, not key.endswith(".name"), key.count("."), key

    for key in sorted(differing_keys(entries) - set(CHOICES), key=preference):
        tells_apart = len(set(names([*shown, key]))) > len(set(names(shown)))
        if tells_apart or key in overridden or key == "probe.name":
            shown.append(key)
    return _shortened(names(shown))


def _shortened(names: list[tuple[str, ...]]) -> list[Label]:
    shared = [part for first in names[:1] for part in first if all(part in name for name in names)]
    if len(set(names)) == 1:
        shared = []
    elif any(len(name) == len(shared) for name in names):
        shared = shared[1:]  # No label may be left empty.
    return [
        Label(", ".join(name), ", ".join(p for p in name if p not in shared), ", ".join(shared))
        for name in names
    ]


def differing_keys(entries: Sequence[Settings]) -> set[str]:
    return {key for entry in entries for key, _ in entry.items() ^ entries[0].items()}
