"""TIFF stacks: recordings with a frame on each page."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageSequence
from PIL.ExifTags import Base as Tag

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import DAMAGE, bit_depth, eight_bit, opened_image
from mmpose_sfda.io.timeline import Video

SUFFIXES = {".tif", ".tiff"}
_PER_SECOND = dict(ms=1000, msec=1000, min=1 / 60)


def _imagej(tiff: Image.Image) -> dict[str, str]:
    """The settings that ImageJ, and programs that write for it, put in the description."""
    text = str(tiff.getexif().get(Tag.ImageDescription, ""))
    return dict(re.findall(r"^(\w+)=(.*)$", text, re.M)) if text.startswith("ImageJ") else {}


def _frames(tiff: Image.Image) -> Iterator[Image.Image]:
    """The pages of the first one's size. Others are thumbnails."""
    size = tiff.size
    return (page for page in ImageSequence.Iterator(tiff) if page.size == size)


def is_stack(path: Path) -> bool:
    """Whether `path` is a TIFF file with several frames."""
    if path.suffix.lower() not in SUFFIXES:
        return False
    with contextlib.suppress(InputError), opened_image(path) as tiff:
        return (
            int(_imagej(tiff).get("images", 1)) > 1
            or len([*itertools.islice(_frames(tiff), 2)]) > 1
        )
    return False


def describe_stack(path: Path) -> Video:
    """Its frames. It has a rate only if it is ImageJ's and states one."""
    count, fault = 0, ""
    with opened_image(path) as tiff:
        size, said = tiff.size, _imagej(tiff)
        interval = float(said.get("finterval", 0)) / _PER_SECOND.get(said.get("tunit", ""), 1)
        fps = 1 / interval if interval > 0 else float(said.get("fps", 0))
        with contextlib.suppress(*DAMAGE):
            for _ in _frames(tiff):
                count += 1
        if count < int(said.get("images", 0)):
            fault = f"{path} lists only {count} of its {said['images']} pages. Save it as a video."
    numbers = np.arange(count)
    return Video(size, fps, numbers, numbers / (fps or np.nan), fault)


def _pixels(path: Path, page: Image.Image) -> np.ndarray:
    if page.mode.startswith(("I", "F")):
        return np.asarray(page)
    if np.max(page.getexif().get(Tag.BitsPerSample, 8)) <= 8:
        return cv2.cvtColor(np.asarray(page.convert("RGB")), cv2.COLOR_RGB2BGR)
    # Pillow keeps only the top 8 bits of colour.
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    return cv2.imreadmulti(str(path), page.tell(), 1, flags=flags)[1][0]


def decode_stack(path: Path) -> Iterator[tuple[int, Callable[[], np.ndarray | None]]]:
    """Each frame's place, and a function that gives its pixels until the next is taken."""
    bits = 8

    def pixels() -> np.ndarray | None:
        nonlocal bits
        with contextlib.suppress(*DAMAGE):
            values = _pixels(path, tiff)
            return eight_bit(values, bits := max(bits, bit_depth(values)))
        return None

    with opened_image(path) as tiff, contextlib.suppress(*DAMAGE):
        for place, _ in enumerate(_frames(tiff)):
            yield place, pixels
