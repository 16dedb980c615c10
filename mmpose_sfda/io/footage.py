"""A user's images, videos and COCO files, as one list of clips."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io import videos
from mmpose_sfda.io.coco import Box, parse_annotations
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.packets import holds_video
from mmpose_sfda.io.sequences import frame_numbers
from mmpose_sfda.io.stacks import is_stack

__all__ = ["Clip", "Footage", "find_footage", "frame_numbers", "is_image", "is_video", "walk"]


def _suffixes(names: str) -> set[str]:
    return {f".{name}" for name in names.split()}


IMAGE_SUFFIXES = _suffixes("jpg jpeg jpe jfif png bmp tif tiff webp pgm ppm pnm jp2 gif")
# A file with one of these is a video, or is reported. With any other, its contents decide.
VIDEO_SUFFIXES = _suffixes(
    "mp4 m4v mov avi mkv webm mpg mpeg mts m2ts ts wmv asf flv 3gp ogv mxf vob dv y4m h264 264 "
    "h265 265 hevc mjpeg mjpg cine seq"
)
_UNSUPPORTED = _suffixes("heic heif avif jxl exr dng cr2 cr3 nef arw orf raf rw2")
# Not worth a look, since a folder may hold millions. FFmpeg would play text, and playlists.
_DATA = _suffixes("json txt csv xml yml yaml toml npy npz pkl mat h5 m3u8 m3u mpd ffconcat")
_ANIMATED = {".gif": b"GIF", ".png": b"acTL", ".webp": b"ANIM"}  # what such a file holds early on
MAX_FILES, MAX_DEPTH = 2_000_000, 64
RESULTS_MARK = ".mmpose-sfda"  # a file in each folder of results, which is never footage
_THREADS = 4


@dataclass
class Clip:
    """A video, or an image as a clip of one frame."""

    path: Path
    video: videos.Video | None = None
    name: str = ""  # its path from the footage's root
    image_id: Any = None  # in the COCO file that lists it
    boxes: list[Box] | None = None  # that file's, if it has any at all

    @property
    def frames(self) -> int:
        """One past the last frame's number."""
        return self.video.frames if self.video else 1

    @property
    def numbers(self) -> np.ndarray:
        """The numbers of the frames that exist."""
        return self.video.numbers if self.video else np.zeros(1, int)


@dataclass
class Footage:
    """The clips, and why each file that is left out is."""

    clips: list[Clip]
    root: Path  # the folder that all the inputs share
    skipped: dict[str, str] = field(default_factory=dict)

    def read(self, wanted: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int, np.ndarray]]:
        """(clip, frame, image) for sorted (clip, frame) pairs. What fails goes to `skipped`."""
        for index, pairs in groupby(wanted, lambda p: p[0] if self.clips[p[0]].video else -1):
            read = self._images if index < 0 else partial(self._frames, index)
            yield from read(pairs)

    def _frames(
        self, index: int, pairs: Iterator[tuple[int, int]]
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        clip, numbers, failed = self.clips[index], [frame for _, frame in pairs], []
        for number, image in zip(numbers, videos.read_frames(clip.path, numbers, clip.video)):
            if image is None:
                failed.append(number)
            else:
                yield index, number, image
        if len(damaged := np.intersect1d(failed, clip.numbers).astype(int)):
            self.skipped.setdefault(
                str(clip.path),
                f"{clip.path} has {len(damaged)} damaged frame(s), from {damaged[0]} to "
                f"{damaged[-1]}, which are left out. Copy or download it again.",
            )

    def _images(self, pairs: Iterator[tuple[int, int]]) -> Iterator[tuple[int, int, np.ndarray]]:
        with ThreadPoolExecutor(_THREADS) as pool:
            jobs = ((index, pool.submit(read_image, self.clips[index].path)) for index, _ in pairs)
            ahead = list(islice(jobs, 2 * _THREADS))
            while ahead:
                index, job = ahead.pop(0)
                ahead += islice(jobs, 1)
                try:
                    yield index, 0, job.result()
                except InputError as error:
                    self.skipped[str(self.clips[index].path)] = str(error)


def natural_order(path: Path) -> list[str | int]:
    """A sorting key under which frame2 comes before frame10."""
    parts = re.split("([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def is_video(path: Path) -> bool:
    """Whether `path` is a video, under whatever suffix, an animated image or a TIFF stack."""
    suffix = path.suffix.lower()
    if suffix in _ANIMATED:
        with contextlib.suppress(OSError), path.open("rb") as file:
            return _ANIMATED[suffix] in file.read(4096) and holds_video(path)
    if suffix in IMAGE_SUFFIXES:
        return is_stack(path)
    if suffix in _DATA or suffix in _UNSUPPORTED or path.is_dir():
        return False
    return suffix in VIDEO_SUFFIXES or (path.is_file() and holds_video(path))


def is_image(path: Path) -> bool:
    """Whether `path` is a single picture."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_video(path)


def walk(folder: Path, skipped: dict[str, str] | None = None) -> list[Path]:
    """The files under `folder`, in natural order. Hidden ones and our own results are left out.

    A folder that cannot be listed is noted in `skipped` or, without that, refused.
    """

    def report(error: OSError) -> None:
        cause = f"Cannot list {error.filename}: {error.strerror}. Check its permissions."
        if skipped is None:
            raise InputError(cause) from error
        skipped[error.filename] = cause

    files, seen = [], set()
    for root, folders, names in os.walk(folder, onerror=report, followlinks=True):
        real = os.path.realpath(root)
        if real in seen or (RESULTS_MARK in names and Path(root) != folder):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [Path(root, name) for name in names if not name.startswith(".")]
        if len(files) > MAX_FILES or len(Path(root).parts) - len(folder.parts) > MAX_DEPTH:
            raise InputError(
                f"{folder} holds over {MAX_FILES:,} files or {MAX_DEPTH} levels of folders. "
                "Name a part of it."
            )
    return sorted(files, key=natural_order)


def coco_clips(path: Path, keypoints: Sequence[str] | None = None) -> list[Clip]:
    """The images of a COCO annotation file, with their boxes."""
    found = parse_annotations(read_json(path), path, keypoints=keypoints)
    boxes: dict[Any, list[Box]] = {image_id: [] for image_id in found.images}
    for box in found.boxes:
        boxes[box.image_id].append(box)
    if found.images and not any(image.is_file() for image in found.images.values()):
        raise InputError(
            f"No image of {path} exists, such as {next(iter(found.images.values()))}. "
            "Put them beside that file, or in images/ beside it."
        )
    return [
        Clip(image, image_id=image_id, boxes=boxes[image_id] if found.boxes else None)
        for image_id, image in found.images.items()
    ]


def _media(paths: Iterable[Path], skipped: dict[str, str]) -> Iterator[Clip]:
    for path in paths:
        if is_video(path):
            try:
                video = videos.describe(path)
            except InputError as error:
                skipped[str(path)] = str(error)
                continue
            if video.fault:
                skipped[str(path)] = video.fault
            yield Clip(path, video)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            yield Clip(path)
        elif path.suffix.lower() in _UNSUPPORTED:
            skipped[str(path)] = f"{path} is in a format that is not read. Save it as JPEG or PNG."


def find_footage(inputs: Sequence[str | Path], keypoints: Sequence[str] | None = None) -> Footage:
    """The clips of folders, images, videos and COCO files. A file named twice counts once.

    Args:
        keypoints: The names of the labels to read from COCO files. By default none is read.
    """
    clips: dict[str, Clip] = {}
    skipped: dict[str, str] = {}
    roots: list[Path] = []
    for path in (Path(os.path.abspath(Path(each).expanduser())) for each in inputs):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.is_dir():
            found = list(_media(walk(path, skipped), skipped))
        elif path.suffix.lower() == ".json":
            found = coco_clips(path, keypoints)
        elif path.suffix.lower() in IMAGE_SUFFIXES | _UNSUPPORTED or is_video(path):
            found = list(_media([path], skipped))
        else:
            raise InputError(f"{path} is no image, video, folder or COCO file. Name one of those.")
        roots += [path] if path.is_dir() else {clip.path.parent for clip in found}
        for clip in found:
            first = clips.setdefault(os.path.realpath(clip.path), clip)
            if first is not clip and clip.boxes is not None:
                first.boxes = (first.boxes or []) + clip.boxes
                first.image_id = clip.image_id if first.image_id is None else first.image_id
    if not clips:
        raise InputError(
            f"There is no usable image or video in {', '.join(map(str, inputs))}. "
            + next(iter(skipped.values()), "Name a folder of images, a video or a COCO file.")
        )
    shared = os.path.commonpath(roots)
    for clip in clips.values():
        clip.name = clip.path.relative_to(shared).as_posix()
    return Footage(list(clips.values()), Path(shared), skipped)
