"""Videos and TIFF stacks, read and written one frame at a time, upright and in BGR."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io import stacks
from mmpose_sfda.io.decoding import Converter, Index, decode, opened, read_index, too_long
from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.images import unreadable
from mmpose_sfda.io.timeline import MAX_FRAMES, Video, number_frames

__all__ = ["Video", "describe", "read_frame", "read_frames", "video_writer"]

_USUAL_FPS = 25
_Frames = Iterator[tuple[int, Callable[[], np.ndarray | None]]]


def _scan(path: Path) -> tuple[Video, Index]:
    index = read_index(path)
    with contextlib.closing(decode(path, index.places, threads=False)) as frames:
        place, first = next(frames, (0, None))
    if first is None:
        raise unreadable(path)
    # A recording that begins between key frames begins where it can be shown.
    start = min(place, index.first_key)
    index = index._replace(places=index.places - start)
    times = index.times[start:] - index.times[start]
    with opened(path) as (_, stream):
        if np.isnan(times[0]):
            numbers, fps = np.arange(len(times)), float(stream.codec_context.framerate or 0)
            times = numbers / (fps or np.nan)
        else:
            stated = float(stream.guessed_rate or 0)
            numbers, fps = number_frames(times, stated, float(stream.time_base))
    if numbers[-1] >= MAX_FRAMES:
        raise too_long(path)
    fault = ""
    if index.lacking * fps > 2.5:
        fault = (
            f"{path} is cut off after frame {numbers[-1]}: its last {index.lacking:.2f} s are "
            "missing. Copy or download it again."
        )
    return Video(Converter(first).size, fps, numbers, times, fault), index


def describe(path: str | Path) -> Video:
    """The size, rate, frame numbers and times of a video or TIFF stack. It decodes one frame.

    Example:
        >>> video = describe("dropped_20_to_39.mp4")
        >>> video.frames, len(video.numbers), video.fps, float(video.time_of(40))
        (60, 40, 25.0, 1.6)
    """
    path = Path(path)
    return stacks.describe_stack(path) if path.suffix.lower() in stacks.SUFFIXES else _scan(path)[0]


def _decode_video(path: Path) -> _Frames:
    video, index = _scan(path)
    convert = None
    for place, frame in decode(path, index.places):
        convert = convert or Converter(frame)
        if not frame.is_corrupt:
            yield int(video.numbers[place]), partial(convert, frame)


def read_frames(path: str | Path, numbers: Iterable[int]) -> Iterator[np.ndarray | None]:
    """For each of the rising `numbers`, its frame, or None if that is dropped, damaged or absent.

    They are decoded in order, since seeking lands on the wrong frame in many files.

    Example:
        >>> [frame is None for frame in read_frames("dropped_20_to_39.mp4", [19, 20, 40])]
        [False, True, False]
    """
    path = Path(path)
    decoder = stacks.decode_stack if path.suffix.lower() in stacks.SUFFIXES else _decode_video
    with contextlib.closing(decoder(path)) as frames:
        reached, pixels = -np.inf, None
        for number in numbers:
            while reached < number:
                reached, pixels = next(frames, (np.inf, None))
            yield pixels() if pixels and reached == number else None


def read_frame(path: str | Path, number: int) -> np.ndarray:
    """One frame of a short clip, by seeking."""
    with opened(path) as (container, stream):
        period = 1 / float(stream.guessed_rate or _USUAL_FPS) / float(stream.time_base)
        stamp = (stream.start_time or 0) + number * period
        container.seek(round(stamp), stream=stream)
        for frame in container.decode(stream):
            if frame.pts is not None and abs(frame.pts - stamp) < period / 2:
                return Converter(frame)(frame)
    raise unreadable(f"{path} (frame {number})")


@contextlib.contextmanager
def video_writer(path: Path, fps: float) -> Iterator[Callable[..., None]]:
    """Write an H.264 MP4 file atomically, at any rate; at 25 frames a second if `fps` is 0.

    It yields a function that takes a BGR frame and, optionally, its time in seconds.

    Example:
        >>> with video_writer(Path("black.mp4"), 750.13) as write:
        ...     write(np.zeros((48, 64, 3), np.uint8))
    """
    rate = Fraction(fps or _USUAL_FPS).limit_denominator(1001 if fps >= 1 else 10**6)
    parts = -(-10_000 // rate.numerator)  # so that a tick is at most 0.1 ms
    tick, last = Fraction(1, rate.numerator * parts), None

    def write(image: np.ndarray, seconds: float = np.nan) -> None:
        nonlocal last
        # Players need even sides.
        even = cv2.copyMakeBorder(
            image, 0, len(image) % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE
        )
        frame = av.VideoFrame.from_ndarray(even, "bgr24")
        if last is None:
            stream.width, stream.height, last = frame.width, frame.height, 0
        else:
            steady = last + rate.denominator * parts
            last = steady if np.isnan(seconds) else max(last + 1, round(seconds / tick))
        frame.pts, frame.time_base, frame.duration = last, tick, rate.denominator * parts
        container.mux(stream.encode(frame))

    try:
        with atomic(path) as scratch, av.open(scratch.absolute(), "w", "mp4") as container:
            options = dict(preset="superfast", crf="18", bf="0")
            stream = container.add_stream("libx264", rate, options, time_base=tick)
            yield write
            if last is None:
                raise InputError(f"There is no frame to write to {path}. Check the input.")
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise InputError(
            f"Cannot write the video {path}: {error.strerror}. Check the folder and the disk."
        ) from error
