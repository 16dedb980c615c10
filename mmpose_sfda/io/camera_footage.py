"""One camera's footage: a video, or a folder of numbered images."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io import videos
from mmpose_sfda.io.footage import IMAGE_SUFFIXES, RESULTS_MARK, frame_numbers, is_video, walk
from mmpose_sfda.io.images import read_image

_MOST_TRIED = 100  # files that are tested for being videos


def footage_files(path: Path) -> list[Path]:
    """The video at `path`, or the images or else the videos that lie least deep in that folder."""
    if not path.is_dir():
        return [path] if path.is_file() and is_video(path) else []
    if (path / RESULTS_MARK).exists():
        return []
    depths: dict[int, list[Path]] = {}
    for file in walk(path):
        depths.setdefault(len(file.parts), []).append(file)
    for _, files in sorted(depths.items()):
        images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        others = [file for file in files if file.suffix.lower() not in {".json", *IMAGE_SUFFIXES}]
        films = [file for file in others[:_MOST_TRIED] if is_video(file)]
        # A single picture beside a video is its thumbnail or background.
        if found := images if len(images) > 1 else films or images:
            return found
    return []


class CameraFootage:
    """The frames of one camera, by number.

    Attributes:
        path: Its video, or the folder of its images.
        video: That video's frames and times, or None.
        images: The images by frame number; empty for a video.
        size: Width and height.
        clock: Turns the numbers that `read` is given into the footage's own.
    """

    def __init__(self, path: Path) -> None:
        files = footage_files(path)
        self.video: videos.Video | None = None
        self.images: dict[int, Path] = {}
        self.clock = Clock()
        if not files:
            raise InputError(f"{path} holds no video or images. Check the path.")
        if not is_video(files[0]):
            self.images = dict(zip(frame_numbers(files), files))
            height, width = read_image(files[0]).shape[:2]
            self.path, self.size = files[0].parent, (width, height)
        elif len(files) > 1:
            raise InputError(
                f"{path} holds several recordings, such as {files[0].name} and {files[1].name}. "
                "Name one with --camera NAME=PATH."
            )
        else:
            self.video = videos.describe(files[0])
            self.path, self.size = files[0], self.video.size

    def read(self, numbers: range) -> Iterator[np.ndarray | None]:
        """The frames `numbers`; None for one that is missing or damaged."""
        own = self.clock.nearest(numbers).tolist()
        if self.video:
            yield from videos.read_frames(self.path, own, self.video)
            return
        for number in own:
            try:
                yield read_image(self.images[number])
            except KeyError, InputError:
                yield None
