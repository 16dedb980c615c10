"""Cuts an instance out of its image exactly as the model's test pipeline would."""

from collections.abc import Generator, Iterable, Sequence
from itertools import batched
from typing import Any

import cv2
import numpy as np
import torch
from mmpose.datasets.transforms import TopdownAffine
from mmpose.structures.bbox import get_udp_warp_matrix, get_warp_matrix

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import View
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.prefetching import prefetched

# All that says where an instance is. No other key reaches the pipeline.
_PLACE_KEYS = ("img", "img_path", "bbox", "bbox_center", "bbox_scale")
_BATCHES_AHEAD = 2


class Cropper:
    """Runs the `steps` before `TopdownAffine`, which gives the crop's size.

    Args:
        context: The crop's side over the model input's. Above 1, views that zoom out or rotate
            show the real surroundings where they would show black.
        origin: Whose pipeline this is, for messages.
    """

    def __init__(
        self, steps: Sequence[Any], flip_indices: Sequence[int], context: float, origin: Any
    ) -> None:
        at = next((i for i, step in enumerate(steps) if isinstance(step, TopdownAffine)), None)
        if at is None:
            raise InputError(
                f"The pipeline of {origin} has no TopdownAffine. Only top-down models are "
                "supported: give the data set the model's test pipeline."
            )
        if context < 1:
            raise InputError(f"`context` must be at least 1, not {context}.")
        self._steps, self._affine = steps[:at], steps[at]
        self.input_size = tuple(self._affine.input_size)
        self.use_udp: bool = self._affine.use_udp
        self._margin = np.round(np.array(self.input_size) * (context - 1) / 2).astype(int)
        self.size = tuple((self.input_size + 2 * self._margin).tolist())
        self._flip_indices = torch.tensor(flip_indices)

    def __call__(self, info: dict[str, Any]) -> View:
        """One instance's crop, with no batch dimension."""
        image, matrix = map(torch.from_numpy, self._cut(info))
        return View(image.permute(2, 0, 1).contiguous(), matrix, self._flip_indices)

    def _cut(self, info: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        place, scale = self._place(info)
        make = get_udp_warp_matrix if self.use_udp else get_warp_matrix
        matrix = np.eye(3, dtype=np.float32)
        matrix[:2] = make(place["bbox_center"][0], scale[0], 0.0, self.input_size)
        matrix[:2, 2] += self._margin
        return cv2.warpAffine(place["img"], matrix[:2], self.size), matrix

    def _stacked(self, crops: Iterable[tuple[np.ndarray, np.ndarray]]) -> View:
        """A batch of what `_cut` gives. Its channels stay last in memory, as networks take them."""
        images, matrices = (torch.from_numpy(np.stack(each)) for each in zip(*crops))
        return View(images.permute(0, 3, 1, 2), matrices, self._flip_indices.repeat(len(images), 1))

    def side(self, box: np.ndarray) -> float:
        """The longer side, in the image's pixels, of what the model sees of a box."""
        return float(self._place(dict(img=np.zeros((1, 1, 3), np.uint8), bbox=box[None]))[1].max())

    def _place(self, info: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray]:
        place = {key: info[key] for key in _PLACE_KEYS if key in info}
        for step in self._steps:
            place = step(place)
        width, height = self.input_size
        return place, self._affine._fix_aspect_ratio(place["bbox_scale"], width / height)

    def batches(self, instances: Instances, size: int) -> Generator[tuple[np.ndarray, View]]:
        """The rows and crops of those instances whose frames decode, across frames and files.

        Another thread cuts the next ones meanwhile.
        """

        def cut() -> Generator[tuple[np.ndarray, View]]:
            crops = (
                (row, self._cut(dict(img=image, bbox=row["box"][None])))
                for image, rows in instances.images()
                for row in rows
            )
            for batch in batched(crops, size, strict=False):
                yield np.array([row for row, _ in batch]), self._stacked(c for _, c in batch)

        return prefetched(cut(), _BATCHES_AHEAD)
