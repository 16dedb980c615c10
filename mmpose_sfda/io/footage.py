"""A user's images, videos and COCO files, as one list of clips."""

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

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"}
IMAGE_SUFFIXES |= {".pgm", ".ppm"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv"}
_UNSUPPORTED = {".heic", ".heif", ".gif", ".dng", ".avif"}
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
        """How many there are."""
        return self.video.frames if self.video else 1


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
        path, numbers, done = self.clips[index].path, [frame for _, frame in pairs], 0
        for done, image in enumerate(videos.read_frames(path, numbers), 1):
            yield index, numbers[done - 1], image
        if done < len(numbers):
            self.skipped[str(path)] = f"{path} does not decode from frame {numbers[done]} on."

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


def walk(folder: Path) -> list[Path]:
    """The files under `folder`, in natural order. Hidden ones and our own results are left out."""
    files, seen = [], set()
    for root, folders, names in os.walk(folder, followlinks=True):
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
        suffix = path.suffix.lower()
        if suffix in IMAGE_SUFFIXES:
            yield Clip(path)
        elif suffix in _UNSUPPORTED:
            skipped[str(path)] = f"{path} is in a format that is not read. Save it as JPEG or PNG."
        elif suffix in VIDEO_SUFFIXES:
            try:
                yield Clip(path, videos.describe(path))
            except InputError as error:
                skipped[str(path)] = str(error)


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
            found = list(_media(walk(path), skipped))
        elif path.suffix.lower() == ".json":
            found = coco_clips(path, keypoints)
        elif path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES | _UNSUPPORTED:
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
