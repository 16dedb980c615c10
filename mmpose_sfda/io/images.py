"""Images and video frames, as (H, W, 3) BGR arrays."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic


def _unreadable(path: str | Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Copy or download it again.")


def read_image(path: str | Path) -> np.ndarray:
    """The image, as MMPose's `LoadImage` would give it."""
    data = np.fromfile(path, np.uint8) if Path(path).is_file() else np.zeros(0)
    image = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    if image is None:
        raise _unreadable(path)
    return image


def write_image(path: Path, image: np.ndarray) -> None:
    """Write atomically, in the format of the path's suffix."""
    with atomic(path) as scratch:
        scratch.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


def image_size(path: str | Path) -> tuple[int, int]:
    """(width, height) as stored, from the header alone."""
    try:
        with Image.open(path) as image:
            return image.size
    except OSError as error:
        raise _unreadable(path) from error


def read_frame(path: str | Path, number: int) -> np.ndarray:
    """One frame of a video, counted from 0."""
    video = cv2.VideoCapture(str(path))
    video.set(cv2.CAP_PROP_POS_FRAMES, number)
    found, frame = video.read()
    video.release()
    if not found:
        raise _unreadable(f"{path} (frame {number})")
    return frame
