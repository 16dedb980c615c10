"""A caller's arrays, as footage."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import Clip, Footage
from mmpose_sfda.io.timeline import Video

_CONVERSIONS = {  # by channels, and whether they are RGB
    (1, False): cv2.COLOR_GRAY2BGR,
    (1, True): cv2.COLOR_GRAY2BGR,
    (3, True): cv2.COLOR_RGB2BGR,
    (4, False): cv2.COLOR_BGRA2BGR,
    (4, True): cv2.COLOR_RGBA2BGR,
}


def _as_bgr(frame: Any, rgb: bool) -> np.ndarray:
    image = np.atleast_3d(shaped := np.asarray(frame))
    fits = shaped.ndim in (2, 3) and image.shape[2] in (1, 3, 4) and min(image.shape[:2]) > 4
    if not fits or image.dtype != np.uint8:
        raise InputError(
            f"An image must be uint8, of shape (height, width) or (height, width, 3). This one is "
            f"{shaped.dtype}, of shape {shaped.shape}."
        )
    image, code = np.ascontiguousarray(image), _CONVERSIONS.get((image.shape[2], rgb))
    return image if code is None else cv2.cvtColor(image, code)


class FramesInMemory(Footage):
    """One clip, whose frames are read from a sequence as they are needed.

    Args:
        fps: The rate of a video, or 0 if it is not known.
        rgb: Whether the channels are in that order, and not OpenCV's.
    """

    def __init__(self, frames: Sequence[Any], fps: float, rgb: bool) -> None:
        if not len(frames):
            raise InputError("There is no frame. Give at least one.")
        self._arrays, self._rgb, self._shape = frames, rgb, _as_bgr(frames[0], rgb).shape
        numbers = np.arange(len(frames))
        video = Video((self._shape[1], self._shape[0]), fps, numbers, numbers / (fps or np.nan))
        super().__init__([Clip(Path("the array"), video)], Path())

    def read(self, wanted: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int, np.ndarray]]:
        for clip, frame in wanted:
            if (image := _as_bgr(self._arrays[frame], self._rgb)).shape != self._shape:
                raise InputError(f"Frame {frame} has another size than the first. Give one video.")
            yield clip, frame, image
