"""Decoding against OpenCV's `VideoCapture`, and its memory at ten times the length."""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from mmpose_sfda.io.videos import describe, read_frames
from mmpose_sfda.visualization.tables import markdown_table

CLIPS = {  # the file, the codec, the size, and a multiple of --frames
    "H.264, 1920x1080": ("a.mp4", "libx264", (1920, 1080), 1),
    "H.264, 640x480": ("b.mkv", "libx264", (640, 480), 5),
    "Motion JPEG, 1280x720": ("c.avi", "mjpeg", (1280, 720), 1),
    "MPEG-4, 320x240": ("d.avi", "mpeg4", (320, 240), 20),
}
PART = 30  # the frames that are encoded; a clip repeats them


def write_clip(path: Path, codec: str, size: tuple[int, int], frames: int) -> Path:
    """A textured scene that pans."""
    noise = np.random.default_rng(0).integers(0, 255, (size[1] // 8, size[0] // 8, 3), np.uint8)
    scene = cv2.resize(noise, size)
    with av.open(path, "w") as container:
        options = dict(preset="veryfast") if codec == "libx264" else dict(qmax="5")
        stream = container.add_stream(codec, 30, options, width=size[0], height=size[1])
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        shown = (av.VideoFrame.from_ndarray(np.roll(scene, 3 * n, 1), "bgr24") for n in range(PART))
        packets = [packet for frame in [*shown, None] for packet in stream.encode(frame)]
        for start in range(0, frames, PART):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = start + (packet.pts or 0), start + (packet.dts or 0)
                copy.stream, copy.time_base, copy.duration = stream, packet.time_base, 1
                copy.is_keyframe = packet.is_keyframe
                container.mux(copy)
    return path


def ours(path: Path, step: int) -> int:
    """Describe a video, read every `step`th frame, and count those."""
    video = describe(path)
    return sum(each is not None for each in read_frames(path, video.numbers[::step], video))


def opencv(path: Path, step: int) -> int:
    """The same with OpenCV, as release 0.3.0 did it."""
    first, packets, video = (cv2.VideoCapture(str(path), cv2.CAP_FFMPEG) for _ in range(3))
    first.read()
    packets.set(cv2.CAP_PROP_FORMAT, -1)
    count = sum(1 for _ in iter(packets.grab, False))
    grabs = (video.grab() for _ in range(count - (count - 1) % step))
    return sum(video.retrieve()[0] for _ in islice(grabs, 0, None, step))


def least_seconds(jobs: Iterable[Callable[[], int]], repeats: int) -> np.ndarray:
    """(jobs, 2) each job's least processor time and least wall time, taking turns."""
    jobs, seconds, counts = list(jobs), [], set()
    for job in jobs * repeats:
        start = time.process_time(), time.perf_counter()
        counts.add(job())
        seconds.append([time.process_time() - start[0], time.perf_counter() - start[1]])
    if len(counts) > 1:
        raise SystemExit(f"error: the readers give {counts} frames.")
    return np.reshape(seconds, (repeats, len(jobs), 2)).min(axis=0)


def growth(path: Path) -> float:
    """By how many MB reading a video raises this process's peak memory. It needs Linux."""

    def peak() -> int:
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    ours(path, 1)
    return (peak() - before) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*", type=Path, help="your own, to time as well")
    parser.add_argument("--frames", type=int, default=150, help="of the largest clips")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        clips = {
            title: write_clip(Path(scratch, name), codec, size, args.frames * times)
            for title, (name, codec, size, times) in CLIPS.items()
        }
        rows = []
        for title, path in (clips | {path.name: path for path in args.videos}).items():
            for step in (1, 10):
                seconds = least_seconds(
                    (partial(f, path, step) for f in (opencv, ours)), args.repeats
                )
                cells = [f"{each:.2f}" for each in seconds.T.ravel()]
                rows.append([title, f"1 in {step} of {describe(path).frames}", *cells])
        header = ["OpenCV, processor (s)", "Ours", "OpenCV, wall (s)", "Ours"]
        print(markdown_table(["Video", "Frames", *header], rows), end="\n\n")
        rows = []
        for frames in (10 * args.frames, 100 * args.frames):
            path = write_clip(Path(scratch, "long.mp4"), "libx264", (640, 480), frames)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                rows.append([str(frames), f"{pool.apply(growth, [path]):.1f}"])
        print(markdown_table(["Frames of 640x480", "Added peak memory (MB)"], rows))


if __name__ == "__main__":
    main()
