"""Runs a detector on as few of a video's frames as its boxes allow, and interpolates the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mmpose_sfda.geometry.appearance import thumbnail

_SURE = 0.3  # a box with a lower score never calls for another detection
_CLOSE = 0.1  # of a box's longer side: how far an edge may be from where it is expected
_CHANGED, _MOST_CHANGED = 24, 4  # grey levels; and cells of a thumbnail

type Detect = Callable[[np.ndarray], np.ndarray]


class _Frame(NamedTuple):
    number: int
    image: np.ndarray
    thumbnail: np.ndarray


def _partners(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest of `others` to each box, or itself if none is of its class; and the distances."""
    far = np.abs(boxes[:, None, :4] - others[:, :4]).max(axis=-1)
    far = far / (boxes[:, 2:4] - boxes[:, :2]).max(axis=1, keepdims=True)
    far[boxes[:, None, 5] != others[:, 5]] = np.inf
    least = far.min(axis=1, initial=np.inf)
    nearest = others[far.argmin(axis=1)] if len(others) else boxes
    return np.where(np.isfinite(least)[:, None], nearest, boxes), least


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    pairs = (first, second), (second, first)
    return all((_partners(a[a[:, 4] >= _SURE], b)[1] <= _CLOSE).all() for a, b in pairs)


def _moved(boxes: np.ndarray, towards: np.ndarray, share: float) -> np.ndarray:
    partners = _partners(boxes, towards)[0]
    moved = boxes + share * (partners - boxes)
    return np.where(boxes[:, 4:5] >= _SURE, moved, boxes)  # a faint box may have no true partner


def _uneventful(frames: Sequence[_Frame]) -> bool:
    """Whether no frame shows anything that neither end does, such as a body that dashes past."""
    first, *between, last = (frame.thumbnail for frame in frames)
    low, high = np.minimum(first, last) - _CHANGED, np.maximum(first, last) + _CHANGED
    settled = (high - low).max(axis=-1) < 2.5 * _CHANGED
    odd = (((each < low) | (each > high)).any(axis=-1) & settled for each in between)
    return all(cells.sum() <= _MOST_CHANGED for cells in odd)


def _interpolated(count: int, first: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
    """The boxes of the frames between the ends of `count`. Each has those of the nearer end."""
    shares = np.linspace(0, 1, count)[1:-1]
    return [_moved(first, last, s) if s <= 0.5 else _moved(last, first, 1 - s) for s in shares]


def _between(
    frames: Sequence[_Frame], first: np.ndarray, last: np.ndarray, detect: Detect
) -> list[np.ndarray]:
    """The boxes of all but the ends of `frames`, by bisection."""
    if len(frames) < 3:
        return []
    quiet = _uneventful(frames)
    if quiet and _agree(first, last):
        return _interpolated(len(frames), first, last)
    half = len(frames) // 2
    middle, share = detect(frames[half].image), half / (len(frames) - 1)
    expected = _moved(first, last, share), _moved(last, first, 1 - share)
    if quiet and all(_agree(each, middle) for each in expected):
        before = _interpolated(half + 1, first, middle)
        return [*before, middle, *_interpolated(len(frames) - half, middle, last)]
    before = _between(frames[: half + 1], first, middle, detect)
    return [*before, middle, *_between(frames[half:], middle, last, detect)]


def boxes_of_frames(
    images: Iterable[tuple[int, np.ndarray]], detect: Detect, stride: int
) -> Iterator[tuple[int, np.ndarray]]:
    """The number and boxes of each of a video's (number, image) frames.

    The detector sees every `stride`-th frame. It also sees those between, wherever a body comes,
    goes or leaves a straight course, and both sides of a gap.

    Args:
        detect: Gives an image's (N, 6) x1, y1, x2, y2, score and class.

    Example:
        >>> dict(boxes_of_frames(enumerate(frames), detector, stride=6))[3]
    """
    held: list[_Frame] = []
    first = np.zeros((0, 6))

    def flushed() -> Iterator[tuple[int, np.ndarray]]:
        nonlocal held, first
        if len(held) > 1:
            last = detect(held[-1].image)
            found = [*_between(held, first, last, detect), last]
            yield from zip((frame.number for frame in held[1:]), found)
            held, first = held[-1:], last

    for number, image in images:
        frame = _Frame(number, image, thumbnail(image))
        if held and number == held[-1].number + 1:
            held.append(frame)
            yield from flushed() if len(held) > stride else ()
        else:
            yield from flushed()
            held, first = [frame], detect(image)
            yield number, first
    yield from flushed()
