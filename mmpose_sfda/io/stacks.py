"""TIFF stacks: recordings with a frame on each page."""

import contextlib
import io
import re
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from mmpose_sfda.io.images import (
    AS_STORED,
    DAMAGE,
    bit_depth,
    decode_image,
    eight_bit,
    image_size,
    is_tiff,
    tiff_pages,
    unreadable,
)
from mmpose_sfda.io.timeline import Video, check_length

_PER_SECOND = dict(ms=1000, msec=1000, min=1 / 60)
_SIZE = Tag.ImageWidth, Tag.ImageLength
_CODING = (
    *(*_SIZE, Tag.BitsPerSample, Tag.Compression, Tag.PhotometricInterpretation, Tag.FillOrder),
    *(Tag.Orientation, Tag.SamplesPerPixel, Tag.RowsPerStrip, Tag.StripByteCounts, Tag.Predictor),
    *(Tag.PlanarConfiguration, Tag.ColorMap, Tag.ExtraSamples, Tag.SampleFormat, Tag.JPEGTables),
    *(Tag.YCbCrSubSampling, Tag.ReferenceBlackWhite),
)
_SAMPLED = 8  # frames from which a stack's depth is judged
_Page = tuple[int, ImageFileDirectory_v2, int]  # its place, its tags, and a shift of its strips


def _imagej(tags: ImageFileDirectory_v2, name: str) -> float:
    """A number from the description that ImageJ, and programs that write for it, store; or 0."""
    text = str(tags.get(Tag.ImageDescription, ""))
    found = text.startswith("ImageJ") and re.search(rf"^{name}=(\d+\.?\d*([eE]-\d)?)$", text, re.M)
    return float(found[1]) if found else 0


def _rate(tags: ImageFileDirectory_v2) -> float:
    unit = re.search(r"^tunit=(\w+)", str(tags.get(Tag.ImageDescription, "")), re.M)
    if interval := _imagej(tags, "finterval"):
        return _PER_SECOND.get(unit[1] if unit else "", 1) / interval
    return _imagej(tags, "fps")


def _frames(path: Path) -> Iterator[_Page]:
    """The pages of the first one's size. Others are thumbnails."""
    first, place = None, 0
    for place, tags in enumerate(tiff_pages(path)):
        first = first or tags
        if all(tags[side] == first[side] for side in _SIZE):
            yield place, tags, 0
    # Past 4 GB, ImageJ lists only the first page, and the others follow it.
    if first and not place and (length := sum(first.get(Tag.StripByteCounts, ()))):
        held = (path.stat().st_size - first.get(Tag.StripOffsets, [0])[0]) // length
        yield from (
            (0, first, n * length) for n in range(1, min(held, int(_imagej(first, "images"))))
        )


def is_stack(path: Path) -> bool:
    """Whether `path` is a TIFF file with several frames, or the start of one."""
    pages = list(islice(_frames(path), 2)) if is_tiff(path) else []
    return len(pages) > 1 or any(_is_cut(path, tags, 1) for _, tags, _ in pages)


def _is_cut(path: Path, last: ImageFileDirectory_v2, count: int) -> bool:
    return (last.next or 0) >= path.stat().st_size or count < _imagej(last, "images")


def _values(path: Path, file: BinaryIO, page: _Page) -> np.ndarray | None:
    """A page's pixels at their own depth; None if it is damaged."""
    place, tags, shift = page
    with contextlib.suppress(*DAMAGE, cv2.error):
        if Tag.StripOffsets not in tags:  # it is in tiles
            return cv2.imreadmulti(str(path), place, 1, flags=AS_STORED)[1][0]
        # OpenCV finds a page by walking from the first, so it is given a file of that page alone.
        alone, data = ImageFileDirectory_v2(prefix=tags.prefix), io.BytesIO()
        alone.update({tag: tags[tag] for tag in _CODING if tag in tags})
        lengths = tags[Tag.StripByteCounts]
        if sum(lengths) > path.stat().st_size:
            return None
        alone[Tag.StripOffsets] = tuple(accumulate(lengths[:-1], initial=0))
        alone.save(data)
        for start, length in zip(tags[Tag.StripOffsets], lengths):
            file.seek(start + shift)
            if data.write(file.read(length)) < length:
                return None
        return decode_image(np.frombuffer(data.getbuffer(), np.uint8))
    return None


def describe_stack(path: Path) -> Video:
    """Its frames. It has a rate only if it is ImageJ's and states one."""
    image_size(path)
    count, first, last = 0, None, None
    for count, (_, last, _) in enumerate(_frames(path), 1):
        check_length(path, count)
        first = first or last
    if first is None or last is None:
        raise unreadable(path)
    with path.open("rb") as file:
        some = islice(_frames(path), 0, None, -(-count // _SAMPLED))
        read = (_values(path, file, page) for page in some)
        kinds = [(bit_depth(each), each.shape[1], len(each)) for each in read if each is not None]
    if not kinds:
        raise unreadable(path)
    (bits, width, height), fps, numbers, fault = max(kinds), _rate(first), np.arange(count), ""
    if _is_cut(path, first, count) or _is_cut(path, last, count):
        fault = f"{path} is cut off after frame {count - 1}. Copy or download it again."
    return Video((width, height), fps, numbers, numbers / (fps or np.nan), fault, bits)


def decode_stack(
    path: Path, video: Video
) -> Generator[tuple[int, Callable[[], np.ndarray | None]]]:
    """Each frame's number, and a function that gives its pixels. All are scaled alike."""

    def pixels(page: _Page) -> np.ndarray | None:
        values = _values(path, file, page)
        return None if values is None else eight_bit(values, max(video.index, bit_depth(values)))

    with path.open("rb") as file:
        for number, page in enumerate(_frames(path)):
            yield number, partial(pixels, page)
