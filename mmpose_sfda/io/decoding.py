"""A video's frames, decoded in the order shown and oriented as FFmpeg shows them."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from mmpose_sfda.io.images import bit_depth, eight_bit
from mmpose_sfda.io.packets import Index, opened, read_packets

_MOST_REORDERED = 16  # H.264's limit on how far a frame is stored from its place
_SMALL = 1_000_000  # pixels, up to which sharing a frame among threads costs more than it saves
_MOST_SMEARED = 30  # frames left out after damage, while waiting for a key frame


def _decoded(path: Path, places: np.ndarray, threads: bool) -> Iterator[av.VideoFrame | None]:
    """Each frame with its place as its `pts`, and None where the decoder fails."""
    with opened(path) as (container, stream):
        codec = stream.codec_context
        codec.thread_type = "AUTO" if threads else "NONE"
        # AVI and bare streams store frames out of order, and do not say when each is shown.
        counted = codec.has_b_frames and bool((np.diff(places[places >= 0]) > 0).all())
        latest, shown, last = -1, -1, int(places.max())
        packets = zip(map(int, places), read_packets(container, stream))
        for place, packet in chain(packets, [(-1, None)]):
            if packet is not None:
                packet.pts = packet.dts = place  # the decoder hands it on to the packet's frame
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                yield None
                continue
            for frame in frames:
                if frame.pts is None or frame.pts < 0:
                    continue
                if counted:
                    # A key frame's place is that of the latest packet shown, whatever was lost.
                    latest = max(latest, frame.pts)
                    shown = max(shown + 1, latest - (0 if frame.key_frame else _MOST_REORDERED))
                    frame.pts = min(shown, last)
                yield frame


def first_frame(path: Path, index: Index) -> av.VideoFrame | None:
    """The first that decodes, with its place as its `pts`."""
    tries = (_decoded(path, places, threads=False) for places in (index.places[:1], index.places))
    return next(filter(None, chain.from_iterable(tries)), None)


def _mends_soon(index: Index, place: int) -> bool:
    return bool(np.ptp(np.searchsorted(index.keys, [place, place + _MOST_SMEARED], "right")))


def decode(path: Path, index: Index) -> Iterator[tuple[int, av.VideoFrame]]:
    """Each sound frame, with its place.

    Damage smears the frames up to the next key frame, so those are left out if that comes soon.
    """
    before, smeared_until, failed = -1, -1, False
    held: list[tuple[int, av.VideoFrame]] = []  # B-frames, which lean on the frame shown after them
    for frame in _decoded(path, index.places, threads=True):
        place = before if frame is None or frame.pts is None else frame.pts
        broken = frame is None or frame.is_corrupt
        failed |= broken
        # A failure is told early, so the frames that it took show only later, as a jump.
        if (broken or (failed and place > before + 1)) and _mends_soon(index, place):
            held, smeared_until = [], place + _MOST_SMEARED
        before = place
        if frame is not None and not broken and (frame.key_frame or place > smeared_until):
            held, smeared_until = [*held, (place, frame)], -1
            if frame.pict_type != PictureType.B or len(held) > _MOST_REORDERED:
                yield from held
                held = []
    yield from held


class Converter:
    """Turns one video's frames into BGR arrays, oriented and sized as FFmpeg shows its `first`."""

    def __init__(self, first: av.VideoFrame) -> None:
        self._stored, self._bits = (first.width, first.height), 8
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
        threads = 0 if frame.width * frame.height > _SMALL else 1  # 0 takes every core
        converted = self._reformatter.reformat(frame, *self._stored, target, threads=threads)
        image = converted.to_ndarray()
        if deep:
            self._bits = max(self._bits, bit_depth(image))
            image = eight_bit(image, self._bits)
        if self._transposed:
            image = cv2.transpose(image)
        return np.ascontiguousarray(image) if self._flip is None else cv2.flip(image, self._flip)
