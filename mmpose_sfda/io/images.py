"""Image files, as (H, W, 3) BGR arrays."""

from pathlib import Path

import cv2
import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic


def read_image(path: str | Path) -> np.ndarray:
    """The image, as MMPose's `LoadImage` would give it."""
    data = np.fromfile(path, np.uint8) if Path(path).is_file() else np.zeros(0)
    image = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    if image is None:
        raise InputError(f"The image {path} is missing or damaged. Copy or download it again.")
    return image


def write_image(path: Path, image: np.ndarray) -> None:
    """Write atomically, in the format of the path's suffix."""
    with atomic(path) as scratch:
        scratch.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
