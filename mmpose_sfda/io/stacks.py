"""TIFF stacks: recordings with a frame on each page."""

import contextlib
import math
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from mmpose_sfda.io.images import (
    AS_STORED,
    bit_depth,
    decode_image,
    eight_bit,
    image_size,
    unreadable,
)
from mmpose_sfda.io.tiff import Page, is_tiff, tiff_pages
from mmpose_sfda.io.timeline import Video, check_length, cut_off

_PER_SECOND = dict(ms=1000, msec=1000, min=1 / 60)
_SAMPLED = 8  # frames from which a stack's depth is judged


def _stated(page: Page, name: str) -> float:
    """A positive number in ImageJ's settings, or 0."""
    with contextlib.suppress(ValueError):
        return value if 0 < (value := float(page.imagej(name))) < math.inf else 0
    return 0


def _rate(page: Page) -> float:
    if interval := _stated(page, "finterval"):
        return _PER_SECOND.get(page.imagej("tunit"), 1) / interval
    return _stated(page, "fps")


def _frames(path: Path) -> Iterator[Page]:
    """The pages of the first one's size. Others are thumbnails."""
    pages = tiff_pages(path)
    if (first := next(pages, None)) is None:
        return
    yield first
    yield from (page for page in pages if page.size == first.size)
    # Past 4 GB, ImageJ lists only the first page, and the others follow it.
    if not first.next and (length := sum(each for _, each in first.strips)):
        start = first.strips[0][0]
        held = min((path.stat().st_size - start) // length, int(_stated(first, "images")))
        for number in range(1, held):
            yield first._replace(strips=[(a + number * length, n) for a, n in first.strips])


def is_stack(path: Path) -> bool:
    """Whether `path` is a TIFF file with several frames, or the start of one."""
    pages = list(islice(_frames(path), 2)) if is_tiff(path) else []
    return len(pages) > 1 or any(
        page.next >= path.stat().st_size or _stated(page, "images") > 1 for page in pages
    )


def _values(path: Path, file: BinaryIO, page: Page) -> np.ndarray | None:
    """A page's pixels at their own depth; None if it is damaged."""
    if page.strips:  # OpenCV would find the page by walking from the first
        return decode_image(np.frombuffer(page.alone(file), np.uint8))
    with contextlib.suppress(cv2.error, IndexError):
        return cv2.imreadmulti(str(path), page.number, 1, flags=AS_STORED)[1][0]
    return None


def describe_stack(path: Path) -> Video:
    """Its frames. It has a rate only if it is ImageJ's and states one."""
    image_size(path)
    some: list[Page] = []  # evenly spread, however many there turn out to be
    count, step = 0, 1
    for count, last in enumerate(_frames(path), 1):
        check_length(path, count)
        if (count - 1) % step == 0:
            some.append(last)
        if len(some) == 2 * _SAMPLED:
            some, step = some[::2], 2 * step
    with path.open("rb") as file:
        read = (_values(path, file, page) for page in some)
        kinds = [(bit_depth(each), each.shape[1], len(each)) for each in read if each is not None]
    if not kinds:
        raise unreadable(path)
    (bits, width, height), fps, numbers = max(kinds), _rate(some[0]), np.arange(count)
    broken = last.next and not any(islice(tiff_pages(path), last.number + 1, None))
    fault = cut_off(path, count - 1) if broken or count < _stated(some[0], "images") else ""
    return Video((width, height), fps, numbers, numbers / (fps or np.nan), fault, bits)


def decode_stack(
    path: Path, video: Video
) -> Generator[tuple[int, Callable[[], np.ndarray | None]]]:
    """Each frame's number, and a function that gives its pixels. All are scaled alike."""

    def pixels(page: Page) -> np.ndarray | None:
        values = _values(path, file, page)
        return None if values is None else eight_bit(values, max(video.index, bit_depth(values)))

    with path.open("rb") as file:
        for number, page in enumerate(_frames(path)):
            yield number, partial(pixels, page)
