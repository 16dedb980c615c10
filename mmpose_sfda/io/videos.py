"""Videos and TIFF stacks, read and written one frame at a time, upright and in BGR."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.decoding import Converter, decode, first_frame
from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.images import unreadable
from mmpose_sfda.io.packets import ends_early, opened, read_index
from mmpose_sfda.io.prefetching import prefetched
from mmpose_sfda.io.stacks import decode_stack, describe_stack
from mmpose_sfda.io.tiff import is_tiff
from mmpose_sfda.io.timeline import Video, check_length, cut_off, number_frames

__all__ = ["Video", "describe", "read_frame", "read_frames", "video_writer"]

_USUAL_FPS = 25
_BT601 = 6
_SHORT_BY = 2.5  # frames by which a header's length may be off
_FRAMES_AHEAD = 4
_LARGE = 300_000  # pixels, from which a frame is worth handing from one thread to another
_Frames = Generator[tuple[int, Callable[[], np.ndarray | None]]]


def _describe_video(path: Path) -> Video:
    with opened(path) as (container, stream):
        index = read_index(container, stream, path)
        tick, cut = float(stream.time_base), ends_early(path, container.format.name)
        stated, coded = float(stream.guessed_rate or 0), float(stream.codec_context.framerate or 0)
    if (first := first_frame(path, index)) is None:
        raise unreadable(path)
    # A recording that begins between key frames begins where it can be shown.
    index = index.since(min([first.pts or 0, *index.keys[:1]]))
    if np.isnan((times := index.times)[0]):
        numbers, fps = np.arange(len(times)), coded
        times = numbers / (fps or np.nan)
    else:
        numbers, fps = number_frames(times, stated, tick)
    last = int(numbers[-1])
    check_length(path, last + 1)
    fault = ""
    if cut or index.lacking * fps > _SHORT_BY:
        fault = cut_off(path, last)
    elif index.lost_to_damage(numbers):
        fault = (
            f"{path} is damaged, and lacks {last + 1 - len(numbers)} frame(s). "
            "Copy or download it again."
        )
    return Video(Converter(first).size, fps, numbers, times, fault, index)


def describe(path: str | Path) -> Video:
    """The size, rate, frame numbers and times of a video or TIFF stack. It decodes one frame.

    Example:
        >>> video = describe("dropped_20_to_39.mp4")
        >>> video.frames, len(video.numbers), video.fps, float(video.time_of(40))
        (60, 40, 25.0, 1.6)
    """
    path = Path(path)
    return describe_stack(path) if is_tiff(path) else _describe_video(path)


def _decode_video(path: Path, video: Video) -> _Frames:
    convert = None
    for place, frame in decode(path, video.index):
        convert = convert or Converter(frame)
        yield int(video.numbers[place]), partial(convert, frame)


def read_frames(
    path: str | Path, numbers: Iterable[int], video: Video | None = None
) -> Iterator[np.ndarray | None]:
    """For each of the rising `numbers`, its frame, or None if that is dropped, damaged or absent.

    They are decoded in order, since seeking lands on the wrong frame in many files. `video` is
    what `describe` gave, if that is at hand. Another thread decodes large frames ahead.

    Example:
        >>> [frame is None for frame in read_frames("dropped_20_to_39.mp4", [19, 20, 40])]
        [False, True, False]
    """
    video = video or describe(path)
    frames = _wanted_frames(Path(path), numbers, video)
    yield from prefetched(frames, _FRAMES_AHEAD) if np.prod(video.size) >= _LARGE else frames


def _wanted_frames(path: Path, numbers: Iterable[int], video: Video) -> Iterator[np.ndarray | None]:
    decoder = decode_stack if is_tiff(path) else _decode_video
    with contextlib.closing(decoder(path, video)) as frames:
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
            codec.width, codec.height, last = frame.width, frame.height, 0
        else:
            steady = last + rate.denominator * parts
            last = steady if np.isnan(seconds) else max(last + 1, round(seconds / tick))
        frame.pts, frame.time_base, frame.duration = last, tick, rate.denominator * parts
        container.mux(stream.encode(frame))

    try:
        with atomic(path) as scratch, av.open(scratch.absolute(), "w", "mp4") as container:
            options = dict(preset="superfast", crf="18", bf="0")
            stream = container.add_stream("libx264", rate, options, time_base=tick)
            codec = stream.codec_context
            codec.colorspace = _BT601  # as the frames are converted
            yield write
            if last is None:
                raise InputError(f"There is no frame to write to {path}. Check the input.")
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise InputError(
            f"Cannot write the video {path}: {error.strerror}. Check the folder and the disk."
        ) from error
