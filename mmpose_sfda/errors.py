"""The errors that users are meant to read."""

from collections.abc import Collection


class InputError(ValueError):
    """A file or setting cannot be used. The message names it, the cause and the cure."""


class MissingDataError(InputError):
    """A data set is not where its config expects it."""


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    """Stop unless `value` is one of `choices`."""
    if value not in choices:
        raise InputError(f"`{option}` must be {' or '.join(map(repr, choices))}, not {value!r}.")


def check_version(found: int, known: int, origin: object) -> None:
    """Stop if a stored file is in a later format than this release knows."""
    if found > known:
        raise InputError(
            f"{origin} is in format version {found}, and this release reads up to {known}. "
            "Upgrade mmpose-sfda."
        )
