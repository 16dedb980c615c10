"""The frames by which a rig is judged. Their number does not grow with the recording."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.io.sampling import evenly

FRAMES = 120
_MOST_VIEWS, _FEWEST_FRAMES = 1200, 40  # frames times cameras: a large rig gets fewer frames
CONFIDENT = 0.3  # keypoints under this score are left out
_SHORTEST = 0.6  # of the longest camera's recording
_SEARCHED = 2000  # frames, on a stage that is mostly empty


@dataclass(frozen=True)
class Sample:
    """Some frames of a recording, as some of its cameras saw them.

    Attributes:
        rig: All the cameras.
        views: The V of them that count.
        frames: The F frames' numbers, rising.
        keypoints: The K keypoints' names.
        spans: The frames from when each of the rig's cameras starts to when it stops.
        read: Gives the (P, K, 3) poses of one of the rig's cameras in any frame.
    """

    rig: Rig
    views: tuple[int, ...]
    frames: tuple[int, ...]
    keypoints: tuple[str, ...]
    spans: tuple[range, ...]
    read: Callable[[int, int], np.ndarray]

    @classmethod
    def of(cls, rig: Rig, poses: RigPoses) -> Sample:
        """Frames that show a body, spread evenly. There are none if no two cameras share one."""
        views = tuple(range(len(rig)))

        @functools.cache
        def read(view: int, frame: int) -> np.ndarray:
            return poses.read_camera(view, [frame])[0]

        wanted = max(_FEWEST_FRAMES, min(FRAMES, _MOST_VIEWS // len(rig)))
        for count in (wanted, _SEARCHED):
            frames = evenly(poses.shared_frames, count)
            seeing = np.array([sum(len(read(v, f)) > 0 for v in views) for f in frames.tolist()])
            if (seeing >= 2).sum() >= wanted / 2:
                break
        busy = evenly(frames[seeing > 0], wanted).tolist() if (seeing >= 2).any() else []
        spans = tuple(range(own[0], own[-1] + 1) for own in poses.numbers)
        return cls(rig, views, tuple(busy), poses.layout.keypoints, spans, read)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the V cameras."""
        return tuple(self.rig.names[view] for view in self.views)

    @property
    def cameras(self) -> Camera:
        """(V,)."""
        return self.rig.cameras.take(list(self.views))

    def expected(self) -> Tensor:
        """(F, V) whether a camera should have a frame. It may start or stop a little apart."""
        spans = [self.spans[view] for view in self.views]
        short = [len(span) < _SHORTEST * max(map(len, spans)) for span in spans]
        inside = [[frame in span for span in spans] for frame in self.frames]
        return torch.tensor(inside) | torch.tensor(short)

    def without(self, names: Collection[str]) -> Sample:
        """The same frames, from the other cameras."""
        return replace(self, views=tuple(v for v in self.views if self.rig.names[v] not in names))

    def camera_poses(self, view: int, later: int = 0) -> Tensor:
        """(F, P, K, 3) what one of the V cameras shows so many frames `later`. A free slot is 0."""
        found = [self.read(self.views[view], frame + later) for frame in self.frames]
        block = np.zeros((len(found), max(1, *map(len, found)), len(self.keypoints), 3), np.float32)
        for row, poses in zip(block, found):
            row[: len(poses)] = poses
        return torch.from_numpy(block)

    def poses(self) -> Tensor:
        """(F, V, P, K, 3) x, y and score."""
        slots = [self.camera_poses(view).transpose(0, 1) for view in range(len(self.views))]
        return torch.nn.utils.rnn.pad_sequence(slots, True).permute(2, 0, 1, 3, 4).contiguous()
