"""The 2D poses of all of a rig's cameras, on one clock and with one set of keypoints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import MOST_POSES
from mmpose_sfda.geometry.clocks import Clock, poses_at
from mmpose_sfda.io.poses2d import Poses2D
from mmpose_sfda.io.videos import Video
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.names import match_names


def numbered_like(poses: Poses2D, video: Video) -> Poses2D:
    """Poses under the frame numbers of their video, if that has dropped frames.

    Other tools count the frames that they decode, so each gap would shift all later poses. Poses
    that run past that count are numbered by time already.
    """
    count = len(video.numbers)
    if count == video.frames or poses.span.stop > count:
        return poses

    def read(number: int) -> np.ndarray:
        start, stop = np.searchsorted(video.numbers, [number, number + 1])
        return poses.read(int(start) if stop > start else -1)

    note = f"the poses skip the {video.frames - count} frame(s) that the video dropped"
    notes = "; ".join(filter(None, [poses.note, note]))
    return replace(poses, numbers=video.numbers[poses.numbers], read=read, note=notes)


def retimed(poses: Poses2D, clock: Clock) -> Poses2D:
    """A camera's poses by the rig's frame numbers, interpolated between its own frames."""
    own = lru_cache(4)(poses.read)
    numbers = clock.covered(poses.numbers)
    return replace(
        poses,
        numbers=numbers[numbers >= 0] if numbers[-1] >= 0 else np.zeros(1, int),
        read=lambda moment: poses_at(own, float(clock.frames(moment))),
        complete=False,
    )


@dataclass
class RigPoses:
    """What two or more cameras saw, frame by frame.

    A frame has the number that the cameras' files give it, less each camera's offset.

    Attributes:
        names: The cameras.
        sources: Each one's poses.
        keypoints: Each one's keypoint names, in the order of its poses.
        layout: The keypoints in which all poses are returned.
        offsets: How many frames late each camera's numbers are.
        videos: Each one's frames and times, where they are known.
        given_fps: A frame rate that overrules the videos' times.
    """

    names: tuple[str, ...]
    sources: list[Poses2D]
    keypoints: list[tuple[str, ...]]
    layout: Layout
    offsets: list[int]
    videos: list[Video | None]
    given_fps: float | None = None

    def on_clocks(self, clocks: Sequence[Clock]) -> RigPoses:
        """The same poses, with each camera's own numbers turned into the rig's by its clock."""
        sources, offsets, videos = list(self.sources), [0] * len(clocks), list(self.videos)
        for view, (clock, video) in enumerate(zip(clocks, self.videos)):
            if clock.is_shift:
                offsets[view] = round(clock.offset)
                continue
            sources[view] = retimed(sources[view], clock)
            if video:
                fps, times = video.fps / clock.rate, video.times * clock.rate
                videos[view] = replace(video, fps=fps, times=times)
        return replace(self, sources=sources, offsets=offsets, videos=videos)

    @cached_property
    def numbers(self) -> list[np.ndarray]:
        """The frames that each camera's files cover."""
        return [source.numbers - offset for source, offset in zip(self.sources, self.offsets)]

    @cached_property
    def frames(self) -> range:
        """From the first frame that any camera has to the last that two have."""
        start = max(0, min(int(own[0]) for own in self.numbers))
        return range(start, sorted(int(own[-1]) + 1 for own in self.numbers)[-2])

    @cached_property
    def shared_frames(self) -> np.ndarray:
        """Those of `frames` that the files of two or more cameras cover."""
        numbers, cameras = np.unique(np.concatenate(self.numbers), return_counts=True)
        return numbers[(cameras > 1) & (numbers >= 0)]

    @cached_property
    def _clock(self) -> tuple[Video, int] | None:
        """The video whose times count, and its offset: the first of those with the least."""
        timed = [(v, offset) for v, offset in zip(self.videos, self.offsets) if v and v.fps]
        return min(timed, key=lambda each: abs(each[1]), default=None)

    @property
    def fps(self) -> float | None:
        """Frames a second, if that is known."""
        return self.given_fps or (self._clock[0].fps if self._clock else None)

    def time_of(self, frame: int) -> float | None:
        """A frame's time in seconds from frame 0, if the rate is known."""
        if self.given_fps or not self._clock:
            return frame / self.given_fps if self.given_fps else None
        video, offset = self._clock
        # Only the frames round it are handed over, since `time_of` converts all that it has.
        place = int(np.searchsorted(video.numbers, frame + offset))
        near = slice(max(0, place - 1), place + 1)
        part = replace(video, numbers=video.numbers[near], times=video.times[near])
        return float(part.time_of(frame + offset)) - offset / video.fps

    @cached_property
    def _orders(self) -> list[np.ndarray]:
        """For each camera, where the layout's keypoints stand among its own, or -1."""
        orders = (match_names(self.layout.keypoints, own) for own in self.keypoints)
        return [np.array([-1 if n is None else n for n in order], int) for order in orders]

    def read_camera(self, view: int, frames: Sequence[int]) -> list[np.ndarray]:
        """One camera's most confident (P, K, 3) poses in each of `frames`."""
        source, order, found = self.sources[view], self._orders[view], []
        for frame in frames:
            poses = source.read(frame + self.offsets[view])
            if not len(poses):
                found.append(np.zeros((0, len(order), 3)))
                continue
            poses = poses[:, order] * (order >= 0)[:, None]
            found.append(poses[np.argsort(-poses[..., 2].sum(axis=1), kind="stable")[:MOST_POSES]])
        return found

    def read(self, frames: Sequence[int]) -> Tensor:
        """(F, V, P, K, 3) x, y and score in `frames`. A slot with no pose is 0."""
        views = [self.read_camera(view, frames) for view in range(len(self.names))]
        slots = max((len(poses) for view in views for poses in view), default=0)
        block = np.zeros(
            (len(frames), len(views), max(slots, 1), len(self.layout.keypoints), 3), np.float32
        )
        for view, own in enumerate(views):
            for frame, poses in enumerate(own):
                block[frame, view, : len(poses)] = poses
        return torch.from_numpy(block)
