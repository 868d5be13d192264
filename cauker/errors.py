"""The one error that commands show as a message instead of a traceback."""


class InputError(ValueError):
    """A setting, file or array from the user cannot be used. The message names it and says why."""


class NeedsNetwork(InputError):
    """Weights that open only with the user's own network, which no file may name."""
