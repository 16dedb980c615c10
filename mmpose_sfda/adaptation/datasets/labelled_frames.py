"""Random views of labelled frames, from one body alone out to the whole frame."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.registry import DATASETS

from mmpose_sfda.adaptation.datasets.crops import Crops
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.labels.base import ABSENT, PRESENT, UNKNOWN
from mmpose_sfda.io.labels.prepared import PreparedLabels

_VIEWS = 1 << 18  # in a pass, so that no view comes twice in any run on a CPU
_CACHE_PIXELS = 300_000_000
_PADDING = 1.25  # MMPose's, round a box


@DATASETS.register_module()
class LabelledFrameDataset(Crops):
    """Views of the frames that `mmpose-sfda train` listed at `path`. An index seeds its view.

    A view's keypoints are those of the body nearest its middle. Their `score` is 1 where the
    keypoint shows and 0 where it does not, and they are `valid` where that is known.

    Args:
        side: Of the square views, in pixels.
        rotation: In degrees, either way.
        close: The least and most that a close view spans, in body lengths.
        wide: The share of views that reach farther, up to the whole frame, to find a body in.
        anywhere: The share that lie anywhere in the frame, and so mostly show no body.
    """

    def __init__(
        self,
        path: str,
        metainfo: dict[str, Any],
        side: int,
        rotation: float = 180,
        close: Sequence[float] = (0.9, 1.7),
        wide: float = 0.2,
        anywhere: float = 0.08,
    ) -> None:
        self.origin, self.metainfo = path, parse_pose_metainfo(metainfo)
        self.labels, self.input_size = PreparedLabels.read(Path(path)), (side, side)
        self.rotation, self.close, self.wide, self.anywhere = rotation, close, wide, anywhere
        self._twins = np.array(self.metainfo["flip_indices"])
        self._centres, self._lengths = self.labels.centres, self.labels.lengths
        room = _CACHE_PIXELS // self.labels.sizes.prod(axis=1).max()
        self._room, self._read = int(room), None

    def __len__(self) -> int:
        return len(self._centres) * math.ceil(_VIEWS / len(self._centres))

    def _image(self, frame: int) -> np.ndarray:
        if self._read is None:  # not earlier, as a worker process could not be sent it
            self._read = lru_cache(self._room)(read_image)  # type: ignore[assignment]
        return self._read(self.labels.images[frame])  # type: ignore[misc]

    def _place(self, body: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """The middle of a view and its side, in the frame's pixels."""

        def between(low: float, high: float) -> float:
            return low * (high / low) ** rng.random()

        size, length = self.labels.sizes[self.labels.frames[body]], self._lengths[body]
        near, far = (length * each for each in self.close)
        whole, kind = max(far, _PADDING * size.max()), rng.random()
        if kind >= self.wide + self.anywhere:
            side = between(near, far)
            return self._centres[body] + rng.normal(0, 0.05 * side, 2), side
        if kind >= self.wide:
            return rng.random(2) * size, between(near / 2, max(far, whole / 2))
        side = min(between(far, 1.3 * whole), whole)
        middle = self._centres[body] + rng.uniform(-0.42, 0.42, 2) * side
        reach = np.maximum(size / 2 - 0.3 * side, 0.1 * size)  # it shows more picture than border
        return middle.clip(
            size / 2 - reach, size / 2 + reach
        ) if side > size.min() else middle, side

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng, body = np.random.default_rng(index), index % len(self._centres)
        frame, pixels = self.labels.frames[body], self.input_size[0]
        middle, side = self._place(body, rng)
        mirrored = rng.random() < 0.5 and (self._twins != np.arange(len(self._twins))).any()
        angle = rng.uniform(-self.rotation, self.rotation)
        turn = cv2.getRotationMatrix2D((0, 0), angle, (pixels - 1) / side)[:, :2]
        stretch = np.diag(np.exp(rng.normal(0, 0.04, 2)) * [-1 if mirrored else 1, 1])
        matrix = np.eye(3, dtype=np.float32)
        matrix[:2, :2] = turn @ stretch
        matrix[:2, 2] = (pixels - 1) / 2 - matrix[:2, :2] @ middle
        image = cv2.warpAffine(self._image(frame), matrix[:2], self.input_size)

        first, end = np.searchsorted(self.labels.frames, [frame, frame + 1])
        nearest = first + np.linalg.norm(self._centres[first:end] - middle, axis=1).argmin()
        pose = self.labels.poses[nearest][self._twins if mirrored else slice(None)]
        xy = pose[:, :2] @ matrix[:2, :2].T + matrix[:2, 2]
        inside = (abs(xy - (pixels - 1) / 2) <= pixels / 2).all(axis=1)
        state = np.where((pose[:, 2] == PRESENT) & ~inside, ABSENT, pose[:, 2])
        parts = xy.astype(np.float32), (state == PRESENT).astype(np.float32), state != UNKNOWN
        view = image.transpose(2, 0, 1), matrix, self._twins
        return dict(
            view=View(*map(torch.from_numpy, view)),
            keypoints=Keypoints(*map(torch.from_numpy, parts)),
        )
