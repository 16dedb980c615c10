"""What a video's packets say without being decoded: the frames' order and times, and any loss."""

import contextlib
import math
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition, Stream
from scipy.ndimage import binary_dilation, median_filter

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import check_size, unreadable
from mmpose_sfda.io.timeline import check_length

_MOST_FAILURES = 1000  # reads in a row, after which the rest of a file is given up
_GUESSED = 25  # FFmpeg's score for a format that it doubts
_NO_FOOTAGE = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"}  # text, and lists
_STILL = Disposition.attached_pic | Disposition.still_image
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


@contextlib.contextmanager
def opened(path: str | Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """A file and its main video stream. FFmpeg's errors in the block become an `InputError`."""
    # `sortdts` reads an AVI by its index, which keeps the frames' places after damage.
    options = dict(fflags="+sortdts-genpts", protocol_whitelist="file")
    try:
        # An absolute path, so that FFmpeg never takes a file's name for an address.
        with av.open(Path(path).resolve(), "r", container_options=options) as container:
            moving = [each for each in container.streams.video if not each.disposition & _STILL]
            if not moving and container.streams.audio:
                raise InputError(f"{path} has sound, but no video. Check the path.")
            if not moving:
                raise unreadable(path)
            if not (known := [each for each in moving if each.codec_context]):
                raise InputError(f"FFmpeg has no decoder for {path}. Export it as H.264.")
            stream = max(known, key=lambda each: each.codec_context.width)
            check_size(path, stream.codec_context.width, stream.codec_context.height)
            yield container, stream
    except av.FFmpegError as error:
        raise unreadable(path) from error


def read_packets(container: InputContainer, *streams: Stream) -> Iterator[av.Packet]:
    """Those of `streams`, or of all, that can be read. It goes on after damage."""
    failures = 0
    while failures < _MOST_FAILURES:
        with contextlib.suppress(av.InvalidDataError):
            for packet in container.demux(*streams):
                if packet.size:
                    failures = 0
                    yield packet
            return
        failures += 1


def holds_video(path: Path) -> bool:
    """Whether FFmpeg is sure, from its contents, that a file has more than one frame."""
    with contextlib.suppress(InputError), opened(path) as (container, stream):
        sure = container.probe_score > _GUESSED and container.format.name not in _NO_FOOTAGE
        sure &= stream.codec_context.width > 0
        return sure and len([*islice(read_packets(container, stream), 2)]) > 1
    return False


class Index(NamedTuple):
    """The frames of a video stream. A frame's place is its rank in the order shown."""

    places: np.ndarray  # of each packet's frame; negative if the packet shows none
    times: np.ndarray  # by place, in seconds; NaN if the file has none
    keys: np.ndarray  # the places of the key frames, rising
    unread: np.ndarray  # by place, the bytes before the frame's packet that belong to none
    lacking: float  # the seconds that the header promises beyond the last packet

    def since(self, place: int) -> Index:
        """Without the frames before `place`."""
        times, unread = self.times[place:], self.unread[place:]
        return Index(self.places - place, times - times[0], self.keys - place, unread, self.lacking)

    def lost_to_damage(self, numbers: np.ndarray) -> bool:
        """Whether a gap in the frames' `numbers` lies at bytes that FFmpeg had to pass over."""
        near = binary_dilation(np.diff(numbers, prepend=0) > 1, iterations=4)
        marks = 8 * (numbers[-1] + 1 - len(numbers))  # AVI's, for each frame that was dropped
        usual = 2 * self.unread[~near].max(initial=0) + marks + 64
        return self.unread[near].max(initial=0) > usual


def _times(pts: np.ndarray, dts: np.ndarray, stream: av.VideoStream) -> np.ndarray:
    """When each packet's frame is shown, from its stamps for showing and decoding, in seconds."""
    container, steps = stream.container, np.diff(dts)
    if container.format.flags & Flags.no_timestamps.value or np.isnan(dts).any():
        return np.full(len(dts), np.nan)
    step = float(np.median(steps)) if len(steps) else 0.0
    if container.format.flags & Flags.ts_discont.value:
        # A transport stream's stamp may be garbled, and its clock set back where two were joined.
        steady = median_filter(dts, 3, mode="nearest")
        steady = np.where(abs(steady - dts) > 1, steady, dts)
        steps = np.diff(steady)
        shift = steady - dts + np.append(0, np.cumsum(np.where(steps < -step, step - steps, 0)))
        pts, dts = pts + shift, dts + shift
    if np.isnan(pts).any():  # a frame then comes out a fixed number of packets after it went in
        delay = stream.codec_context.reorder_depth
        pts = np.append(dts, dts[-1] + step * np.arange(1, delay + 1))[delay:]
    if container.format.name == "avi" and container.streams.audio and len(pts) > 1:
        pts[0] = max(pts[0], pts[1:].min() - step)  # AVI puts the sound's lead after frame 0
    return pts


def _promised(container: InputContainer, stream: av.VideoStream) -> float:
    """The seconds that the header says there are, or 0."""
    if container.format.name == "avi":  # whose duration FFmpeg fits to the file's size
        return float(stream.frames * stream.time_base)
    stated = container.duration_estimation_method == "stream"
    return (container.duration or 0) / av.time_base if stated else 0


def ends_early(path: Path, format_name: str) -> bool:
    """Whether a file in a format that states no length is shorter than its structure says."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(1 << 16)
    if format_name == "mpegts":
        return all(size % packet for packet in (188, 192, 204))
    if format_name == "asf" and (start := head.find(_ASF_PROPERTIES)) >= 0:
        return size < 0.99 * int.from_bytes(head[start + 40 : start + 48], "little")
    return False


def read_index(container: InputContainer, stream: av.VideoStream, path: Path) -> Index:
    """Of the `stream` of the newly opened file at `path`. It reads the file once."""
    ticks = [float(each.time_base or 0) for each in container.streams]
    timed = [each.type in ("video", "audio", "subtitle") for each in container.streams]
    codec, own = stream.codec_context, stream.index
    interlaced = codec.name == "h264" and codec.field_order > 1 and codec.framerate
    field = 0.75 / float(codec.framerate) if interlaced else 0  # a shorter packet is half a frame
    rows, end, due, position, unread, half = array("d"), 0.0, math.nan, math.inf, 0.0, False
    for packet in read_packets(container):
        if (index := packet.stream_index) >= len(ticks):  # a stream that begins midway
            continue
        pts, dts, length = packet.pts, packet.dts, (packet.duration or 0) * ticks[index]
        shown = math.nan if pts is None else pts * ticks[index]
        if timed[index]:
            end = max(end, shown + length, math.nan if dts is None else dts * ticks[index] + length)
        if packet.pos is not None:
            unread, position = max(unread, packet.pos - position), packet.pos + packet.size
        if index == own:
            decoded = dts * ticks[own] if dts is not None else due if pts is None else shown
            kind = -1 if packet.is_discard or (half and length < field) else packet.is_keyframe
            rows.extend((shown, decoded, kind, unread))
            due, unread, half = decoded + length, 0, 0 < length < field and not half
            check_length(path, len(rows) // 4)
    table = np.frombuffer(rows).reshape(-1, 4)
    if not (kept := np.flatnonzero(table[:, 2] >= 0)).size:
        raise unreadable(path)
    times = _times(table[kept, 0], table[kept, 1], stream)
    order, places = np.argsort(times, kind="stable"), np.full(len(table), -1)
    places[kept[order]] = np.arange(len(order))
    keys, lacking = np.flatnonzero(table[kept[order], 2]), _promised(container, stream) - end
    return Index(places, times[order], keys, table[kept[order], 3], lacking)
