"""The one error that commands show as a message instead of a traceback."""


class InputError(ValueError):
    """A setting, file or array from the user cannot be used. The message names it and says why."""
