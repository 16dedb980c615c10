"""A take: what the cameras of a rig recorded together, frame by frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import MOST_POSES
from mmpose_sfda.io import videos
from mmpose_sfda.io.footage import IMAGE_SUFFIXES, walk
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.poses2d import (
    Poses2D,
    frame_numbers,
)
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.names import match_names


class Pictures:
    """One camera's video or folder of images."""

    def __init__(self, path: Path) -> None:
        self.path, self.fps = path, None
        self.images: dict[int, Path] = {}
        if path.is_dir():
            images = [each for each in walk(path) if each.suffix.lower() in IMAGE_SUFFIXES]
            self.images = dict(zip(frame_numbers(images), images))
            self.frames, self.size = len(images), read_image(images[0]).shape[1::-1]
        else:
            video = videos.describe(path)
            self.frames, self.fps, self.size = video.frames, video.fps or None, video.size

    def read(self, numbers: range) -> Iterator[np.ndarray | None]:
        """The frames `numbers`; None for one that is missing or damaged."""
        if not self.images:
            yield from repeat(None, len(range(numbers.start, min(0, numbers.stop))))
            yield from videos.read_frames(self.path, range(max(0, numbers.start), numbers.stop))
        for number in numbers if self.images else ():
            try:
                yield read_image(self.images[number])
            except KeyError, InputError:
                yield None
        yield from repeat(None)


@dataclass
class Take:
    """The 2D poses of two or more cameras, in one layout and on one clock.

    Args:
        offsets: For each camera, its own number of the take's frame 0.
    """

    names: tuple[str, ...]
    sources: list[Poses2D]
    layout: Layout
    offsets: list[int]

    def __len__(self) -> int:
        """Up to the last frame that two cameras have."""
        return max(0, sorted(s.numbers.stop - n for s, n in zip(self.sources, self.offsets))[-2])

    @cached_property
    def _orders(self) -> list[list[int]]:
        """For each camera, where the layout's keypoints stand among its own, or -1."""
        ours = self.layout.keypoints
        orders = (match_names(ours, (s.layout or self.layout).keypoints) for s in self.sources)
        return [[-1 if index is None else index for index in order] for order in orders]

    def camera_poses(self, view: int, frames: Sequence[int]) -> list[np.ndarray]:
        """One camera's surest (P, K, 3) poses in each of `frames`."""
        source, order, found = self.sources[view], np.array(self._orders[view]), []
        for number in (frame + self.offsets[view] for frame in frames):
            poses = source.read(number)
            if len(poses) and poses.shape[1] != source.count:
                raise InputError(
                    f"Frame {number} of {source.origin} has {poses.shape[1]} keypoints, and "
                    f"earlier ones have {source.count}. Use one model for all frames."
                )
            if not len(poses):
                found.append(np.zeros((0, len(order), 3)))
                continue
            surest = np.argsort(-poses[..., 2].sum(axis=1), kind="stable")[:MOST_POSES]
            found.append(poses[surest][:, order] * (order >= 0)[:, None])
        return found

    def poses(self, frames: Sequence[int]) -> Tensor:
        """(F, V, P, K, 3) x, y and score in `frames`. A slot with no pose is 0."""
        views = [self.camera_poses(view, frames) for view in range(len(self.names))]
        slots = max((len(poses) for view in views for poses in view), default=0)
        block = np.zeros(
            (len(frames), len(views), max(slots, 1), len(self.layout.keypoints), 3), np.float32
        )
        for view, own in enumerate(views):
            for frame, poses in enumerate(own):
                block[frame, view, : len(poses)] = poses
        return torch.from_numpy(block)
