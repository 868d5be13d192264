"""The base of the kernels, means and activations that fill the banks.

They are not dataclasses, because Hydra turns a dataclass inside a list back into a plain config.
"""


class Entry:
    """Its public attributes are its settings."""

    def __repr__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_"]
        return f"{type(self).__name__}({', '.join(shown)})"
