"""Image files, as (H, W, 3) BGR arrays."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.tiff import is_tiff, tiff_pages

MAX_PIXELS = 150_000_000
AS_STORED = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH  # but without alpha, and upright


def unreadable(path: str | Path) -> InputError:
    """The error for an image or video that does not decode."""
    if os.path.exists(path) and not os.access(path, os.R_OK):
        return InputError(f"There is no permission to read {path}. Ask its owner for it.")
    return InputError(f"{path} is missing or damaged. Copy or download it again.")


def check_size(path: str | Path, width: float, height: float) -> None:
    """Refuse a picture that would fill the memory."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Scale it down.")


@contextlib.contextmanager
def opened_image(path: str | Path) -> Iterator[Image.Image]:
    """The file with only its header read. Damage that the block meets becomes an `InputError`."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
        with image:
            check_size(path, *image.size)
            yield image
    except Image.DecompressionBombError:
        check_size(path, MAX_PIXELS, MAX_PIXELS)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, TypeError, LookupError, EOFError) as error:
        raise unreadable(path) from error


def image_size(path: str | Path) -> tuple[int, int]:
    """(width, height) as stored, from the header alone."""
    if is_tiff(path) and (page := next(tiff_pages(path), None)):  # Pillow opens only some depths
        check_size(path, *page.size)
        return page.size
    with opened_image(path) as image:
        return image.size


def bit_depth(values: np.ndarray) -> int:
    """The fewest of 8, 10, 12... bits that hold a picture's values.

    Cameras put 10, 12 or 14 bits into 16-bit files, and seldom say so.
    """
    bits = int(np.nan_to_num(values.max(), posinf=0)).bit_length()
    return max(8, bits + bits % 2)


def eight_bit(values: np.ndarray, bits: int | None = None) -> np.ndarray:
    """(H, W, 3) bytes: the top 8 of the `bits` of a grey or colour picture of any depth.

    Example:
        >>> eight_bit(np.array([[0, 2048, 4095]], np.uint16))[0, :, 0].tolist()
        [0, 128, 255]
    """
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, posinf=0)
        values = (values * 255).round() if values.max() < 2 else values  # from 0 to about 1
    if values.dtype != np.uint8:
        values = (values.clip(0) // 2 ** ((bits or bit_depth(values)) - 8)).astype(np.uint8)
    return cv2.cvtColor(values, cv2.COLOR_GRAY2BGR) if values.ndim == 2 else values


def decode_image(data: np.ndarray) -> np.ndarray | None:
    """The grey or BGR values in an image file's bytes, at their own depth; None if damaged."""
    with contextlib.suppress(cv2.error):
        return cv2.imdecode(data, AS_STORED)
    return None


def read_image(path: str | Path) -> np.ndarray:
    """The image in 8-bit colour, turned as its EXIF says. An 8-bit file is as MMPose loads it."""
    image_size(path)
    image = decode_image(np.fromfile(path, np.uint8))
    if image is None:
        raise unreadable(path)
    return eight_bit(image)


def write_image(path: Path, image: np.ndarray) -> None:
    """Write atomically, in the format of the path's suffix."""
    with atomic(path) as scratch:
        scratch.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
