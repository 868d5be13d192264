"""Short names that tell runs apart, made from their settings."""

from collections.abc import Sequence
from itertools import takewhile

from cauker.analysis.runs import CHOICES

Settings = dict[str, str]


def labels(settings: Sequence[Settings], overridden: set[str]) -> list[str]:
    """Name each by its model and data, then by few settings that tell it from the others."""
    varying = varying_keys(settings)
    shown = ["model", "data"]
    extra = (
        ["generator"]
        if any(one.get("generator", "") not in ("", "released") for one in settings)
        else []
    )

    def distinct(keys: list[str]) -> int:
        return len({tuple(one.get(key) for key in keys) for one in settings})

    def preference(key: str) -> tuple[bool, bool, int, str]:
        return key not in overridden, not key.endswith(".name"), key.count("."), key

    for key in sorted(varying - set(CHOICES), key=preference):
        asked = key in overridden or key == "probe.name"
        if asked or distinct([*shown, *extra, key]) > distinct([*shown, *extra]):
            extra.append(key)
    return [
        ", ".join(
            [one[key] for key in shown if one.get(key)]
            + [f"{key.removesuffix('.name')}={one[key]}" for key in extra if key in one]
        )
        for one in settings
    ]


def shared_settings(settings: Sequence[Settings]) -> Settings:
    """The settings that hold along a line. cauker_10k and cauker_1m share the name cauker."""
    varying = varying_keys(settings)
    shared = {key: value for key, value in settings[0].items() if key not in varying}
    for key in varying.intersection(CHOICES):
        words = map(set, zip(*(one[key].split("_") for one in settings), strict=False))
        shared[key] = "_".join(word for (word,) in takewhile(lambda alike: len(alike) == 1, words))
    return shared


def varying_keys(settings: Sequence[Settings]) -> set[str]:
    first = settings[0].items() if settings else {}.items()
    return {key for one in settings for key, _ in one.items() ^ first}
