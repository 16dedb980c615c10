"""Video files, read and written one frame at a time, upright and in BGR."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.images import check_size, unreadable


class Video(NamedTuple):
    """What a video holds."""

    frames: int
    fps: float
    size: tuple[int, int]  # width and height, upright


@contextlib.contextmanager
def _opened(path: str | Path) -> Iterator[cv2.VideoCapture]:
    # An absolute path, so that FFmpeg never takes a file's name for an address.
    video = cv2.VideoCapture(str(Path(path).resolve()), cv2.CAP_FFMPEG)
    try:
        if not video.isOpened():
            raise unreadable(path)
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        yield video
    finally:
        video.release()


def _count(path: Path) -> int:
    """Of the frames, without decoding them. A header's count is often a guess."""
    with _opened(path) as video:
        video.set(cv2.CAP_PROP_FORMAT, -1)
        return sum(1 for _ in iter(video.grab, False))


def describe(path: Path) -> Video:
    """What the video at `path` holds."""
    with _opened(path) as video:
        check_size(path, video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT))
        fps, first = video.get(cv2.CAP_PROP_FPS), video.read()[1]
    if first is None:
        raise unreadable(path)
    return Video(_count(path), fps, (first.shape[1], first.shape[0]))


def read_frames(path: Path, numbers: Iterable[int]) -> Iterator[np.ndarray]:
    """The frames of the rising `numbers`, counted from 0, until the video ends.

    They are decoded in order, since seeking lands on the wrong frame in many files.
    """
    with _opened(path) as video:
        position = 0
        for number in numbers:
            if not all(video.grab() for _ in range(number + 1 - position)):
                return
            position = number + 1
            yield video.retrieve()[1]


def read_frame(path: str | Path, number: int) -> np.ndarray:
    """One frame of a short clip, by seeking."""
    with _opened(path) as video:
        video.set(cv2.CAP_PROP_POS_FRAMES, number)
        found, frame = video.read()
    if not found:
        raise unreadable(f"{path} (frame {number})")
    return frame


@contextlib.contextmanager
def video_writer(path: Path, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that takes frames of one size. They become an MP4 file, atomically."""
    writer, written = cv2.VideoWriter(), 0
    failure = InputError(f"Cannot write the video {path}. Check the folder and the disk.")

    def write(frame: np.ndarray) -> None:
        nonlocal written
        if not writer.isOpened():
            code = cv2.VideoWriter.fourcc(*"mp4v")
            if not writer.open(str(scratch.absolute()), code, round(fps, 2), frame.shape[1::-1]):
                raise failure
        writer.write(frame)
        written += 1

    with atomic(path) as scratch:
        try:
            yield write
        finally:
            writer.release()
        with contextlib.suppress(InputError):  # OpenCV says nothing of a full disk
            written -= _count(scratch)
        if written:
            raise failure
