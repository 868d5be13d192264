"""Short names that tell entries apart, made from their settings."""

from collections.abc import Collection, Sequence

Settings = dict[str, str]
"""Values by dotted name, such as optimizer.lr."""
CHOICES = ("model", "data", "generator")
"""The settings that hold the name of a config file."""
DEFAULT_GENERATOR = "released"


def labels(entries: Sequence[Settings], overridden: Collection[str]) -> list[str]:
    """Name each by its model and data, the overrides that vary, and whatever else it takes."""
    generators = {entry.get("generator") or DEFAULT_GENERATOR for entry in entries}
    shown = ["generator"] if generators - {DEFAULT_GENERATOR} else []

    def names(keys: list[str]) -> list[str]:
        return [
            ", ".join(
                [entry[key] for key in ("model", "data") if entry.get(key)]
                + [f"{key.removesuffix('.name')}={entry[key]}" for key in keys if key in entry]
            )
            for entry in entries
        ]

    def preference(key: str) -> tuple[bool, bool, int, str]:
        return key not in overridden, not key.endswith(".name"), key.count("."), key

    for key in sorted(differing_keys(entries) - set(CHOICES), key=preference):
        tells_apart = len(set(names([*shown, key]))) > len(set(names(shown)))
        if tells_apart or key in overridden or key == "probe.name":
            shown.append(key)
    return names(shown)


def differing_keys(entries: Sequence[Settings]) -> set[str]:
    return {key for entry in entries for key, _ in entry.items() ^ entries[0].items()}
