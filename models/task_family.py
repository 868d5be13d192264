"""The settings of one family of made-up tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from cauker.errors import InputError
from cauker.models.optimization import check_number

CHANCES = ("unaligned", "motif", "process", "ripple", "baseline", "noisy", "distorted")
RANGES = ("warp", "noise")


@dataclass(frozen=True, kw_only=True)
class Family:
    """configs/objective/few_shot.yaml explains each setting."""

    length: int = 128
    unaligned: float = 0.3
    motif: float = 0.25
    process: float = 0.0
    ripple: float = 0.0
    baseline: float = 0.0
    noisy: float = 0.6
    distorted: float = 0.0
    contrast: float = 1.0
    modes: float = 1.0
    clutter: float = 1.0
    gain: float = 1.0
    warp: tuple[float, float] = (0.002, 0.04)
    noise: tuple[float, float] = (0.004, 0.16)

    @classmethod
    def of(cls, name: str, settings: Mapping[str, Any], *, shortest: int) -> Self:
        """From a config's settings, each checked."""
        where, known = f"objective.families.{name}", [field.name for field in fields(cls)]
        if not isinstance(settings, Mapping) or not set(settings) <= set(known):
            raise InputError(f"{where} takes some of {', '.join(known)}, not {settings!r}")
        given: Any = {k: tuple(v) if isinstance(v, Sequence) else v for k, v in settings.items()}
        family = cls(**given)
        for key in known:
            value = getattr(family, key)
            if key in RANGES:
                if not isinstance(value, tuple) or len(value) != 2:
                    raise InputError(f"{where}.{key} must be two numbers, not {settings[key]!r}")
                check_number(f"{where}.{key}", value[0], 1e-9)
                check_number(f"{where}.{key}", value[1], value[0], 100)
            elif key == "length":
                check_number(f"{where}.length", value, shortest, 4097)
            else:
                check_number(f"{where}.{key}", value, 0, 100)
                if key in CHANCES and value > 1:
                    raise InputError(f"{where}.{key} is a share of tasks, so at most 1")
        return family
