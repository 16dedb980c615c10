"""FFmpeg's view of a video file: its packets' timestamps, and its frames in the order shown."""

import contextlib
import heapq
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import bit_depth, check_size, eight_bit, unreadable
from mmpose_sfda.io.timeline import MAX_FRAMES

_MOST_REORDERED = 16  # H.264's limit on how far a frame is stored from its place
_MOST_FAILURES = 1000  # reads in a row, after which the rest of a file is given up
_GUESSED = 25  # FFmpeg's score for a format that it doubts
_NO_FOOTAGE = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"}  # text, and lists
_STILL = av.stream.Disposition.attached_pic | av.stream.Disposition.still_image


@contextlib.contextmanager
def opened(path: str | Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """A file and its main video stream. FFmpeg's errors in the block become an `InputError`."""
    # `sortdts` reads an AVI by its index, which keeps the frames' places after damage.
    options = dict(fflags="+sortdts", protocol_whitelist="file")
    try:
        # An absolute path, so that FFmpeg never takes a file's name for an address.
        with av.open(Path(path).resolve(), "r", container_options=options) as container:
            moving = [each for each in container.streams.video if not each.disposition & _STILL]
            if not moving and container.streams.audio:
                raise InputError(f"{path} has sound, but no video. Check the path.")
            if not moving:
                raise unreadable(path)
            if not all(each.codec_context for each in moving):
                raise InputError(f"FFmpeg has no decoder for {path}. Export it as H.264.")
            stream = max(moving, key=lambda each: each.width * each.height)
            check_size(path, stream.width, stream.height)
            yield container, stream
    except av.FFmpegError as error:
        raise unreadable(path) from error


def holds_video(path: Path) -> bool:
    """Whether FFmpeg is sure, from its contents, that a file has more than one frame."""
    with contextlib.suppress(InputError), opened(path) as (container, stream):
        sure = container.probe_score > _GUESSED and container.format.name not in _NO_FOOTAGE
        return sure and stream.width > 0 and len([*islice(_packets(container, stream), 2)]) > 1
    return False


def _packets(container: InputContainer, *streams: av.stream.Stream) -> Iterator[av.Packet]:
    """Those that can be read, going on after damage."""
    failures = 0
    while failures < _MOST_FAILURES:
        with contextlib.suppress(av.InvalidDataError):
            for packet in container.demux(*streams):
                if packet.size:
                    failures = 0
                    yield packet
            return
        failures += 1


class Index(NamedTuple):
    """What a video's packets say, without decoding them."""

    places: np.ndarray  # each packet's among the frames as shown; -1 if it is trimmed away
    times: np.ndarray  # the frames', sorted, in seconds; NaN if the file has none
    first_key: int  # the place of the first key frame
    lacking: float  # the seconds that the header promises beyond the last packet


def _unwrapped(stamps: np.ndarray) -> np.ndarray:
    """Timestamps that go on where the clock was set back, as in recordings joined end to end."""
    steps = np.diff(stamps)
    step = np.median(np.diff(np.unique(stamps))) if np.ptp(stamps) else 0
    for start in np.flatnonzero(steps < -_MOST_REORDERED * step) + 1:
        before, after = stamps[max(0, start - _MOST_REORDERED) : start], stamps[start:]
        after += before.max() + step - after[:_MOST_REORDERED].min()
    return stamps


def read_index(path: Path) -> Index:
    """The order and times of the frames of the video at `path`."""
    stamps, flags, end = array("d"), array("b"), 0.0
    with opened(path) as (container, stream):
        timed = [each for each in container.streams if each.type in ("video", "audio", "subtitle")]
        ticks = {each.index: float(each.time_base or 0) for each in timed}
        for packet in _packets(container, *timed):
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None:
                end = max(end, (stamp + (packet.duration or 0)) * ticks[packet.stream_index])
            if packet.stream_index == stream.index:
                stamps.append(np.nan if stamp is None else stamp)
                flags.append(-1 if packet.is_discard else packet.is_keyframe)
                if len(stamps) > MAX_FRAMES:
                    raise too_long(path)
        tick, promised = ticks[stream.index], 0.0
        if container.format.name == "avi":  # whose duration FFmpeg fits to the file's size
            promised = stream.frames * tick
        elif container.duration_estimation_method == "stream":
            promised = (container.duration or 0) / av.time_base
        bare = container.format.flags & av.format.Flags.no_timestamps.value
    kinds = np.array(flags)
    times, places = np.array(stamps)[kinds >= 0] * tick, np.full(len(kinds), -1)
    if bare or not (known := np.flatnonzero(np.isfinite(times))).size:
        times[:] = np.nan
    else:
        times = np.interp(np.arange(len(times)), known, _unwrapped(times[known]))
    order = np.argsort(times, kind="stable")
    places[np.flatnonzero(kinds >= 0)[order]] = np.arange(len(order))
    keys = places[kinds == 1]
    first_key = keys[0] if len(keys) and kinds[0] >= 0 else 0
    return Index(places, times[order], int(first_key), promised - end)


def too_long(path: Path) -> InputError:
    """The error for a video past the limit on frames."""
    return InputError(f"{path} spans over {MAX_FRAMES:,} frames. Cut it into parts.")


def decode(
    path: Path, places: np.ndarray, threads: bool = True
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Each frame that FFmpeg can decode, with its place. `places` are those of the `Index`."""
    with opened(path) as (container, stream):
        codec = stream.codec_context
        codec.thread_type = "AUTO" if threads else "NONE"
        # AVI and bare streams store frames out of order, and do not say when each is shown.
        counted = codec.has_b_frames and bool((np.diff(places) > 0).all())
        waiting: list[int] = []

        def frames(packet: av.Packet | None) -> Iterator[tuple[int, av.VideoFrame]]:
            with contextlib.suppress(av.FFmpegError):
                for frame in codec.decode(packet):
                    if (place := frame.pts) is not None and counted:
                        lost = place - (0 if frame.key_frame else _MOST_REORDERED)
                        while waiting and (place := heapq.heappop(waiting)) < lost:
                            pass
                    if place is not None and place >= 0:
                        yield place, frame

        for place, packet in zip(map(int, places), _packets(container, stream)):
            packet.pts = packet.dts = place  # the decoder hands it on to the packet's frame
            if counted:
                heapq.heappush(waiting, place)
            yield from frames(packet)
        yield from frames(None)


class Converter:
    """Turns one video's frames into BGR arrays, oriented and sized as FFmpeg shows its `first`."""

    def __init__(self, first: av.VideoFrame) -> None:
        self._stored, self._bits = dict(width=first.width, height=first.height), 8
        self._reformatter = VideoReformatter()
        matrix = first.side_data.get("DISPLAYMATRIX")
        # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._flip = {(True, False): 1, (False, True): 0, (True, True): -1}.get(
            (across < 0, down < 0)
        )
        self.size = (first.height, first.width) if self._transposed else (first.width, first.height)

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        """(H, W, 3) bytes."""
        kind = frame.format
        deep = kind.components[0].bits == 16 and (kind.is_rgb or len(kind.components) == 1)
        target = "bgr24" if not deep else "bgr48le" if kind.is_rgb else "gray16le"
        image = self._reformatter.reformat(frame, format=target, **self._stored).to_ndarray()
        if deep:
            self._bits = max(self._bits, bit_depth(image))
            image = eight_bit(image, self._bits)
        if self._transposed:
            image = cv2.transpose(image)
        return np.ascontiguousarray(image) if self._flip is None else cv2.flip(image, self._flip)
