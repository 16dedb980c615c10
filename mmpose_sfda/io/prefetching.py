"""Overlaps the stages of a pipeline, each in a thread."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_END: Any = object()


def prefetched[T](items: Iterable[T], ahead: int) -> Generator[T]:
    """The `items` in order, made by another thread that stays at most `ahead` of them in front.

    An error reaches the caller where its item would have. A caller that stops early stops the
    thread, and closes `items`.

    Example:
        >>> for image in prefetched(read_frames("clip.mp4", range(100)), ahead=4):
        ...     network(image)
    """
    source, thread = iter(items), ThreadPoolExecutor(1)
    try:
        jobs = deque(thread.submit(next, source, _END) for _ in range(ahead))
        while (item := jobs.popleft().result()) is not _END:
            jobs.append(thread.submit(next, source, _END))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)
        if isinstance(source, Generator):
            source.close()
