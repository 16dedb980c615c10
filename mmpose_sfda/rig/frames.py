"""What the multi-view data sets have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from mmengine.structures import BaseDataElement
from torch import Tensor
from torch.utils.data import Dataset

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig, letterbox
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.io.images import read_image
from mmpose_sfda.skeletons.layout import Layout


class Frame(NamedTuple):
    """One moment. Where a joint is unknown, it is NaN."""

    name: str
    rig: Rig
    images: Sequence[Path | np.ndarray | None]  # None where a view is missing
    poses: np.ndarray | None = None  # (P, J, 3)
    detections: Sequence[np.ndarray | None] | None = None  # (P, J, 3) x, y and score in each view


def fit_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The image centred in `size`, between black bars."""
    scale, offset = letterbox(torch.tensor(image.shape[1::-1], dtype=torch.float64), size)
    matrix = np.c_[np.eye(2) * scale.item(), offset.numpy()]
    return cv2.warpAffine(image, matrix, size)


def _padded(people: np.ndarray | None, count: int, joints: int) -> Tensor:
    padded = torch.full((count, joints, 3), torch.nan)
    if people is not None:
        padded[: len(people)] = torch.tensor(np.reshape(people, (-1, joints, 3)))
    return padded


class MultiViewDataset(Dataset):
    """Each frame as a dict for `default_collate`:

    - `images` (V, 3, H, W) BGR, or `detections` (V, P, J, 3) in the original pixels, or neither;
    - `present` (V,), false where a view is missing;
    - `poses` (P, J, 3), only if the data set is labelled;
    - `data_samples`, with the `name`, `rig`, `room`, `input_size` and layouts.

    Args:
        room: Changes to the `Grid` in which people are sought. Its bins are multiples of 4.
        input_size: The (width, height) that each view is fitted into.
        labelled: If false, no pose gets out.
    """

    LAYOUT: Layout
    DETECTION_LAYOUT: Layout | None = None
    ROOM: dict[str, Any]
    INPUT_SIZE: tuple[int, int]
    MAX_PEOPLE = 10  # each frame is padded to this many

    def __init__(
        self,
        room: dict[str, Any] | None = None,
        input_size: tuple[int, int] | None = None,
        labelled: bool = True,
    ) -> None:
        self.room = Grid(**{**self.ROOM, **(room or {})})
        self.input_size = tuple(input_size or self.INPUT_SIZE)
        self.labelled = labelled
        if any(bins % 4 for bins in self.room.bins):
            raise InputError(f"The room's `bins` must be multiples of 4, not {self.room.bins}.")

    @property
    def metainfo(self) -> dict[str, Any]:
        """The joints' names."""
        return dict(dataset_name=self.LAYOUT.name, keypoints=list(self.LAYOUT.keypoints))

    def frame(self, index: int) -> Frame:
        """The frame, with nothing resized."""
        raise NotImplementedError

    def __getitem__(self, index: int) -> dict[str, Any]:
        frame = self.frame(index)
        sample = BaseDataElement(
            metainfo=dict(
                name=frame.name,
                index=index,
                rig=frame.rig,
                room=self.room,
                input_size=self.input_size,
                layout=self.LAYOUT,
                detection_layout=self.DETECTION_LAYOUT,
            )
        )
        item: dict[str, Any] = dict(data_samples=sample)
        if frame.detections is not None and self.DETECTION_LAYOUT:
            joints, most = len(self.DETECTION_LAYOUT.keypoints), self.MAX_PEOPLE
            item["detections"] = torch.stack([_padded(d, most, joints) for d in frame.detections])
        elif frame.images:
            item["images"] = torch.stack([self._view(frame, v) for v in range(len(frame.rig))])
        views = frame.detections or frame.images or frame.rig.names
        item["present"] = torch.tensor([view is not None for view in views])
        if self.labelled and frame.poses is not None:
            item["poses"] = _padded(frame.poses, self.MAX_PEOPLE, len(self.LAYOUT.keypoints))
        return item

    def _view(self, frame: Frame, view: int) -> Tensor:
        width, height = self.input_size
        origin = frame.images[view]
        if origin is None:
            return torch.zeros(3, height, width, dtype=torch.uint8)
        image = read_image(origin) if isinstance(origin, Path) else origin
        expected = frame.rig.cameras.size[view].int().tolist()
        if list(image.shape[1::-1]) != expected:
            raise InputError(
                f"{origin} is {image.shape[1]}x{image.shape[0]}, but its camera is calibrated for "
                f"{expected[0]}x{expected[1]}. Use the images at their original size."
            )
        return torch.from_numpy(fit_image(image, (width, height))).permute(2, 0, 1)
