"""The one error that users are meant to read."""


class InputError(ValueError):
    """A file or setting cannot be used. The message names it, the cause and the cure."""
