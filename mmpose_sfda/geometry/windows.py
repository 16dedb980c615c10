"""Looks behind and ahead in a stream of any length, in constant memory."""

from collections.abc import Iterable, Iterator
from itertools import batched


def windows[T](items: Iterable[T], margin: int, step: int = 1) -> Iterator[tuple[list[T], range]]:
    """Yield `step` items at a time, between up to `margin` others on each side, and their places.

    Example:
        >>> [("".join(some), own) for some, own in windows("abcde", 1, 3)]
        [('abcd', range(0, 3)), ('cde', range(1, 3))]
    """
    held: list[T] = []
    start = 0
    for new in batched(items, step, strict=False):
        held += new
        while len(held) >= start + step + margin:
            yield held[: start + step + margin], range(start, start + step)
            dropped = max(0, start + step - margin)
            held, start = held[dropped:], start + step - dropped
    for first in range(start, len(held), step):
        skipped = max(0, first - margin)
        own = range(first - skipped, min(first + step, len(held)) - skipped)
        yield held[skipped : first + step + margin], own
