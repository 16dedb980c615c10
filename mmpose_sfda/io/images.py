"""Image files, as (H, W, 3) BGR arrays."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic

MAX_PIXELS = 150_000_000


def unreadable(path: str | Path) -> InputError:
    """The error for an image or video that does not decode."""
    return InputError(f"{path} is missing or damaged. Copy or download it again.")


def check_size(path: str | Path, width: float, height: float) -> None:
    """Refuse a picture that would fill the memory."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Scale it down.")


def image_size(path: str | Path) -> tuple[int, int]:
    """(width, height) as stored, from the header alone."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path) as image:
                size = image.size
    except Image.DecompressionBombError:
        size = MAX_PIXELS, MAX_PIXELS
    except (OSError, ValueError) as error:
        raise unreadable(path) from error
    check_size(path, *size)
    return size


def read_image(path: str | Path) -> np.ndarray:
    """The image as MMPose's `LoadImage` would give it: 8-bit colour, turned as its EXIF says."""
    image_size(path)
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise unreadable(path)
    return image


def write_image(path: Path, image: np.ndarray) -> None:
    """Write atomically, in the format of the path's suffix."""
    with atomic(path) as scratch:
        scratch.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
